"""The host's transforms and vocabularies."""
