# English to Swahili news, in the first table of docs/results.md. Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: sw
systems: []
variants:
  bpe:  # It learns more slowly, so it has more steps, and with them it gains from subword dropout.
    system: bpe
    train_steps: 9360
    tgt_subword_alpha: 0.05
  lmm: {system: lmm, train_steps: 3510}
joint_vocab: true
width: 192
batch_size: 64
epochs: 10
subword_dropout: 0
train_options: {label_smoothing: 0.1}
best_checkpoint: ppl
dev_size: 500
