"""`onmt_train`."""
