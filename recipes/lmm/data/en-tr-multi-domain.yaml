# For onmt_lmm prepare: the sets of Table 6.
iwslt: downloads/iwslt
src_lang: en
tgt_lang: tr
dev: [dev2010, tst2010]
test: [tst2011, tst2012]
out: data/en-tr-multi-domain

# Section 4.2 and Table 5.
size: 434000
extra:
  - downloads/opus/EUbookshop.en-tr
  - downloads/opus/GlobalVoices.en-tr
  - downloads/opus/GNOME.en-tr
  - downloads/opus/Tatoeba.en-tr
  - downloads/opus/Ubuntu.en-tr
  - downloads/opus/KDE4.en-tr
  - downloads/opus/OpenSubtitles.en-tr
  - downloads/opus/SETIMES.en-tr
