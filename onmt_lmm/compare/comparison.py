"""A whole comparison: plan it, do whatever of it is not yet done, and gather the results."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain

from onmt_lmm.compare.folder import Folder, open_folder
from onmt_lmm.compare.jobs import Job, Machine, run_jobs
from onmt_lmm.compare.planning import BASELINE, Planner
from onmt_lmm.compare.runs import HeldOut, Run
from onmt_lmm.compare.scoring import score_test, summarise
from onmt_lmm.compare.settings import Settings
from onmt_lmm.compare.sizing import Sizes, choose_sizes
from onmt_lmm.compare.subwords import TRAIN
from onmt_lmm.corpora.bitext import Bitext, read_bitext
from onmt_lmm.errors import InputError
from onmt_lmm.report import write_report
from onmt_lmm.report.results import Results

log = logging.getLogger(__name__)

_WAYS_OUT = "Give -out a new folder, or add -overwrite to discard what no longer fits."


def compare(settings: Settings, machine: Machine) -> Results:
    """Writes `results.json` and the report in `settings.out`."""
    data = settings.data
    train = read_bitext(data.train, data.languages, data.max_words)
    whole_dev = read_bitext(data.dev, data.languages)
    tests = {
        name: HeldOut(f"data/tests/{name}", read_bitext(prefix, data.languages))
        for name, prefix in data.tests.items()
    }
    words = sum(line.count(" ") + 1 for line in train.targets)
    sizes = choose_sizes(len(train), words, settings.training)
    sample = whole_dev.sample(sizes.dev_size)
    dev = HeldOut(f"data/dev-{len(sample)}", sample)
    shared = _shared_settings(settings, sizes, train, sample)
    log.info(", ".join(f"{name} {value}" for name, value in shared.items()))

    with open_folder(settings.out) as folder:
        _store_training_data(folder, train, whole_dev, settings.overwrite)
        for held_out in (dev, *tests.values()):
            held_out.text.write(folder / held_out.prefix)

        planner = Planner(folder, settings.training, sizes, len(set("".join(train.targets))))
        needed = dict.fromkeys(map(planner.subwords, [BASELINE, *settings.systems]))
        run_jobs([Job(each.name, each.commands(folder)) for each in needed], folder, machine)

        runs = [
            Run(folder, system, seed, options, settings.decoding, dev, tests, bool(machine.gpus))
            for system in settings.systems
            for options in [planner.options(system, dev.prefix)]
            for seed in range(1, settings.seeds + 1)
        ]
        _discard_changed(runs, settings.overwrite)
        jobs = [run.job() for run in runs]
        jobs.sort(key=lambda job: -job.steps.work_left if job.steps else 0)
        run_jobs(jobs, folder, machine)

        systems = summarise(runs)
        order = [system.name for system in systems]
        scored = (score_test(test, order, runs, train, settings.analyser) for test in tests)
        results = Results(*data.languages, shared, systems, tuple(chain(*scored)))
        results.write(folder / "results.json")
        write_report(results, folder.root)
    return results


def _shared_settings(
    settings: Settings, sizes: Sizes, train: Bitext, dev: Bitext
) -> dict[str, object]:
    training = settings.training
    return {
        "train_pairs": len(train),
        "epochs": round(sizes.steps * sizes.batch_size / len(train), 1),
        **asdict(sizes),
        "dev_size": len(dev),
        **({"joint_vocab": True} if training.joint_vocab else {}),
        "schedule": training.schedule,
        "best_checkpoint": training.best_checkpoint,
        "lmm_preset": training.preset,
        "beam_size": settings.decoding.beam_size,
        **training.options,
    }


def _store_training_data(folder: Folder, train: Bitext, dev: Bitext, overwrite: bool) -> None:
    """Everything in a folder comes from one training set and one dev set."""
    digests = {"train": train.digest, "dev": dev.digest}
    if not folder.recall("data", digests):
        if not overwrite and any(folder.root.glob("runs/*/seed*/model_*")):
            raise InputError(
                f"the models in {folder.root} come from other train or dev sentences. {_WAYS_OUT}"
            )
        folder.forget("data")
        for name in ("runs", "scores", "subwords", "data"):
            if (folder / name).exists():
                shutil.rmtree(folder / name)
        # Training shuffles within a bucket only, and a corpus is often in order of its topics.
        train.shuffled().write(folder / TRAIN)
        folder.record("data", digests)


def _discard_changed(runs: Sequence[Run], overwrite: bool) -> None:
    for run in runs:
        if changes := "; ".join(run.changes()):
            if not overwrite:
                raise InputError(f"{run.folder / run.name} has changed: {changes}. {_WAYS_OUT}")
            log.info(f"Discarding {run.label}: {changes}")
            run.discard()
