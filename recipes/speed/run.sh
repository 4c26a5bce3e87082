#!/bin/sh
# Trains a few models briefly, and times them. It needs no network.
#
#     sh run.sh DATA SOURCE_LANGUAGE TARGET_LANGUAGE OUT [more options for onmt_lmm bench]
#
# GPU=0 runs it on a GPU. STEPS is each model's training (800), and the wide ones have half.
set -eu
here=$(cd "$(dirname "$0")" && pwd) data=$(cd "$1" && pwd)
source=$2 target=$3 out=$4 steps=${STEPS:-800}
shift 4

train() {
    onmt_lmm compare -config "$here/$1.yaml" -data "$data" -src_lang "$source" \
        -tgt_lang "$target" -out "$out/$1" -steps "$2" ${GPU:+-gpus 1 -jobs 3}
}
train narrow "$steps"
train wide $((steps / 2))
cd "$out/narrow"
onmt_train -config "$here/stock.yaml" -train_steps "$steps" ${GPU:+-gpu_ranks 0}

set -- -data "$data" -src_lang "$source" -tgt_lang "$target" ${GPU:+-gpu 0} "$@"
onmt_lmm bench -comparison . -systems lmm char transformer -models "stock=stock_step_$steps.pt" \
    -ctranslate2 transformer "$@"
onmt_lmm bench -comparison ../wide -systems lmm bpe "$@"
