"""A comparison's results for people: one self-contained page, and tables and figures for papers."""
