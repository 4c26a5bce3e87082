# English to Arabic in docs/results.md. Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: ar
systems: [bpe, lmm, hierarchical, char]
width: 192
same_width: true
epochs: 20
dev_size: 500
