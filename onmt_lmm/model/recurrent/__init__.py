"""The GRU that the other networks are built from."""
