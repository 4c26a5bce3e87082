"""Corpora, the resumable stream of training pairs, and batches with their layout."""
