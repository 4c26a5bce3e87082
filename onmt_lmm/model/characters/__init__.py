"""From characters to a word's vector, and from a vector to characters."""
