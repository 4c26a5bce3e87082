"""The training pairs that a folder holds, less those that share a sentence with dev or a test."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

from onmt_lmm.compare.folder import WAYS_OUT, Folder
from onmt_lmm.corpora.bitext import Bitext, read_bitext
from onmt_lmm.errors import InputError

TRAIN = "data/train"


def overlap(text: Bitext, *others: Bitext) -> set[int]:
    """The rows of `text` whose source or translation also stands in one of the other texts."""
    sources = set(chain.from_iterable(other.sources for other in others))
    targets = {line for other in others for line in chain(*other.references) if line}
    return {
        row
        for row, (source, *translations) in enumerate(zip(text.sources, *text.references))
        if source in sources or not targets.isdisjoint(translations)
    }


def store(
    folder: Folder, given: Bitext, dev: Bitext, tests: Sequence[Bitext], overwrite: bool
) -> Bitext:
    """Returns the pairs that the systems train on. They stay fixed once any model exists."""
    digests = {"train": given.digest, "dev": dev.digest}
    trained = any(folder.root.glob("runs/*/seed*/model_*.pt"))
    if trained and folder.recall("data", digests):
        return read_bitext(folder / TRAIN, ("src", "tgt"))
    if trained and not overwrite:
        raise InputError(
            f"the models in {folder.root} come from other train or dev sentences. {WAYS_OUT}"
        )
    shared = overlap(given, dev, *tests)
    if len(shared) == len(given):
        raise InputError("every training pair has a sentence that is also in dev or a test set")
    # Training shuffles within a bucket only, and a corpus is often in order of its topics.
    train = given.select([row for row in range(len(given)) if row not in shared]).shuffled()
    if folder.recall("data", digests) != train.digest:
        folder.forget("data")
        folder.clear()
        train.write(folder / TRAIN)
        folder.record("data", digests, train.digest)
    return train
