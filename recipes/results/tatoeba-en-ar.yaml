# English to Arabic, in the first table of docs/results.md. Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: ar
systems: []
variants:
  bpe:  # It learns more slowly, so it has more steps. Untied and narrower, it is as good and quicker.
    system: bpe
    train_steps: 6430
    hidden_size: 192
    word_vec_size: 192
    share_embeddings: false
    share_decoder_embeddings: false
  lmm: {system: lmm}
joint_vocab: true
width: 192
batch_size: 64
epochs: 20
subword_dropout: 0.1
train_options: {label_smoothing: 0.1}
best_checkpoint: ppl
dev_size: 500
