"""One pass over the corpora before training: are they usable, how large, in which characters."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from onmt.constants import CorpusName
from onmt.utils.logging import logger

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import LONGEST_SENTENCE, LONGEST_WORD, excess, read_parallel
from onmt_lmm.text.paradigms import Paradigms

_SUBWORD_MARKER = re.compile(r"@@ |[￭▁]")
_SEGMENTED_SHARE = 0.02  # of lines with a marker, above which a file was not written that way


@dataclass(frozen=True)
class Corpus:
    name: str
    source: str
    target: str
    transforms: tuple[str, ...]
    weight: int
    size: int  # in usable pairs
    characters: frozenset[str]  # of the target

    def pairs(self) -> Iterator[tuple[str, ...]]:
        return usable_pairs(self.source, self.target)


def usable_pairs(source: str, target: str) -> Iterator[tuple[str, ...]]:
    pairs = read_parallel(source, target, cut=True)
    return (pair for pair in pairs if all(pair) and not any(map(excess, pair)))


def survey(opt: Namespace, spelt: bool) -> dict[str, Corpus]:
    corpora = {name: _survey(name, opt, spelt) for name in opt.data}
    if not any(corpus.weight for name, corpus in corpora.items() if name != CorpusName.VALID):
        raise InputError("-data names no corpus to train on.")
    return corpora


def _survey(name: str, opt: Namespace, spelt: bool) -> Corpus:
    entry = opt.data[name]
    if entry["path_tgt"] == entry.get("path_src") and opt.data_task != "seq2seq":
        raise InputError(f"the corpus {name} needs both path_src and path_tgt.")
    source, target = entry["path_src"], entry["path_tgt"]
    characters: set[str] = set()
    size = segmented = blank = 0
    overlong: list[int] = []
    for number, pair in enumerate(read_parallel(source, target, cut=True), 1):
        if any(map(excess, pair)):
            overlong.append(number)
        elif all(pair):
            size += 1
            characters.update(pair[1])
            segmented += spelt and _SUBWORD_MARKER.search(pair[1]) is not None
        elif opt.skip_empty_level == "error":
            raise InputError(f"{target if pair[0] else source}, line {number}: the line is blank.")
        else:
            blank += 1
    if not size:
        raise InputError(f"{source} and {target} hold no sentence pair.")
    if blank and opt.skip_empty_level == "warning":
        logger.warning(f"onmt-lmm: skipping {blank} pairs of {name} with a blank side.")
    if overlong:
        logger.warning(
            f"onmt-lmm: skipping {len(overlong)} pairs of {name} with over {LONGEST_SENTENCE:,} "
            f"characters or a word of over {LONGEST_WORD:,}, the first at line {overlong[0]}."
        )
    if segmented > _SEGMENTED_SHARE * size:
        logger.warning(
            f"onmt-lmm: {target} is already segmented into subwords, so the model will spell "
            "those pieces and their markers, not words. Give it the raw text."
        )
    transforms, weight = tuple(entry["transforms"]), int(entry["weight"])
    return Corpus(name, source, target, transforms, weight, size, frozenset(characters))


def induce(corpora: Sequence[Corpus], features: int) -> dict[str, Any]:
    """The targets' paradigms as plain data."""
    pairs = chain.from_iterable(corpus.pairs() for corpus in corpora)
    paradigms = Paradigms.learn(pairs, sum(corpus.size for corpus in corpora), features)
    stored = paradigms.stored()
    logger.info(
        f"onmt-lmm: induced {len(stored['stems']):,} stems, and {len(stored['endings']) - 1:,} "
        f"endings in {len(paradigms.patterns) - 2:,} patterns of features."
    )
    return stored
