# For onmt_lmm prepare: the sets of Table 6.
iwslt: downloads/iwslt
src_lang: en
tgt_lang: tr
dev: [dev2010, tst2010]
test: [tst2011, tst2012]
out: data/en-tr
