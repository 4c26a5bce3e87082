"""Morphological analysers for t-BLEU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Analyser:
    name: str  # with its version: it goes into the signature
    tags: bool  # false if it gives lemmas alone
    analyse: Callable[[Sequence[str]], list[list[str]]]  # each sentence's lemmas and tags
