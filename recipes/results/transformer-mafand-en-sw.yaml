# English to Swahili news at 2.5 passes, in docs/backbones.md and docs/results.md.
# Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: sw
systems: [bpe, lmm, transformer, lmm-transformer]
joint_vocab: true
width: 192
batch_size: 32
epochs: 2.5
dropout: 0.1
train_options: {label_smoothing: 0.1}
best_checkpoint: ppl
dev_size: 500
