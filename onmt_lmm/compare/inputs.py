"""What a comparison reads: train, dev and test, and others' translations and scores."""

import logging
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

from onmt_lmm.compare.experiment import Experiment
from onmt_lmm.compare.folder import WAYS_OUT, Folder, refuse_inputs_inside
from onmt_lmm.corpora.bitext import Bitext, data_file, read_bitext
from onmt_lmm.corpora.filters import fold
from onmt_lmm.corpora.names import FORMATS, files_below
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.metrics.outside import read_sentence_scores
from onmt_lmm.text.files import read_parallel

log = logging.getLogger(__name__)

TRAIN = "data/train"  # in the folder, before .src and .tgt


@dataclass(frozen=True)
class TranslationFile:
    path: Path
    used: Sequence[bool]  # False for each line whose pair the test set leaves out
    lines: Sequence[str]  # those that are used


@dataclass(frozen=True)
class TrainDevTest:
    train: Bitext
    dev: Bitext
    tests: Mapping[str, Bitext]
    outside: Mapping[str, Mapping[str, TranslationFile]] = field(default_factory=dict)  # by test
    exact_overlap: bool = False  # Releases 1 and 2 chose the training pairs by exact matches.

    @property
    def dev_prefix(self) -> str:
        return f"data/dev-{len(self.dev)}"

    def test_prefix(self, name: str) -> str:
        return f"data/tests/{name}"

    def leaked_rows(self) -> set[int]:
        """Returns the training pairs that share a sentence with dev or a test set."""
        return overlap(self.train, self.dev, *self.tests.values(), exact=self.exact_overlap)


def overlap(text: Bitext, *others: Bitext, exact: bool = False) -> set[int]:
    """Returns the rows of `text` that share a sentence with one of the other texts.

    As in `prepare`, its side, case, spaces and punctuation do not count, unless `exact`.
    """

    def rows(of: Bitext) -> Iterator[set[object]]:
        for row in zip(of.sources, *of.references):
            sides = ((place > 0, line) for place, line in enumerate(row) if line)
            yield {*sides} if exact else {fold(line) or line for _, line in sides}

    held = {sentence for other in others for row in rows(other) for sentence in row}
    return {number for number, row in enumerate(rows(text)) if not held.isdisjoint(row)}


def _exists(prefix: Path, languages: Sequence[str]) -> bool:
    return any(data_file(prefix, language).exists() for language in languages)


def is_data_folder(path: Path, languages: Sequence[str]) -> bool:
    return all(_exists(path / split, languages) for split in ("train", "dev", "test"))


def refuse_raw_corpora(paths: Sequence[Path], src_lang: str, tgt_lang: str) -> None:
    """Raises with the command that makes a data folder, if the paths are a corpus but not one."""
    first, held_out, languages = paths[0], [], (src_lang, tgt_lang)
    if len(paths) == 1 and first.is_dir():
        given = [split for split in ("dev", "test") if _exists(first / split, languages)]
        held_out = [part for split in given for part in (f"-{split}", str(first / split))]
        kinds = {*FORMATS, f".{src_lang}", f".{tgt_lang}"}
        if is_data_folder(first, languages):
            return
        files = [file for file in files_below(first) if kinds & set(file.suffixes)]
        if not (rest := [file for file in files if file.name.partition(".")[0] not in given]):
            return
        paths = rest if given else paths
    elif len(paths) == 1 and not (first.exists() or _exists(first, languages)):
        return
    out = f"prepared-{src_lang}-{tgt_lang}"
    flags = [*map(str, paths), *held_out, "-src_lang", src_lang, "-tgt_lang", tgt_lang, "-out", out]
    raise InputError(
        "-data takes one folder of train, dev and test files. This command makes one:\n\n"
        f"    onmt_lmm prepare -corpus {shlex.join(flags)}\n\nThen give compare -data {out}"
    )


def read_inputs(experiment: Experiment) -> TrainDevTest:
    languages = experiment.src_lang, experiment.tgt_lang
    train, dev, tests = experiment.data / "train", experiment.data / "dev", experiment.test_prefixes
    files = [data_file(each, side) for each in (train, dev, *tests.values()) for side in languages]
    named = (*experiment.references, *experiment.outside, *experiment.scores)
    refuse_inputs_inside(experiment.out, files + [path for _, path in named])

    def read_test(name: str) -> Bitext:
        references = [path for test, path in experiment.references if test == name]
        return read_bitext(tests[name], languages, other_references=references)

    def read_outside(test: str, path: Path) -> TranslationFile:
        rows = list(read_parallel(*(data_file(tests[test], side) for side in languages), path))
        pairs = set(zip(texts[test].sources, texts[test].targets))
        used = [(source, target) in pairs for source, target, _ in rows]
        return TranslationFile(path, used, [line for *_, line in compress(rows, used)])

    return TrainDevTest(
        train=read_bitext(train, languages, experiment.max_words),
        dev=read_bitext(dev, languages),
        tests=(texts := {name: read_test(name) for name in tests}),
        outside={t: {n: read_outside(t, p) for n, p in experiment.outside_of(t)} for t in tests},
    )


def read_outside_scores(
    experiment: Experiment, test: str, system: str, seeds: Sequence[TranslationFile]
) -> list[dict[str, list[float]]]:
    """Returns each seed's sentence scores by metric. A metric needs fresh scores of every seed."""
    found: list[dict[str, list[float]]] = [{} for _ in seeds]
    for metric, pattern in experiment.scores:
        if test != "test" and "{test}" not in str(pattern):
            continue
        name, scores = str(pattern).replace("{system}", system).replace("{test}", test), []
        for seed, scored in enumerate(seeds, 1):
            path = Path(name.replace("{seed}", str(seed)))
            if path.exists() and path.stat().st_mtime >= scored.path.stat().st_mtime:
                every = read_sentence_scores(path, len(scored.used))
                scores.append(list(compress(every, scored.used)))
            else:
                fault = "is older than" if path.exists() else "is missing, with the scores of"
                log.warning(f"{system} has no {metric}: {path} {fault} {scored.path}")
        for own, values in zip(found, scores if len(scores) == len(seeds) else ()):
            own[metric] = values
    return found


def store_training_pairs(folder: Folder, given: TrainDevTest, overwrite: bool) -> TrainDevTest:
    """Leaves the leaked pairs out of training. Once a model exists, its pairs are fixed."""
    digests = {"train": given.train.digest, "dev": given.dev.digest}
    if folder.has_models:
        if folder.recall("data", digests):
            train = read_bitext(folder / TRAIN, ("src", "tgt"))
            return replace(given, train=train, exact_overlap=not folder.recall("overlap", digests))
        if not overwrite:
            cause = f"the models in {folder.root} come from other train or dev sentences."
            raise InputError(f"{cause} {WAYS_OUT}")
    kept = sorted(set(range(len(given.train))) - given.leaked_rows())
    if not kept:
        raise InputError("every training pair has a sentence that is also in dev or a test set")
    # Training shuffles within a bucket only, and a corpus is often in order of its topics.
    train = given.train.select(kept).shuffled()
    if folder.recall("data", digests) != train.digest:
        folder.forget("data")
        folder.clear()
        train.write(folder / TRAIN)
        folder.record("data", digests, train.digest)
    folder.record("overlap", digests, "folded")
    return replace(given, train=train)
