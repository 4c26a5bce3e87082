"""Learning a segmenter for a vocabulary size: Morfessor Baseline, then FlatCat epochs."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from onmt_lmm.errors import InputError
from onmt_lmm.text.lmvr import tokens
from onmt_lmm.text.lmvr.baseline import Baseline
from onmt_lmm.text.lmvr.hmm import LONGEST
from onmt_lmm.text.lmvr.segmenter import Segmenter
from onmt_lmm.text.lmvr.trainer import Trainer
from onmt_lmm.text.words import Word, is_protected, split_words

log = logging.getLogger(__name__)

PERPLEXITY, LENGTH = 10.0, 5.0
_EPOCHS, _PATIENCE = 10, 4
_AIM, _PROMISE = 0.03, 0.1  # the miss at which learning stops, and that which needs explaining
_BASELINE_EPOCHS, _SETTLED = range(3, 7), 0.95


class Learnt(NamedTuple):
    segmenter: Segmenter
    size: int  # distinct tokens in the segmented text, as `onmt_build_vocab` counts them


def learn(
    lines: Iterable[str], size: int, perplexity: float = PERPLEXITY, length: float = LENGTH
) -> Learnt:
    """The model nearest to `size`. If that is more than 10% off, a warning says why.

    A morph is a likely affix if its neighbours have a perplexity above `perplexity`, and a likely
    stem if it has more than `length` characters.
    """
    words = Counter(word for line in lines for word in split_words(line))
    counts = _learnable(words)
    if not counts:
        raise InputError("the text has no words to learn from.")
    log.info(f"{sum(words.values()):,} words and punctuation marks, {len(words):,} distinct")
    trainer = Trainer(_baseline(counts), perplexity, length)
    latest = _measured(trainer, words)
    # The paper's α makes a lexicon smaller, so it is no use where Baseline's is too small.
    weight = (len(words) if latest.size > size else latest.size) / size
    found: list[Learnt] = []
    for epoch in range(1, _EPOCHS + 1):
        before = latest.size
        trainer.epoch(weight, goal=round(trainer.num_constructions * size / before))
        latest = _measured(trainer, words)
        found.append(latest)
        log.info(f"LMVR epoch {epoch}: {latest.size:,} units, with α = {weight:.3g}")
        stuck = [each.size for each in found[-_PATIENCE:]] == [latest.size] * _PATIENCE
        if stuck or abs(latest.size - size) <= _AIM * size:
            break
        if not 0.5 <= (latest.size - before) / (size - before or 1) <= 1:  # too slow, or too far
            weight *= 2 if latest.size > size else 0.5
    best = min(found, key=lambda each: abs(each.size - size))
    if abs(best.size - size) > _PROMISE * size:
        log.warning(
            f"Reached {best.size:,} units, not {size:,}: {_obstacle(words, size, best.size)}"
        )
    return best


def _learnable(words: Mapping[Word, int]) -> dict[str, int]:
    """Without punctuation, which would pass for a morph, and with overlong words in parts."""
    counts: Counter[str] = Counter()
    for (text, _, _), count in words.items():
        if (len(text) > 1 or text.isalnum()) and not is_protected(text):
            for start in range(0, len(text), LONGEST):
                counts[text[start : start + LONGEST]] += count
    return counts


def _baseline(counts: Mapping[str, int]) -> list[tuple[int, list[str]]]:
    baseline = Baseline(counts)
    for epoch in range(1, _BASELINE_EPOCHS.stop):
        before = baseline.model.types
        baseline.epoch()
        log.info(f"Morfessor Baseline epoch {epoch}: {baseline.model.types:,} morphs")
        if epoch in _BASELINE_EPOCHS and baseline.model.types > _SETTLED * before:
            break
    return [(count, morphs) for count, _, morphs in baseline.model.get_segmentations()]


def _measured(trainer: Trainer, words: Collection[Word]) -> Learnt:
    """The trainer's model, less what the text does not use: new words get known tokens."""
    transitions = [_rounded(row) for row in trainer.chain().costs]
    units = {
        marker + morph: _rounded(costs)
        for morph, costs in trainer.emissions().items()
        for marker in ("", tokens.MARKER)
    }
    whole = Segmenter(transitions, units)
    used = {token for word in words for token in tokens.write(word, whole.morphs(word.text))}
    kept = {unit: units[unit] for unit in map(tokens.unit, used) if unit in units}
    return Learnt(Segmenter(transitions, kept), len(used))


def _rounded(costs: Iterable[float]) -> list[float]:
    return [round(cost, 3) for cost in costs]


def _obstacle(words: Collection[Word], size: int, reached: int) -> str:
    if size > len(words):
        return f"the text has only {len(words):,} distinct words and punctuation marks."
    least = len({token for word in words for token in tokens.write(word, word.text)})
    if size < least:
        return f"even single characters make {least:,} units of this text."
    way = "joining" if reached < size else "splitting"
    return f"learning found no more morphs worth {way}."
