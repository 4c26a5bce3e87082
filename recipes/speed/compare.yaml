# For onmt_lmm compare: the models of docs/speed.md, trained just long enough to end a sentence.
systems: [bpe, char, hierarchical, lmm]
variants:
  bpe-16000: {system: bpe, merges: 16000}
  lmm-256: {system: lmm, hidden_size: 256, word_vec_size: 256}
same_width: true
width: 512
merges: 4000
batch_size: 64
steps: 1000
dev_size: 600
best_checkpoint: ppl
length_penalties: [avg]
