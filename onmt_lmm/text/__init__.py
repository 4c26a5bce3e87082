"""Text, words and characters. Nothing here imports torch or onmt."""
