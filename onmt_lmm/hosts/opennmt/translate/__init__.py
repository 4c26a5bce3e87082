"""`onmt_translate`, the inference engine and the server."""
