"""Making a data folder for `compare` from an IWSLT release and further corpora."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path

from onmt_lmm.corpora import iwslt
from onmt_lmm.corpora.bitext import Bitext, Pair, usable_pairs
from onmt_lmm.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Preparation:
    release: Path
    languages: tuple[str, str]
    held_out: Mapping[str, Sequence[str]]  # the IWSLT sets that make dev, and test
    extra: Sequence[Path]  # each a file's path without its language
    size: int | None  # of the training set, with the extra pairs
    out: Path


def prepare(plan: Preparation) -> None:
    for split in ("train", *plan.held_out):
        for language in plan.languages:
            if (path := plan.out / f"{split}.{language}").exists():
                raise InputError(f"{path} exists. Give -out a new folder.")
    names = list(chain(*plan.held_out.values()))
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"-dev and -test name {', '.join(sorted(repeated))} more than once")
    splits = {
        split: [
            pair for name in sets for pair in iwslt.read_set(plan.release, name, plan.languages)
        ]
        for split, sets in plan.held_out.items()
    }
    talks = iwslt.read_training(plan.release, plan.languages)
    if plan.size is not None and plan.size < len(talks):
        raise InputError(f"-size is {plan.size}, but the talks alone have {len(talks)} pairs")
    extra = _extra_pairs(plan, talks, {source for source, _ in chain(*splits.values())})
    for split, pairs in {"train": talks + extra, **splits}.items():
        Bitext.of(pairs).write(plan.out / split, plan.languages)
        log.info(f"{plan.out / split}: {len(pairs):,} pairs")


def _extra_pairs(plan: Preparation, talks: Sequence[Pair], held_out: set[str]) -> list[Pair]:
    """New pairs from each corpus in turn, so that a huge one does not crowd the others out."""
    room = None if plan.size is None else plan.size - len(talks)
    known = set(talks)
    corpora = []
    for prefix in plan.extra:
        pairs = usable_pairs(prefix, plan.languages)
        corpora.append(
            _shuffled((p for p in pairs if p not in known and p[0] not in held_out), room)
        )
    in_turn = filter(None, chain.from_iterable(zip_longest(*corpora)))
    return list(islice(dict.fromkeys(in_turn), room))


def _shuffled(pairs: Iterable[Pair], size: int | None) -> list[Pair]:
    """Up to `size` distinct pairs in the order of their hashes, never holding many more."""
    kept: dict[bytes, Pair] = {}
    for pair in pairs:
        kept[hashlib.sha256("\n".join(pair).encode()).digest()] = pair
        if size is not None and len(kept) > 2 * size:
            kept = dict(sorted(kept.items())[:size])
    return [pair for _, pair in sorted(kept.items())[:size]]
