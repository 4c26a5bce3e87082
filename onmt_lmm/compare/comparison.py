"""A whole comparison: plan it, do whatever is not yet done, and gather the results."""

import logging
from dataclasses import asdict, replace
from functools import partial

from onmt_lmm.compare.experiment import Experiment
from onmt_lmm.compare.folder import Folder, open_folder
from onmt_lmm.compare.hyperparameters import (
    Hyperparameters,
    Terms,
    choose_hyperparameters,
    choose_terms,
)
from onmt_lmm.compare.inputs import TrainDevTest, read_inputs, store_training_pairs
from onmt_lmm.compare.jobs import Job
from onmt_lmm.compare.planning import Planner
from onmt_lmm.compare.runs import SeededRun
from onmt_lmm.compare.scheduler import Machine, run_jobs
from onmt_lmm.compare.summaries import RunsBySystem, score_test_set, summarise_systems
from onmt_lmm.evaluation.analysers import load_analyser
from onmt_lmm.report.results import ComparisonResults, Contamination
from onmt_lmm.report.writer import write_report

log = logging.getLogger(__name__)


def compare(experiment: Experiment, machine: Machine) -> ComparisonResults:
    """Writes `results.json` and the report into `experiment.out`."""
    analyser = load_analyser(experiment.analyser) if experiment.analyser else None
    given = read_inputs(experiment)
    with open_folder(experiment.out) as folder:
        data = store_training_pairs(folder, given, experiment.overwrite)
        contamination = Contamination(
            left_out=len(given.train) - len(data.train), trained_on=len(data.leaked_rows())
        )
        log.log(logging.WARNING if contamination.trained_on else logging.INFO, contamination)
        gpu = _sized_for_gpu(experiment, folder, machine)
        sizes = choose_hyperparameters(experiment, len(data.train), data.train.words, gpu)
        data = replace(data, dev=data.dev.sample(sizes.dev_size))
        data.dev.write(folder / data.dev_prefix)
        for name, text in data.tests.items():
            text.write(folder / data.test_prefix(name))
        terms = choose_terms(experiment, folder.format)
        settings = _shared_settings(experiment, data, sizes, terms)
        log.info(", ".join(f"{name} {value}" for name, value in settings.items()))

        planner = Planner(experiment, folder, data, sizes, terms)
        runs = _train_and_translate(experiment, folder, data, planner, machine)
        systems = summarise_systems(runs)
        runs = {system.name: runs[system.name] for system in systems}
        results = ComparisonResults(
            source_language=experiment.src_lang,
            target_language=experiment.tgt_lang,
            settings=settings,
            systems=systems,
            tests=[part for test in data.tests for part in score_test_set(test, runs, analyser)],
            overlap=contamination,
            outside=list({name: None for each in data.outside.values() for name in each}),
        )
        write_report(results, folder.root)
    return results


def _sized_for_gpu(experiment: Experiment, folder: Folder, machine: Machine) -> bool:
    """Models keep their sizes on another machine, and the paper's preset keeps the paper's."""
    if not folder.has_models:
        folder.record("device", None, "gpu" if machine.gpus else "cpu")
    return folder.recall("device", None) != "cpu" or experiment.lmm_preset == "paper"


def _train_and_translate(
    experiment: Experiment,
    folder: Folder,
    data: TrainDevTest,
    planner: Planner,
    machine: Machine,
) -> RunsBySystem:
    counting = [Job(each.name, each.commands(folder)) for each in planner.segmentations()]
    run_jobs(counting, folder, machine)

    new_run = partial(SeededRun, experiment, folder, data, gpu=bool(machine.gpus))
    seeds = range(1, experiment.seeds + 1)
    runs = {
        system.name: [new_run(system, seed=seed, options=planner.options(system)) for seed in seeds]
        for system in experiment.specs
    }
    every_run = [run for own in runs.values() for run in own]
    for run in every_run:
        run.discard_if_changed()
    run_jobs([run.job() for run in every_run], folder, machine)
    return runs


def _shared_settings(
    experiment: Experiment, data: TrainDevTest, sizes: Hyperparameters, terms: Terms
) -> dict:
    return {
        "train_pairs": len(data.train),
        "epochs": round(sizes.steps * sizes.batch_size / len(data.train), 1),
        **asdict(sizes),
        "dev_size": len(data.dev),
        "joint_vocab": experiment.joint_vocab,
        "optim": terms.optim,
        "subword_dropout": terms.subword_dropout,
        "schedule": experiment.schedule,
        "best_checkpoint": experiment.best_checkpoint,
        "lmm_preset": experiment.lmm_preset,
        "beam_size": experiment.beam_size,
        **experiment.train_options,
    }
