"""Our flags in the host's parsers, and what becomes of the host's own options."""
