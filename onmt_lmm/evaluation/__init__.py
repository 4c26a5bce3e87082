"""Scoring translations. `suite.evaluate` is the way in, and needs no torch."""
