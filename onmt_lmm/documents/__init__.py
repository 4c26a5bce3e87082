"""Translating a document's text, and leaving all else in it as it was."""
