# For onmt_lmm prepare: the sets of Table 6.
iwslt: downloads/iwslt
src_lang: en
tgt_lang: cs
dev: [dev2010, tst2010, tst2011]
test: [tst2012, tst2013]
out: data/en-cs
