# The same at the paper's size: its width, and its number of merges.
systems: [lmm, bpe]
same_width: true
subword_dropout: 0
optim: adam  # as stock.yaml has
width: 512
merges: 16000
batch_size: 64
steps: 400
dev_size: 100
best_checkpoint: ppl
length_penalties: [avg]
