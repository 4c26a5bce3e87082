"""Lines in and lines out: translating, scoring and inflecting, under any toolkit."""
