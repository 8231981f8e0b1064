#!/usr/bin/env bash
# Usage: [TASK=… MAX_SAMPLES=…] collect_training_data.sh [FLAG…]
# Collects latent trees for a PRM. Add `--branching 4,2,2 --temperature 0` for labels that it can learn from.
set -euo pipefail

exec "$(dirname "$0")/../dist/cli/main.js" collect latent --model "${MODEL:-Qwen/Qwen3-0.6B}" \
  --task "${TASK:-gsm8k}" --max-samples "${MAX_SAMPLES:-100}" \
  --num-paths "${NUM_PATHS:-10}" --latent-steps "${LATENT_STEPS:-5}" --diversity-strategy "${DIVERSITY_STRATEGY:-hybrid}" \
  --collect-prm-data --prm-disable-pruning --prm-disable-merging --out "${OUTPUT_DIR:-output/prm_data}" "$@"
