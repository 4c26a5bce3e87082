# Turkish to English in docs/results.md, on the first 40,000 pairs.
# Give onmt_lmm compare its -data and -out.
src_lang: tr
tgt_lang: en
systems: [bpe]
sources: [lmvr, trigram-word]
subword_dropout: 0
width: 192
batch_size: 128
epochs: 7
best_checkpoint: ppl
length_penalties: [avg]
dev_size: 300
