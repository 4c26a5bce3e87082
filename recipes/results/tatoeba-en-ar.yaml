# English to Arabic in docs/results.md. Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: ar
systems: [bpe, lmm, hierarchical, char]
variants:
  fixed-bits: {system: lmm, lmm_fixed_bits: true, lmm_reanalyse: false}
width: 192
same_width: true
epochs: 15
dev_size: 500
