"""Measures `onmt_lmm prepare`'s filters on a corpus in which one pair in twenty is mismatched.

Usage: python scripts/filter_rates.py data/train en tr
"""

import csv
import random
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from onmt_lmm.cli import main
from onmt_lmm.corpora.bitext import Bitext, read_bitext


def rates(prefix: Path, source: str, target: str) -> tuple[float, float]:
    """Returns the shares that are dropped of the mismatched pairs, and of the others."""
    text = read_bitext(prefix, (source, target))
    targets, generator = list(text.targets), random.Random(0)
    spoilt = set(generator.sample(range(len(text)), len(text) // 20))
    for row in sorted(spoilt):
        targets[row] = generator.choice(text.targets)
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        Bitext(text.sources, targets).write(Path(folder, "all"), (source, target))
        languages = ["-src_lang", source, "-tgt_lang", target]
        main(["prepare", "-corpus", f"{folder}/all", *languages, "-out", folder, "-keep", "repeat"])
        with open(f"{folder}/dropped.{source}-{target}.tsv", encoding="utf-8", newline="") as file:
            rows = csv.DictReader(file, dialect="excel-tab")
            dropped = {int(row["line"]) - 1 for row in rows if row["reason"] != "held-out"}
    return len(dropped & spoilt) / len(spoilt), len(dropped - spoilt) / (len(text) - len(spoilt))


if __name__ == "__main__":
    print("mismatched {:.0%}, others {:.2%}".format(*rates(Path(sys.argv[1]), *sys.argv[2:])))
