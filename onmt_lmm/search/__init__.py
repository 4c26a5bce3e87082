"""The hierarchical beam (Ataman et al. 2019), batched over sentences, prefixes and symbols."""
