#!/usr/bin/env bash
# Usage: [TASK=… MAX_SAMPLES=…] collect_training_data.sh [FLAG…]
# Collects latent trees for a PRM. These are LatentMAS's settings; docs/latent.md has a recipe that a PRM learns more from.
set -euo pipefail

source "$(dirname "$0")/defaults.sh"
given=("$@")
default "--model --model-name" "${MODEL:-Qwen/Qwen3-0.6B}"
default --task "${TASK:-gsm8k}"
default --max-samples "${MAX_SAMPLES:-100}"
default --num-paths "${NUM_PATHS:-10}"
default --latent-steps "${LATENT_STEPS:-5}"
default --diversity-strategy "${DIVERSITY_STRATEGY:-hybrid}"
default "--out --prm-output-dir" "${OUTPUT_DIR:-output/prm_data}"

exec "$rewardtree" collect latent --collect-prm-data --prm-disable-pruning --prm-disable-merging \
  ${flags[@]+"${flags[@]}"} "$@"
