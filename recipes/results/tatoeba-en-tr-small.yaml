# The ablation in docs/results.md, on the first 40,000 pairs of English to Turkish.
# Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: tr
systems: [lmm, hierarchical]
variants:
  no-paradigms: {system: lmm, lmm_paradigms: false}
  no-penalty: {system: lmm, lmm_rho: 0}
  no-swaps: {system: lmm, lmm_swap: 0}
  no-lexicon: {system: lmm, lmm_trie_size: 0}
  no-copying: {system: lmm, lmm_copy: false}
  no-memory: {system: lmm, lmm_memory: false}
  no-coverage: {system: lmm, lmm_coverage: false}
  lemma-25: {system: lmm, lmm_lemma_size: 25}
  lemma-500: {system: lmm, lmm_lemma_size: 500}
train_options: {lmm_dictionary: false, lmm_speller_attention: false}
optim: adam
subword_dropout: 0
width: 192
same_width: true
steps: 2000
best_checkpoint: ppl
length_penalties: [avg]
dev_size: 100
