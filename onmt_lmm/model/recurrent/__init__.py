"""A GRU with a hand-written gradient, which the other networks are built from."""
