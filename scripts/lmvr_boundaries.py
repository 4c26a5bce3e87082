"""Boundary F1 of LMVR, Morfessor Baseline and BPE at one vocabulary size.

    python scripts/lmvr_boundaries.py ces.word.train.tsv ces.word.dev.tsv 4000

Each file has a word and its morphs on a line, as in SIGMORPHON 2022: `abych<TAB>aby @@ch`.
All three learn from the first file's words, without their morphs, and are scored on the second's.
"""

from __future__ import annotations

import argparse
import bisect
import tempfile
from collections.abc import Collection, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Callable

import pyonmttok

from onmt_lmm.text.files import raw_lines
from onmt_lmm.text.lmvr.baseline import Baseline
from onmt_lmm.text.lmvr.learning import learn

Split = Callable[[str], list[str]]


def read_gold(path: Path) -> dict[str, list[str]]:
    rows = (line.split("\t") for line in raw_lines(path))
    gold = {row[0]: row[1].split(" @@") for row in rows}
    return {word: morphs for word, morphs in gold.items() if "".join(morphs) == word}


def units(split: Split, words: Collection[str]) -> int:
    """Distinct pieces. For all three, one that starts a word differs from one that follows."""
    return len({(n > 0, piece) for word in words for n, piece in enumerate(split(word))})


def score(split: Split, gold: Mapping[str, list[str]]) -> tuple[float, float, float]:
    """Precision, recall and F1 over all boundaries inside words."""
    found, true = (
        {(word, at) for word in gold for at in accumulate(map(len, pieces(word)[:-1]))}
        for pieces in (split, gold.__getitem__)
    )
    hits = len(found & true)
    return hits / (len(found) or 1), hits / len(true), 2 * hits / (len(found) + len(true))


def lmvr(words: Collection[str], size: int) -> Split:
    return learn(words, size).segmenter.morphs


def morfessor(words: Collection[str], size: int) -> Split:
    """Its corpus weight is steered, after two epochs at 1, until the size settles within 3%."""
    baseline, weight = Baseline(dict.fromkeys(words, 1)), 1.0

    def split(word: str) -> list[str]:
        return baseline.model.viterbi_segment(word, addcount=0)[0]

    for epoch in range(1, 21):
        baseline.epoch(weight)
        reached = units(split, words)
        if epoch >= 5 and abs(reached - size) <= 0.03 * size:
            break
        if epoch >= 2:
            weight *= (size / reached) ** 0.5
    return split


def bpe(words: Collection[str], size: int) -> Split:
    """With the fewest merges that give the size."""
    with tempfile.TemporaryDirectory() as folder:
        codes = Path(folder, "codes")
        learner = pyonmttok.BPELearner(tokenizer=pyonmttok.Tokenizer("space"), symbols=2 * size)
        learner.ingest(" ".join(words))
        learner.learn(str(codes))
        header, *merges = codes.read_bytes().splitlines(keepends=True)

        def first(count: int) -> Split:
            codes.write_bytes(b"".join([header, *merges[:count]]))
            return pyonmttok.Tokenizer("space", bpe_model_path=str(codes))

        class Sizes:  # `bisect` takes a key only from Python 3.10
            def __getitem__(self, count: int) -> int:
                return units(first(count), words)

        return first(bisect.bisect_left(Sizes(), size, 1, len(merges)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("size", type=int)
    options = parser.parse_args()
    words, gold = read_gold(options.train).keys(), read_gold(options.test)
    print(f"{len(words):,} words to learn from, {len(gold):,} to score\n")
    print("| Segmenter | Units | Precision | Recall | F1 |\n|---|---|---|---|---|")
    for name, method in (("LMVR", lmvr), ("Morfessor Baseline", morfessor), ("BPE", bpe)):
        split = method(words, options.size)
        figures = " | ".join(f"{100 * figure:.1f}" for figure in score(split, gold))
        print(f"| {name} | {units(split, words):,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
