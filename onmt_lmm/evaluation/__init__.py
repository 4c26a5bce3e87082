"""Scoring translations. The entry point is `suite.evaluate`, which needs no torch."""
