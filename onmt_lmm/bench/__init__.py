"""`onmt_lmm bench`: speed and memory, as ratios between systems that take turns in one run."""
