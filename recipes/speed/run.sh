#!/bin/sh
# Trains a few models briefly, and times them. It needs no network.
#
#     sh run.sh DATA SOURCE_LANGUAGE TARGET_LANGUAGE OUT [more options for onmt_lmm bench]
#
# GPU=0 runs it on a GPU. STEPS is each model's training (1000).
set -eu
here=$(cd "$(dirname "$0")" && pwd) data=$1 source=$2 target=$3 out=$4 steps=${STEPS:-1000}
shift 4

onmt_lmm compare -config "$here/compare.yaml" -data "$data" -src_lang "$source" \
    -tgt_lang "$target" -out "$out" -steps "$steps" ${GPU:+-gpus 1 -jobs 6}
cd "$out"
onmt_train -config "$here/stock.yaml" -train_steps "$steps" ${GPU:+-gpu_ranks 0}

onmt_lmm bench -comparison . -systems lmm char transformer -models "stock=stock_step_$steps.pt" \
    ${GPU:+-gpu 0} "$@"
onmt_lmm bench -comparison . -systems lmm-512 bpe-512 ${GPU:+-gpu 0} "$@"
