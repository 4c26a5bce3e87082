"""`onmt_lmm demo`: an LMM that learns a synthetic English–Turkish grammar in minutes."""
