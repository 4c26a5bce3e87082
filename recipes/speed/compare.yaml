# For onmt_lmm compare: models for onmt_lmm bench to time, trained just long enough to write sentences.
systems: [lmm, char, transformer]
variants:
  bpe-512: {system: bpe, merges: 16000, hidden_size: 512, word_vec_size: 512, learning_rate: 0.001}
  lmm-512: {system: lmm, hidden_size: 512, word_vec_size: 512, learning_rate: 0.001}
same_width: true
width: 256
merges: 4000
batch_size: 64
steps: 1000
dev_size: 100
best_checkpoint: ppl
length_penalties: [avg]
