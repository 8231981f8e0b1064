#!/usr/bin/env bash
# Usage: [DATA_DIR=…] generate_rl_data_v4.sh [GPU_ID [SAMPLER [OUTPUT_SUFFIX [FLAG…]]]]
# DATA_DIR holds OK-VQA's four official files, and the COCO images at any depth.
set -euo pipefail
if [ -n "${1:-}" ]; then export CUDA_VISIBLE_DEVICES="$1"; fi
data="${DATA_DIR:-data/okvqa}"

exec "$(dirname "$0")/../dist/cli/main.js" collect shots --sampler "${2:-RandSampler}" --suffix "${3:-v4_strictEval}" \
  --train-ques-path "$data/OpenEnded_mscoco_train2014_questions.json" --train-ann-path "$data/mscoco_train2014_annotations.json" \
  --val-ques-path "$data/OpenEnded_mscoco_val2014_questions.json" --val-ann-path "$data/mscoco_val2014_annotations.json" \
  --images "$data" --strict-eval --out results/okvqa "${@:4}"
