#!/bin/sh
# Trains an LMM on a parallel corpus and on back-translated text in the target language.
#
#     sh back-translate.sh my.yaml reverse.pt monolingual.txt OUT [more options for onmt_train]
#
# my.yaml is the usual config, with its vocabularies built. reverse.pt is one of our checkpoints for
# the other direction. A source is sampled for each line, which gives more varied text than a beam.
set -eu
config=$1 reverse=$2 text=$3 out=$4
shift 4
mkdir -p "$out"

onmt_translate -model "$reverse" -src "$text" -output "$out/synthetic.src" \
    -beam_size 1 -random_sampling_topk 10 -seed 1

# The synthetic pairs get the first corpus's transforms, and half its weight.
python - "$config" "$text" "$out" <<'PYTHON'
import sys
from pathlib import Path

import yaml

config, text, out = sys.argv[1:]
options = yaml.safe_load(Path(config).read_bytes())
real = [corpus for name, corpus in options["data"].items() if name != "valid"]
files = {"path_src": f"{out}/synthetic.src", "path_tgt": text}
options["data"]["synthetic"] = {**real[0], **files}
for corpus in real:
    corpus["weight"] = 2 * corpus.get("weight", 1)
Path(out, "train.yaml").write_text(yaml.safe_dump(options))
PYTHON

onmt_train -config "$out/train.yaml" -decoder_type lmm -save_model "$out/model" "$@"
