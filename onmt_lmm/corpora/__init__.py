"""Parallel text: reading and cleaning it, and making data folders of it."""
