"""The outer search: the best sentences, a word at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, count, filterfalse
from typing import Callable, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from onmt_lmm.data.layout import FIRST_WORD, LAST_WORD, to_device
from onmt_lmm.model.state import State
from onmt_lmm.search.character_beam import BeamState, Candidate, CharacterBeam, OneOf
from onmt_lmm.search.credit import Credit, Credited
from onmt_lmm.search.dense_beam import DenseBeam
from onmt_lmm.search.interface import SpellingModel, WordModel
from onmt_lmm.search.loops import Repeats
from onmt_lmm.search.sampler import Sampler, Sampling
from onmt_lmm.search.sparse_beam import SparseBeam
from onmt_lmm.text.inventory import END_OF_WORD, JOIN_LEFT, JOIN_RIGHT, Spelling
from onmt_lmm.text.words import LONGEST_SPELLING

Words = tuple[Spelling, ...]
Cut = Literal["sentence", "loop", "word"]
_NO_CHARACTERS = (END_OF_WORD, JOIN_LEFT, JOIN_RIGHT)
_SYMBOLS_OF_GRACE = 2  # whose reward and credit a partial word may still hope for


@dataclass(frozen=True)
class Beam:
    size: int = 5
    char_size: int = 2
    n_best: int = 1
    min_words: int = 0
    longest_word: int = LONGEST_SPELLING  # in symbols, with the joiners and the end
    # Prefixes of equally many words compete, which favours short, common ones that put off the
    # rest. So each is credited with this many nats for each symbol that it has got through.
    reward: float = 0.0
    # What the log-probability of a sentence is divided by, given its symbols and its end.
    length_penalty: Callable[[int], float] = lambda length: 1.0
    # What falls this many nats behind its sentence's best is dropped.
    margin: float = math.inf
    extra_repeats: float = math.inf  # of a phrase in a row, beyond those in the source
    barred: Callable[[Words], bool] | None = None  # whether a prefix may not have its last word
    # What is taken off a sentence's score, given the attention (L,) that its words paid in all.
    coverage_penalty: Callable[[Tensor], float] | None = None
    keep_attention: bool = False
    sampling: Sampling | None = None  # of one translation for each sentence
    credit: Credit | None = None  # does the reward's work, by how rare a prefix's words are

    def score(self, log_prob: float, symbols: int) -> float:
        return log_prob / self.length_penalty(symbols + 1)

    @property
    def prunes(self) -> bool:
        """Pruning would leave too few for a list, a second ranking or a way round a repeat."""
        needs_more = self.n_best > 1 or self.barred or self.coverage_penalty
        return self.margin < math.inf and not needs_more

    def inside_words(self, model: SpellingModel, constrained: bool = False) -> CharacterBeam:
        if self.sampling:
            return Sampler(model, 1, 1, self.longest_word, sampling=self.sampling)
        width, margin = self.size * self.char_size, self.margin if self.prunes else math.inf
        grace = _SYMBOLS_OF_GRACE * (self.reward + (self.credit.share if self.credit else 0))
        rules = width, self.size, self.longest_word, self.reward, margin, grace
        if not constrained and (compiled := getattr(model, "compiled", None)):
            return compiled.beam(model, *rules, self.credit)
        kind = SparseBeam if model.device.type == "cpu" or constrained else DenseBeam
        return kind(Credited(model, self.credit) if self.credit else model, *rules)


class Goal(NamedTuple):
    """What one sentence's translation is held to."""

    most_words: float = math.inf
    start: Sequence[Spelling | OneOf] = ()  # it is kept even past the limits
    most_characters: float = math.inf  # without joiners and word ends; `min_words` comes first
    repeats: Repeats = Repeats()

    def forced(self, words: int) -> Spelling | OneOf | None:
        return self.start[words] if words < len(self.start) else None

    def reached(self, words: int, characters: int, min_words: int) -> bool:
        """Whether a prefix of this size must end."""
        full = words >= self.most_words or (
            words >= min_words and characters >= self.most_characters
        )
        return full and words >= len(self.start)


class Hypothesis(NamedTuple):
    words: Words
    log_prob: float
    score: float
    attention: tuple[Tensor, ...]  # for each word and the end, if it is kept
    # "sentence": a limit forced an end that the model found less likely than going on.
    # "loop": the same, where every way to go on was a loop.
    # "word": the limit on a word's length stopped a word that was ahead of one of these.
    cut: Cut | None = None


@lru_cache(1 << 14)
def _characters(word: Spelling) -> int:
    return len(word) - sum(map(word.count, _NO_CHARACTERS))


class _Prefix(NamedTuple):
    sentence: int
    parent: int  # its place among the prefixes before
    words: Words = (FIRST_WORD,)
    symbols: int = 0  # in the words after that one
    total: float = 0.0  # the log-probability, with the reward and the credit
    credit: float = 0.0
    attention: tuple[Tensor, ...] = ()
    characters: int = 0
    cut: Cut | None = None

    def extended(self, found: Candidate, attention: tuple[Tensor, ...], beam: Beam) -> _Prefix:
        parent, word, total, cut = found
        return _Prefix(
            self.sentence,
            parent,
            (*self.words, word),
            self.symbols + len(word),
            total,
            self.credit + (beam.credit.of_word(word) if beam.credit else 0),
            attention,
            self.characters + _characters(word),
            "word" if cut else self.cut,
        )

    def ended(self, beam: Beam) -> Hypothesis:
        log_prob = self.total - beam.reward * self.symbols - self.credit
        score = beam.score(log_prob, self.symbols)
        if beam.coverage_penalty:
            score -= beam.coverage_penalty(torch.stack(self.attention).sum(0))
        return Hypothesis(self.words[1:], log_prob, score, self.attention, self.cut)


def _barred(beam: Beam, prefixes: list[_Prefix], prefix: int, word: Spelling) -> bool:
    return beam.barred is not None and beam.barred((*prefixes[prefix].words, word))


def _without_loops(
    next_words: CharacterBeam,
    standing: BeamState,
    prefixes: list[_Prefix],
    goals: Sequence[Goal],
    beam: Beam,
) -> tuple[list[list[Candidate]], np.ndarray]:
    """Each sentence's candidates, and whether each prefix had to end for want of any other."""

    def loops(found: Candidate) -> bool:
        prefix = prefixes[found.prefix]
        goal = goals[prefix.sentence]
        free = standing.may_end and len(prefix.words) > len(goal.start)
        return free and goal.repeats.passed(prefix.words, found.word, beam.extra_repeats)

    found = next_words(standing)
    kept = [[*filterfalse(loops, candidates)] for candidates in found]
    stuck = np.array([bool(some and not left) for some, left in zip(found, kept)])
    if stuck.any():
        ends = next_words(standing._replace(must_end=np.ones_like(standing.must_end)))
        kept = [left or (end if own else []) for left, end, own in zip(kept, ends, stuck)]
    return kept, stuck[standing.owners]


def _settled(finished: list[Hypothesis], alive: list[_Prefix], beam: Beam) -> bool:
    """Whether n finished sentences score as well as the best living prefix would if it ended now.

    With no length penalty or reward, going on could not find better. With them it might, but
    mostly by growing too long.
    """
    if not alive or len(finished) < beam.n_best:
        return not alive
    bar = alive[0].ended(beam).score
    return sum(done.score >= bar for done in finished) >= beam.n_best


def _filled(prefixes: list[_Prefix], sentences: int, size: int) -> list[_Prefix]:
    """With impossible prefixes, so that every sentence has `size`, even one that has ended."""
    own: list[list[_Prefix]] = [[] for _ in range(sentences)]
    for prefix in prefixes:
        own[prefix.sentence].append(prefix)
    for sentence, some in enumerate(own):
        parent = some[0].parent if some else sentence * size
        some += [_Prefix(sentence, parent, total=-math.inf)] * (size - len(some))
    return [*chain(*own)]


def search(
    model: WordModel, state: State, goals: Sequence[Goal], beam: Beam
) -> list[list[Hypothesis]]:
    """Up to `n_best` translations of each sentence, best first, from the model's first state."""
    free, constrained = beam.inside_words(model), beam.inside_words(model, constrained=True)
    finished: list[list[Hypothesis]] = [[] for _ in goals]
    prefixes = [_Prefix(sentence, parent=sentence) for sentence in range(len(goals))]
    attends = beam.keep_attention or beam.coverage_penalty
    for length in count():
        if not prefixes:
            break
        if isinstance(free, DenseBeam):  # All the words of a batch then have the same shapes.
            prefixes = _filled(prefixes, len(goals), beam.size)
        sentences, parents = [p.sentence for p in prefixes], [p.parent for p in prefixes]
        words = [p.words[-1] for p in prefixes]
        patterns, weights, state = model.advance(state, sentences, parents, words)
        must_end = [
            goals[p.sentence].reached(length, p.characters, beam.min_words) for p in prefixes
        ]
        going, owners = np.unique(sentences, return_inverse=True)
        (totals,) = to_device(model.device, np.array([[p.total] for p in prefixes], np.float32))
        standing = BeamState(
            state,
            patterns + totals,
            owners,
            [goals[sentence].forced(length) for sentence in going],
            np.array(must_end),
            may_end=length >= beam.min_words,
            barred=partial(_barred, beam, prefixes) if beam.barred else None,
        )
        next_words = constrained if beam.barred or any(standing.forced) else free
        chosen, stuck = _without_loops(next_words, standing, prefixes, goals, beam)
        old, prefixes, weights = prefixes, [], weights.float().cpu() if attends else weights
        for sentence, candidates in zip(going.tolist(), chosen):
            alive = []
            for found in candidates:
                parent, before = found.prefix, old[found.prefix]
                paid = (*before.attention, weights[parent]) if attends else ()
                if found.word != LAST_WORD:
                    alive.append(before.extended(found, paid, beam))
                    continue
                cut = "word" if found.cut else before.cut
                after = before._replace(total=found.score - beam.reward, attention=paid, cut=cut)
                unlikely = after.total - before.total < math.log(0.5)
                if unlikely and (must_end[parent] or stuck[parent]):
                    after = after._replace(cut="loop" if stuck[parent] else "sentence")
                finished[sentence].append(after.ended(beam))
            if not _settled(finished[sentence], alive, beam):
                prefixes += alive
    return [sorted(found, key=lambda done: -done.score)[: beam.n_best] for found in finished]
