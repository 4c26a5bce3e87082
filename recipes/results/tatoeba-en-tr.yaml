# The first 40,000 pairs of English to Turkish, in the first table of docs/results.md.
# Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: tr
systems: []
variants:
  bpe:  # It learns more slowly, so it has more steps. Untied and narrower, it is as good and quicker.
    system: bpe
    train_steps: 5000
    hidden_size: 192
    word_vec_size: 192
    share_embeddings: false
    share_decoder_embeddings: false
  lmm: {system: lmm}
joint_vocab: true
width: 192
batch_size: 128
epochs: 8
subword_dropout: 0.05
train_options: {label_smoothing: 0.1}
best_checkpoint: ppl
dev_size: 500
