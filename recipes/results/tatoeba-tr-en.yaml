# Turkish to English in docs/results.md. Give onmt_lmm compare its -data and -out.
src_lang: tr
tgt_lang: en
systems: [bpe]
sources: [lmvr, trigram-word]
width: 192
merges: 7000
steps: 2400
best_checkpoint: ppl
dev_size: 300
length_penalties: [avg]
