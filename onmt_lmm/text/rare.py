"""Keeping the training text's rare words, such as a password, out of what is handed on."""

from __future__ import annotations

import hashlib

COMMON = 5  # the occurrences from which a word, a stem or an ending may be stored as text


def is_digest(text: str) -> bool:
    return text.startswith("\t")  # Cleaned text holds no tab.


def digest(text: str) -> str:
    """A key that finds a known text again without showing it. A digest is its own digest."""
    if is_digest(text):
        return text
    return "\t" + hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()
