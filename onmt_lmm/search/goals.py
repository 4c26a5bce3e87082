"""What search is asked for, and what it answers."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Callable, Literal, NamedTuple

from torch import Tensor

from onmt_lmm.search.loops import Blocking, Repeats
from onmt_lmm.search.sampling import Sampling
from onmt_lmm.text.copyable import Copyable
from onmt_lmm.text.inventory import Spelling
from onmt_lmm.text.words import LONGEST_SPELLING

Words = tuple[Spelling, ...]
Cut = Literal["sentence", "loop", "word"]


def no_penalty(lengths: Any) -> float:
    return 1.0


@dataclass(frozen=True)
class Beam:
    size: int = 5
    char_size: int = 2  # partial words for each prefix
    n_best: int = 1
    min_words: int = 0
    longest_word: int = LONGEST_SPELLING  # in symbols, with the joiners and the end
    # What the log-probabilities of sentences are divided by, given how many symbols they have with
    # their end, as a number or a tensor.
    length_penalty: Callable[[Any], Any] = no_penalty
    margin: float = math.inf  # What falls this many nats behind its sentence's best is dropped.
    extra_repeats: int = 1 << 20  # of a phrase in a row, beyond those in the source
    blocking: Blocking | None = None
    # What is taken off sentences' scores, given the attention (..., L) that their words paid.
    coverage_penalty: Callable[[Tensor], Tensor] | None = None
    keep_attention: bool = False
    sampling: Sampling | None = None  # of one translation for each sentence

    @property
    def prefixes(self) -> int:
        return 1 if self.sampling else self.size

    @property
    def partial_words(self) -> int:
        return 1 if self.sampling else self.size * self.char_size

    @property
    def pruning(self) -> float:
        """The margin, unless that would leave too few for a list or for a second ranking."""
        return (
            math.inf if self.n_best > 1 or self.blocking or self.coverage_penalty else self.margin
        )


class OneOf:
    """A word that search has to choose among some spellings."""

    def __init__(self, spellings: Iterable[Spelling]) -> None:
        self.spellings = (*spellings,)


class Goal(NamedTuple):
    """What one sentence's translation is held to."""

    most_words: float = math.inf
    start: Sequence[Spelling | OneOf] = ()  # It is kept even past the limits.
    most_characters: float = math.inf  # without joiners and word ends; `min_words` comes first
    repeats: Repeats = Repeats()
    source: Copyable | None = None  # if the model copies
    spares: int = 0  # how many more translations are wanted, if search comes across them
    attention: bool = False  # whether its translations are to have theirs. The beam has to keep it.


class Hypothesis(NamedTuple):
    words: Words
    log_prob: float
    score: float
    attention: tuple[Tensor, ...]  # for each word and the end, if it is kept
    # "sentence": a limit forced an end that the model found less likely than going on.
    # "loop": the same, where every way to go on was a loop.
    # "word": the limit on a word's length stopped a word that was ahead of one of these.
    cut: Cut | None = None
