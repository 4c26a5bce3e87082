"""One model on inputs that are larger in one way each."""

from dataclasses import replace
from itertools import cycle, islice

from onmt_lmm.bench.rounds import BenchCase
from onmt_lmm.corpora.bitext import Bitext

_TIMES, _BATCH, _LONG_WORD = 10, 60, 200


def scaled(plain: BenchCase, corpus: Bitext) -> list[BenchCase]:
    """Returns the plain case and three larger ones, with about as many words in a batch."""
    text = plain.text

    def variant(name: str, pairs: Bitext, batch: int = _BATCH) -> BenchCase:
        options = {"batch_type": "sents", "batch_size": batch, "bucket_size": len(text)}
        return replace(plain, name=name, text=pairs, options=options)

    sides = (corpus.sources, corpus.targets)
    more = (tuple(islice(cycle(side), _TIMES * len(text))) for side in sides)
    joined = (
        tuple(" ".join(side[i : i + _TIMES]) for i in range(0, len(side), _TIMES))
        for side in (text.sources, text.targets)
    )
    word = "".join(islice(cycle(filter(str.isalpha, "".join(text.targets) + "a")), _LONG_WORD))
    lengthened = tuple(t if i % _BATCH else f"{t} {word}" for i, t in enumerate(text.targets))
    return [
        variant(plain.name, text),
        variant(f"{_TIMES} times the pairs", Bitext(*more)),
        variant(f"{_TIMES} sentences in each", Bitext(*joined), _BATCH // _TIMES),
        variant(f"a word of {_LONG_WORD} letters a batch", Bitext(text.sources, lengthened)),
    ]
