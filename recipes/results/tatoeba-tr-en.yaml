# Turkish to English in docs/results.md, on the first 40,000 pairs.
# Give onmt_lmm compare its -data and -out.
src_lang: tr
tgt_lang: en
systems: [bpe]
sources: [lmvr, trigram-word]
optim: adam
subword_dropout: 0
width: 192
epochs: 14
best_checkpoint: ppl
dev_size: 500
