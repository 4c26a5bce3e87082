"""Scoring translations. `suite.evaluate` is the way in; nothing here imports torch."""
