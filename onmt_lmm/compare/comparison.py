"""A whole comparison: plan it, do whatever of it is not yet done, and gather the results."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain

from onmt_lmm.compare.folder import WAYS_OUT, open_folder, refuse_inputs_inside
from onmt_lmm.compare.jobs import Job, Machine, run_jobs
from onmt_lmm.compare.planning import BASELINE, Planner
from onmt_lmm.compare.runs import HeldOut, Run
from onmt_lmm.compare.scoring import score_test, summarise
from onmt_lmm.compare.settings import Settings
from onmt_lmm.compare.sizing import Sizes, choose_sizes
from onmt_lmm.compare.training_data import overlap, store
from onmt_lmm.corpora.bitext import Bitext, read_bitext
from onmt_lmm.errors import InputError
from onmt_lmm.report import write_report
from onmt_lmm.report.results import Overlap, Results

log = logging.getLogger(__name__)


def compare(settings: Settings, machine: Machine) -> Results:
    """Writes `results.json` and the report in `settings.out`."""
    try:
        return _compare(settings, machine)
    except KeyboardInterrupt as interruption:
        interruption.args = ("The same command resumes.",)
        raise


def _compare(settings: Settings, machine: Machine) -> Results:
    data = settings.data
    refuse_inputs_inside(settings.out, data.files())
    given = read_bitext(data.train, data.languages, data.max_words)
    whole_dev = read_bitext(data.dev, data.languages)
    texts = {
        name: read_bitext(prefix, data.languages, None, data.other_references.get(name, ()))
        for name, prefix in data.tests.items()
    }
    tests = {
        name: HeldOut(f"data/tests/{name}", text, data.languages[1]) for name, text in texts.items()
    }

    with open_folder(settings.out) as folder:
        train = store(folder, given, whole_dev, list(texts.values()), settings.overwrite)
        shared_pairs = Overlap(
            left_out=len(given) - len(train),
            trained_on=len(overlap(train, whole_dev, *texts.values())),
        )
        log.log(logging.WARNING if shared_pairs.trained_on else logging.INFO, shared_pairs.note)
        words = sum(line.count(" ") + 1 for line in train.targets)
        sizes = choose_sizes(len(train), words, settings.training)
        sample = whole_dev.sample(sizes.dev_size)
        dev = HeldOut(f"data/dev-{len(sample)}", sample, data.languages[1])
        shared = _shared_settings(settings, sizes, train, sample)
        log.info(", ".join(f"{name} {value}" for name, value in shared.items()))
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
        results = Results(*data.languages, shared, systems, tuple(chain(*scored)), shared_pairs)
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


def _discard_changed(runs: Sequence[Run], overwrite: bool) -> None:
    for run in runs:
        if changes := "; ".join(run.changes()):
            if not overwrite:
                raise InputError(f"{run.folder / run.name} has changed: {changes}. {WAYS_OUT}")
            log.info(f"Discarding {run.label}: {changes}")
            run.discard()
