# The first 40,000 pairs of English to Turkish, in the first table of docs/results.md.
# Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: tr
systems: [bpe, lmm]
joint_vocab: true
width: 192
batch_size: 128
epochs: 8
subword_dropout: 0.05
train_options: {label_smoothing: 0.1}
best_checkpoint: ppl
dev_size: 500
