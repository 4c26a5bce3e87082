"""The train, dev and test sentences of a comparison, and the overlap between them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain

from onmt_lmm.compare.experiment import Experiment
from onmt_lmm.compare.folder import WAYS_OUT, Folder, refuse_inputs_inside
from onmt_lmm.corpora.bitext import Bitext, data_file, read_bitext
from onmt_lmm.errors import InputError

TRAIN = "data/train"  # in the folder, before .src and .tgt


@dataclass(frozen=True)
class TrainDevTest:
    train: Bitext
    dev: Bitext
    tests: Mapping[str, Bitext]

    @property
    def dev_prefix(self) -> str:
        return f"data/dev-{len(self.dev)}"

    def test_prefix(self, name: str) -> str:
        return f"data/tests/{name}"

    def leaked_rows(self) -> set[int]:
        """Returns the training pairs that share a sentence with dev or a test set."""
        return overlap(self.train, self.dev, *self.tests.values())


def overlap(text: Bitext, *others: Bitext) -> set[int]:
    """Returns the rows of `text` whose source or translation is also in one of the other texts."""
    sources = set(chain.from_iterable(other.sources for other in others))
    targets = {line for other in others for line in chain(*other.references) if line}
    return {
        row
        for row, (source, *translations) in enumerate(zip(text.sources, *text.references))
        if source in sources or not targets.isdisjoint(translations)
    }


def read_inputs(experiment: Experiment) -> TrainDevTest:
    languages = experiment.src_lang, experiment.tgt_lang
    train, dev, tests = experiment.data / "train", experiment.data / "dev", experiment.test_prefixes
    files = [data_file(each, side) for each in (train, dev, *tests.values()) for side in languages]
    refuse_inputs_inside(experiment.out, files + [path for _, path in experiment.references])

    def read_test(name: str) -> Bitext:
        references = [path for test, path in experiment.references if test == name]
        return read_bitext(tests[name], languages, other_references=references)

    return TrainDevTest(
        train=read_bitext(train, languages, experiment.max_words),
        dev=read_bitext(dev, languages),
        tests={name: read_test(name) for name in tests},
    )


def store_training_pairs(folder: Folder, given: TrainDevTest, overwrite: bool) -> TrainDevTest:
    """Leaves the leaked pairs out of training. Once a model exists, its pairs are fixed."""
    digests = {"train": given.train.digest, "dev": given.dev.digest}
    if any(folder.root.glob("runs/*/seed*/model_*.pt")):
        if folder.recall("data", digests):
            return replace(given, train=read_bitext(folder / TRAIN, ("src", "tgt")))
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
    return replace(given, train=train)
