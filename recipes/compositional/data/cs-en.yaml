# For onmt_lmm prepare.
iwslt: downloads/iwslt
src_lang: cs
tgt_lang: en
dev: [dev2010, tst2010]
test: [tst2011, tst2012]
out: data/cs-en
