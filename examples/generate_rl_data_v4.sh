#!/usr/bin/env bash
# Usage: [DATA_DIR=…] generate_rl_data_v4.sh [GPU_ID [SAMPLER [OUTPUT_SUFFIX [FLAG…]]]]
# DATA_DIR holds OK-VQA's four official files, and the COCO images at any depth unless --captions is given.
set -euo pipefail
if [ -n "${1:-}" ]; then export CUDA_VISIBLE_DEVICES="$1"; fi
data="${DATA_DIR:-data/okvqa}"

source "$(dirname "$0")/defaults.sh"
given=("${@:4}")
default --sampler "${2:-RandSampler}"
default "--suffix --output-suffix" "${3:-v4_strictEval}"
default --train-ques-path "$data/OpenEnded_mscoco_train2014_questions.json"
default --train-ann-path "$data/mscoco_train2014_annotations.json"
default "--val-ques-path --hold-out --eval-data" "$data/OpenEnded_mscoco_val2014_questions.json"
default "--val-ann-path --hold-out --eval-data" "$data/mscoco_val2014_annotations.json"
# Captions stand in for the images.
default "--images --captions" "$data"
default --out results/okvqa

exec "$rewardtree" collect shots --strict-eval ${flags[@]+"${flags[@]}"} "${@:4}"
