"""What an LMM's features carry on a parallel text."""
