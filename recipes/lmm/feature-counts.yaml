# Figure 3: the number of features. The paper's text names only 10.
data: data/en-tr
src_lang: en
tgt_lang: tr
out: runs/feature-counts
systems: []
variants:
  features-2: {system: lmm, lmm_features: 2}
  features-5: {system: lmm, lmm_features: 5}
  features-10: {system: lmm, lmm_features: 10}
  features-15: {system: lmm, lmm_features: 15}
  features-20: {system: lmm, lmm_features: 20}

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
