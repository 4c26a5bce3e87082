# The ablation and the paper's preset in docs/results.md, on the first 40,000 pairs of English to Turkish.
# Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: tr
systems: [lmm, hierarchical, char]
variants:
  lmm-paper: {system: lmm, lmm_preset: paper}
  hierarchical-paper: {system: hierarchical, lmm_preset: paper}
  no-paradigms: {system: lmm, lmm_paradigms: false}
  no-penalty: {system: lmm, lmm_rho: 0}
  no-dictionary: {system: lmm, lmm_dictionary: false}
  no-lexicon: {system: lmm, lmm_trie_size: 0}
  lemma-500: {system: lmm, lmm_lemma_size: 500}
width: 192
same_width: true
batch_size: 128
steps: 800
subword_dropout: 0
best_checkpoint: ppl
length_penalties: [avg]
dev_size: 100
