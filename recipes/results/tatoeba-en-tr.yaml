# English to Turkish in docs/results.md. Give onmt_lmm compare its -data and -out.
src_lang: en
tgt_lang: tr
systems: [bpe, lmm, hierarchical, char]
width: 192
same_width: true
epochs: 8
best_checkpoint: ppl
dev_size: 700
