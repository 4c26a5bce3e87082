"""`onmt_lmm compare`: several systems trained on one corpus, on equal terms."""
