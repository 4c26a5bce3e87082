# The second BPE for Arabic in docs/results.md, with a vocabulary for each language.
# Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: ar
systems: [bpe]
same_width: true
width: 192
epochs: 16
train_options: {label_smoothing: 0.1}
best_checkpoint: ppl
length_penalties: [avg]
dev_size: 500
