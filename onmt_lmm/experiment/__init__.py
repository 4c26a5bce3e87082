"""Whole experiments: preparing corpora, comparing systems and reporting on them."""
