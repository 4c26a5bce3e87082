"""One model on inputs that are larger in one way each."""

from dataclasses import replace
from itertools import cycle, islice

import regex

from onmt_lmm.bench.rounds import BenchCase
from onmt_lmm.corpora.bitext import Bitext

_TIMES, _BATCH, _LONG_WORD = 10, 60, 200


def _joined(text: Bitext) -> Bitext:
    starts, sides = range(0, len(text), _TIMES), (text.sources, text.targets)
    return Bitext(*(tuple(" ".join(side[i : i + _TIMES]) for i in starts) for side in sides))


def lengthened(plain: BenchCase) -> list[BenchCase]:
    """For translation: the plain case, and the same words in longer sentences.

    A model would end a long sentence early, so each output is held to the references' mean length.
    The sources lose their full stops, so that none is split.
    """
    sources = (regex.sub(r"\p{Sentence_Terminal}", ",", each) for each in plain.text.sources)
    text = Bitext(tuple(sources), plain.text.targets)

    def variant(name: str, pairs: Bitext) -> BenchCase:
        words = max(1, round(len(" ".join(pairs.targets).split()) / len(pairs)))
        limits = {"min_length": words, "max_length": words, "max_length_ratio": 0.0}
        return replace(plain, name=name, text=pairs, options={**plain.options, **limits})

    return [variant(plain.name, text), variant(f"{_TIMES} sentences in each", _joined(text))]


def scaled(plain: BenchCase, corpus: Bitext) -> list[BenchCase]:
    """For training: the plain case and three larger ones, with about as many words in a batch."""
    text = plain.text

    def variant(name: str, pairs: Bitext, batch: int = _BATCH) -> BenchCase:
        options = {"batch_type": "sents", "batch_size": batch, "bucket_size": len(text)}
        return replace(plain, name=name, text=pairs, options=options)

    sides = (corpus.sources, corpus.targets)
    more = (tuple(islice(cycle(side), _TIMES * len(text))) for side in sides)
    word = "".join(islice(cycle(filter(str.isalpha, "".join(text.targets) + "a")), _LONG_WORD))
    longer = tuple(t if i % _BATCH else f"{t} {word}" for i, t in enumerate(text.targets))
    return [
        variant(plain.name, text),
        variant(f"{_TIMES} times the pairs", Bitext(*more)),
        variant(f"{_TIMES} sentences in each", _joined(text), _BATCH // _TIMES),
        variant(f"a word of {_LONG_WORD} letters a batch", Bitext(text.sources, longer)),
    ]
