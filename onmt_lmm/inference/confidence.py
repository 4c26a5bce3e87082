"""How far a translation can be trusted, from 0 to 1 for each word and sentence.

It comes from scoring the finished translation, so it does not depend on how that was searched.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, chain, islice
from typing import NamedTuple

import numpy as np
import regex

from onmt_lmm.data.batches import Batch, Pair
from onmt_lmm.data.lengths import LengthLimit, characters
from onmt_lmm.inference.sentences import join_sentences
from onmt_lmm.inference.translator import TextTranslator
from onmt_lmm.text.copyable import VERBATIM, split_around
from onmt_lmm.text.files import clean, excess
from onmt_lmm.text.words import Word, lower_initial

# A word's confidence is the probability of this many of its symbols, at their geometric mean. Its
# whole probability would count against long words, of which much is right even when they are wrong.
_SYMBOLS = 3
_UNTRANSLATED = 0.2  # the factor for a word that was copied and is no name
_COMMON = 12.0  # nats. A source word that costs less was learnt, and so its copy is meant.
# Under this share of the limit's ratio, which is twice the usual one, some words are left out.
_TOO_SHORT = 0.35
# A word in lower case, or in a script with no case, that is no part of a handle or a path
_PLAIN_WORD = regex.compile(r"(?<![\w@#/.])[\p{Ll}\p{Lo}][\p{L}\p{M}]*+(?![\w@/]|\.\w)")


class RatedWord(NamedTuple):
    text: str  # with the space before it, so that the words join into the sentence
    confidence: float


class Rated(NamedTuple):
    """A translation, with its confidence."""

    source: str
    text: str
    confidence: float = math.nan
    words: Sequence[RatedWord] = ()
    ordinary: tuple[str, str] = ("", "")  # both texts in the case that the model read and wrote


def words_of(translation: str, source: str) -> list[Word]:
    """The source's placeholders, tags and addresses are one word each."""
    return split_around(translation, VERBATIM.findall(source))


def rate(translator: TextTranslator, pairs: Sequence[tuple[str, str]]) -> list[Rated]:
    """Translates lines, each from its start. A start is always in ordinary case."""
    lines = [
        [(source, start)] if start else [(each, "") for each in translator.split(clean(source))]
        for source, start in pairs
    ]
    rated = iter(_rate_sentences(translator, [*chain(*lines)]))
    return [_joined([*islice(rated, len(sentences))]) for sentences in lines]


def _joined(sentences: list[Rated]) -> Rated:
    if len(sentences) == 1:
        return sentences[0]
    sources, texts, confidences, _, ordinary = zip(*sentences)
    words: list[RatedWord] = []
    for first, *rest in (each.words for each in sentences if each.words):
        before = words[-1].text if words else ""
        words += [first._replace(text=join_sentences([before, first.text])[len(before) :]), *rest]
    read, written = map(join_sentences, zip(*ordinary))
    whole = float(np.average(confidences, weights=[*map(len, sources)]))
    return Rated(join_sentences(sources), join_sentences(texts), whole, words, (read, written))


def _rate_sentences(translator: TextTranslator, pairs: Sequence[tuple[str, str]]) -> list[Rated]:
    truecaser, starts = translator.truecaser, [start for _, start in pairs]
    sources = [clean(source) for source, _ in pairs]
    cased = [truecaser(source) if truecaser else (source, None) for source in sources]
    read = [text for text, _ in cased]
    written = [best[0].text for best in translator.translate(read, starts, quiet=True)]

    def units(batch: Batch, pairs: list[Pair]) -> list[list[tuple[str, float]]]:
        return [
            [*zip([*(translator.codec.decode(u, p.extra) for u in p.target or ()), ""], log_probs)]
            for p, log_probs in zip(pairs, translator.search.unit_log_probs(batch))
        ]

    scorable = ("" if excess(text) else source for source, text in zip(read, written))
    lines = translator.tagged((s, s and text) for s, text in zip(scorable, written))
    rated = []
    for source, (plain, case), text, scored in zip(
        sources, cased, written, translator.each(lines, units)
    ):
        words = words_of(text, plain)
        if scored and words and translator.has_words(plain):
            values, copied = _confidences(words, scored), _untranslated(translator, plain, words)
            whole = _of_sentence(words, values, copied)
            whole *= _completeness(translator.limits.characters, plain, text)
            values[copied] *= _UNTRANSLATED
        else:  # What has no words is copied. What is too long to score has run away.
            whole = float(not translator.has_words(plain))
            values = np.full(len(words), whole)
        shown = truecaser.restore(text, case) if truecaser and case else text
        own = map(RatedWord, _spaced(words, shown, plain), map(float, values))
        rated.append(Rated(source, shown, whole, [*own], (plain, text)))
    return rated


def _confidences(words: Sequence[Word], units: Sequence[tuple[str, float]]) -> np.ndarray:
    """Each word has the units that begin in it. The last also answers for the sentence's end."""
    ours = ["".join(word.text.split()) for word in words]
    theirs = ["".join(text.split()) for text, _ in units]
    ends, starts = np.array([*accumulate(map(len, ours))]), np.cumsum([0, *map(len, theirs[:-1])])
    tag = "".join(theirs).rfind("".join(ours))  # the length of a language tag before the words
    starts = starts - tag if tag >= 0 else starts * ends[-1] / max(1, starts[-1])
    owners = ends.searchsorted(starts, "right").clip(max=len(words) - 1)
    totals = np.bincount(owners, [log_prob for _, log_prob in units] * (starts >= 0), len(words))
    return np.exp(_SYMBOLS * totals.clip(max=0) / (np.diff(ends, prepend=0) + 1))


def _untranslated(translator: TextTranslator, source: str, words: Sequence[Word]) -> np.ndarray:
    """Which words were copied for want of a translation. A model is sure of what it copies."""
    source = source if " " in source else lower_initial(source)  # Nothing shows it to be a name.
    texts = [lower_initial(word.text) for word in words]
    copies = [*{*texts}.intersection(_PLAIN_WORD.findall(VERBATIM.sub(" ", source)))]
    costs = dict(zip(copies, translator.codec.source_costs(copies)))
    return np.array([costs.get(text, 0) > _COMMON for text in texts])


def _of_sentence(words: Sequence[Word], values: np.ndarray, untranslated: np.ndarray) -> float:
    """One copied word costs little, as it is often a loan. A sentence of them is no translation."""
    sizes = np.array([len(word.text) for word in words])
    letters = sizes * [word.text.isalpha() for word in words]
    letters[0] *= not words[0].text[0].isupper()  # Its capital does not tell whether it is a name.
    share = min(1.0, sizes[untranslated].sum() / max(1, letters.sum()))
    mean = values.sum() / (len(values) + 0.5)  # A few words are less evidence than many.
    return float(mean * (1 - (1 - _UNTRANSLATED) * share**3))


def _completeness(limit: LengthLimit | None, source: str, translation: str) -> float:
    """The words that are there cannot show what is missing."""
    if limit is None or limit == LengthLimit():  # The usual length is not known.
        return 1.0
    return min(1.0, characters(translation) / (_TOO_SHORT * limit.ratio * characters(source)))


def _spaced(words: Sequence[Word], shown: str, source: str) -> list[str]:
    """The words as they stand in the translation, which may have been given another case."""
    recased = words_of(shown, source)
    words = recased if len(recased) == len(words) else words
    gaps = (not (a.joins_right or b.joins_left) for a, b in zip(words, words[1:]))
    return [" " * gap + word.text for gap, word in zip([False, *gaps], words)]
