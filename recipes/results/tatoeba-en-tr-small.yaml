# English to Turkish from the first 15,000 pairs, and the number of features, in docs/results.md.
# Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: tr
systems: [bpe, lmm]
variants:
  features-2: {system: lmm, lmm_features: 2}
  features-5: {system: lmm, lmm_features: 5}
  features-20: {system: lmm, lmm_features: 20}
width: 192
same_width: true
steps: 2000
dev_size: 700
