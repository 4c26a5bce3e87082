# English to Czech in docs/results.md. Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: cs
systems: [bpe, lmm, hierarchical, char]
width: 192
same_width: true
epochs: 8
dev_size: 500
