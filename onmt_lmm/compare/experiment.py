"""What the user asks of a comparison."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path

from onmt_lmm.compare.systems import MANAGED, SOURCES, Options, SystemSpec, parse_variant
from onmt_lmm.errors import InputError

LENGTH_PENALTIES: Mapping[str, Options] = {
    "none": {"length_penalty": "none"},
    "avg": {"length_penalty": "avg"},
    "wu": {"length_penalty": "wu", "alpha": 0.6},
}
# These options have a flag of `compare`, so that the results state them truly.
_FLAGGED = re.compile(
    r"hidden_size|word_vec_size|batch_size|train_steps|learning_rate|dropout|lmm_preset"
)


@dataclass(frozen=True)
class Experiment:
    """Each field but `sizes` is a flag of `onmt_lmm compare`, whose help describes it."""

    data: Path
    src_lang: str
    tgt_lang: str
    out: Path
    tests: Sequence[tuple[str, Path]] = ()
    references: Sequence[tuple[str, Path]] = ()
    outside: Sequence[tuple[str, Path]] = ()
    scores: Sequence[tuple[str, Path]] = ()
    lower_is_better: Sequence[str] = ()
    max_words: int = 100
    overwrite: bool = False

    systems: Sequence[str] = ("bpe", "char", "hierarchical", "lmm")
    variants: Options = field(default_factory=dict)
    sources: Sequence[str] = ()
    bpe_sweep: Sequence[int] = ()
    bpe_dropout: float = 0
    seeds: int = 1

    sizes: Options = field(default_factory=dict)  # the `Hyperparameters` that the user has fixed
    same_width: bool = False
    joint_vocab: bool = False

    lmm_preset: str = "default"
    optim: str | None = None
    subword_dropout: float | None = None
    schedule: str = "linear"
    best_checkpoint: str = "chrf"
    train_options: Options = field(default_factory=dict)
    beam_size: int = 5
    length_penalties: Sequence[str] = tuple(LENGTH_PENALTIES)
    analyser: str | None = None

    def __post_init__(self) -> None:
        if self.src_lang == self.tgt_lang:
            raise InputError(f"-src_lang and -tgt_lang are both {self.src_lang}")
        if self.sizes.get("width", 0) % 4:
            raise InputError(f"-width is {self.sizes['width']}, which is no multiple of 4")
        for pattern, advice in ((MANAGED, "compare does"), (_FLAGGED, "use compare's own flag")):
            if refused := ", ".join(filter(pattern.fullmatch, self.train_options)):
                raise InputError(f"-train_options cannot set {refused}: {advice}")
        if not self.specs:
            raise InputError("-systems and -variants name no system")
        _check_names(["test", *(name for name, _ in self.tests)], "test sets")
        for test in self.test_prefixes:
            names = [spec.name for spec in self.specs] + [name for name, _ in self.outside_of(test)]
            _check_names(names, "systems")
        named = [test for test, _ in self.references] + [_test_of(name) for name, _ in self.outside]
        if unknown := ", ".join(sorted(set(named) - set(self.test_prefixes))):
            raise InputError(f"no test set is named {unknown}, but {', '.join(self.test_prefixes)}")
        _check_names([metric for metric, _ in self.scores], "metrics")
        if unknown := ", ".join(sorted(set(self.lower_is_better) - set(dict(self.scores)))):
            raise InputError(f"-lower_is_better names {unknown}, which -scores does not")
        for (metric, path), part in product(self.scores, ["{system}", "{seed}"][: self.seeds]):
            if part not in str(path):
                raise InputError(f"-scores {metric} needs {part} in its path, to tell runs apart")

    def outside_of(self, test: str) -> list[tuple[str, Path]]:
        """Returns each outside system that has translated a test set, with its file."""
        return [(n.partition(":")[0], path) for n, path in self.outside if _test_of(n) == test]

    @property
    def test_prefixes(self) -> dict[str, Path]:
        """Each test set's files, without their language."""
        return {"test": self.data / "test", **dict(self.tests)}

    @cached_property
    def specs(self) -> list[SystemSpec]:
        specs = [SystemSpec(name, name) for name in self.systems]
        specs += [
            SystemSpec(f"{name}+{source}", name, SOURCES[source], source=source)
            for name in self.systems
            for source in self.sources
        ]
        specs += [SystemSpec(f"bpe-{merges}", "bpe", merges=merges) for merges in self.bpe_sweep]
        if self.bpe_dropout:
            specs.append(SystemSpec("bpe-dropout", "bpe", {"tgt_subword_alpha": self.bpe_dropout}))
        return specs + [parse_variant(*variant) for variant in self.variants.items()]


def _test_of(outside_name: str) -> str:
    return outside_name.partition(":")[2] or "test"


def _check_names(names: Sequence[str], what: str) -> None:
    """They become the names of files, and some file systems ignore case."""
    folded = [name.lower() for name in names]
    for name in names:
        if not re.fullmatch(r"\w[\w.+-]*", name, re.ASCII):
            raise InputError(f"{name!r} cannot be a name: use letters, digits and . _ + -")
        if folded.count(name.lower()) > 1:
            raise InputError(f"two {what} are named {name}")
