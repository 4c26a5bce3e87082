# Tables 1 and 2: English to Arabic, TED talks.
data: data/en-ar
src_lang: en
tgt_lang: ar
out: runs/en-ar
systems: [bpe, char, hierarchical, lmm]

# Section 4.3.
lmm_preset: paper
same_width: true
width: 512
merges: 16000
batch_size: 100
dropout: 0.2
learning_rate: 0.0004
schedule: plateau
beam_size: 5

# The paper leaves these open.
epochs: 30
best_checkpoint: ppl
dev_size: 10000  # all of dev
