# English to Czech news in docs/results.md. Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: cs
systems: [bpe, lmm]
joint_vocab: true
width: 192
batch_size: 32
epochs: 10
train_options: {label_smoothing: 0.1}
best_checkpoint: ppl
dev_size: 500
