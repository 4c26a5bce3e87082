# Figure 3: the size of the lemma. The paper's text names 100, 150 and 500.
data: data/en-tr
src_lang: en
tgt_lang: tr
out: runs/lemma-sizes
systems: []
variants:
  lemma-500: {system: lmm, lmm_lemma_size: 500}
  lemma-400: {system: lmm, lmm_lemma_size: 400}
  lemma-300: {system: lmm, lmm_lemma_size: 300}
  lemma-200: {system: lmm, lmm_lemma_size: 200}
  lemma-150: {system: lmm, lmm_lemma_size: 150}
  lemma-100: {system: lmm, lmm_lemma_size: 100}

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
