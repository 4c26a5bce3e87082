# For onmt_lmm compare: models for onmt_lmm bench to time, trained just long enough to write sentences.
systems: [lmm, char, transformer]
same_width: true
subword_dropout: 0
optim: adam  # as stock.yaml has
width: 256
merges: 4000
batch_size: 64
steps: 800
dev_size: 100
best_checkpoint: ppl
length_penalties: [avg]
