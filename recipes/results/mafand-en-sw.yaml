# English to Swahili news, in the first table of docs/results.md. Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: sw
systems: [bpe]
variants:
  lmm: {system: lmm, train_steps: 3510}  # three quarters of BPE's, since it learns sooner
joint_vocab: true
width: 192
batch_size: 64
epochs: 10
subword_dropout: 0
train_options: {label_smoothing: 0.1}
best_checkpoint: ppl
dev_size: 500
