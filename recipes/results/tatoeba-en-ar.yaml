# English to Arabic in docs/results.md. Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: ar
systems: [bpe, lmm, hierarchical, char]
variants:
  lmm-paper: {system: lmm, lmm_preset: paper}
  lmm-paper-slow: {system: lmm, lmm_preset: paper, learning_rate: 0.0004}
width: 192
same_width: true
epochs: 15
dev_size: 500
