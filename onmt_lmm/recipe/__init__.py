"""`onmt_lmm train`: from a corpus to the best model that the time and the machine allow."""
