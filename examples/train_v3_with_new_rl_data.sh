#!/usr/bin/env bash
# Usage: train_v3_with_new_rl_data.sh [GPU_ID [SAMPLER [RL_DATA [FLAG…]]]]
# Trains the selector that generate_rl_data_v4.sh left beside its RL file further, by RCE and GRPO.
set -euo pipefail
if [ -n "${1:-}" ]; then export CUDA_VISIBLE_DEVICES="$1"; fi
sampler="${2:-RandSampler}"

source "$(dirname "$0")/defaults.sh"
given=("${@:4}")
default --out "results/okvqa/model_cpk/v3_$sampler"
default --rl-data "${3:-results/okvqa/generated_data/rl_data_${sampler}_v4_strictEval.json}"

exec "$rewardtree" train selector ${flags[@]+"${flags[@]}"} "${@:4}"
