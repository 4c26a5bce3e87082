# The ablation in docs/results.md, on the first 40,000 pairs of English to Turkish.
# Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: tr
systems: [lmm]
variants:
  no-penalty: {system: lmm, lmm_rho: 0}
width: 192
same_width: true
steps: 2000
best_checkpoint: ppl
length_penalties: [avg]
dev_size: 100
