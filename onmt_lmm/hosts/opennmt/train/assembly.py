"""`onmt_train` for a run that uses one of our options: the host's parts, put together with ours."""

from __future__ import annotations

import multiprocessing
import os
import time
from argparse import Namespace
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, Callable

import torch
from onmt import model_builder, train_single
from onmt.trainer import build_trainer
from onmt.utils.logging import init_logger, logger

from onmt_lmm.errors import InputError, Interrupted, on_stop_signals
from onmt_lmm.hosts.opennmt.checkpoint import storage
from onmt_lmm.hosts.opennmt.checkpoint.record import Record
from onmt_lmm.hosts.opennmt.checkpoint.transfer import transfer
from onmt_lmm.hosts.opennmt.data import corpora, vocabularies
from onmt_lmm.hosts.opennmt.model.initial_values import initialise
from onmt_lmm.hosts.opennmt.train.cuda_graphs import CudaGraphs, obstacle
from onmt_lmm.hosts.opennmt.train.optimiser import build_optimiser
from onmt_lmm.hosts.opennmt.train.saver import Saver
from onmt_lmm.hosts.opennmt.train.trainer import Trainer
from onmt_lmm.hosts.opennmt.train.validation import CHRF, ChrfScorer, ValidationTranslator
from onmt_lmm.log import note
from onmt_lmm.text import dictionary
from onmt_lmm.text.beginnings import common_beginnings
from onmt_lmm.text.paradigms import Paradigms
from onmt_lmm.training import ranks
from onmt_lmm.training.clock import Clock
from onmt_lmm.training.induction import paradigms_for_run
from onmt_lmm.training.resumption import RankState
from onmt_lmm.training.rnn_dropout import run_layer_by_layer


def supervise(start_ranks: Callable[[], None]) -> None:
    """Passes Ctrl-C and SIGTERM on to the ranks and lets them save. An error ends them all."""
    received: list[int] = []

    def forward(number: int) -> None:
        received.append(number)
        for rank in multiprocessing.active_children():
            if rank.pid:
                os.kill(rank.pid, number)

    try:
        with on_stop_signals(forward):
            start_ranks()
    finally:
        for rank in multiprocessing.active_children():
            rank.kill()
    if received:
        raise Interrupted(received[0], "Go on with -train_from and the last checkpoint.")


def train(opt: Namespace, device_id: int) -> None:
    """One rank's run, in the place of `onmt.train_single.main`."""
    began = time.monotonic()
    if not ranks.gpu_count():  # The ranks are on the CPU.
        opt.gpu_ranks, device_id = [], -1
    device = torch.device(device_id if device_id >= 0 else "cpu")
    opt.tensorboard = opt.tensorboard and not ranks.own()
    train_single.configure_process(opt, device_id)
    init_logger(opt.log_file)
    record: Record = opt.onmt_lmm
    plan: corpora.Plan = opt.onmt_lmm_plan

    stored = storage.read(opt.train_from) if opt.train_from else None
    vocabs = vocabularies.for_run(opt, stored and stored["vocab"])
    paradigms = _learn_words(opt)
    model = _model(opt, vocabs, stored, device_id)
    resumed = stored["optim"] if stored and opt.reset_optim != "all" else {}
    optim = build_optimiser(opt, model, stored)
    if ranks.own():  # Its noise is to be its own.
        torch.manual_seed(torch.initial_seed() + ranks.own())

    options = corpora.stream_options(opt, ranks.count())
    state = RankState(plan.corpora, options, record.progress.pairs, device)
    saver = Saver(opt, model, vocabs, optim, state)
    built = build_trainer(opt, device_id, model, vocabs, optim, saver)
    graphs = _graphs(opt, built) if device.type == "cuda" else None
    clock = Clock(record.progress, record.training.train_minutes, began)
    trainer = Trainer(built, opt, state, graphs, clock)
    trainer.moving_average = saver.restore(resumed)
    del stored, resumed
    if not record.model.by_word:
        trainer.valid_loss.criterion.label_smoothing = 0.0  # It is no part of perplexity.
    if record.training.best_checkpoint == "chrf":
        trainer.valid_scorers[CHRF] = {"scorer": ChrfScorer(opt), "value": 0.0}
    if plan.valid and trainer.valid_scorers:
        trainer.scoring_preparator = ValidationTranslator(plan.valid, vocabs, opt)

    stream = corpora.training_batches(opt, vocabs, paradigms, options, state.positions)
    if graphs:
        stream.shapes = partial(stream.plan_shapes, stepwise=record.model.on_gru)
    valid = plan.valid and corpora.validation_batches(plan.valid, opt, vocabs)
    logger.info(f"Starting training on {device}")
    with ExitStack() as stack:
        if writer := trainer.report_manager.tensorboard_writer:
            stack.callback(writer.close)
        batches = stack.enter_context(stream.loaded(opt.num_workers > 0, opt.prefetch_factor))
        if graphs:
            stack.enter_context(graphs.running())
        trainer.train(
            batches,
            0 if opt.single_pass else opt.train_steps,
            save_checkpoint_steps=opt.save_checkpoint_steps,
            valid_iter=valid,
            valid_steps=opt.valid_steps,
        )


def _graphs(opt: Namespace, trainer: Any) -> CudaGraphs | None:
    if not opt.onmt_lmm.training.cuda_graphs:
        return None
    if reason := obstacle(trainer.model, opt):
        note(f"training without CUDA graphs: {reason}.")
        return None
    return CudaGraphs(trainer.model, trainer.train_loss, trainer.optim, opt)


def _learn_words(opt: Namespace) -> Paradigms | None:
    """Gives a new run's record its lexicon and its paradigms, which list no rare word. Any run
    adds its own pairs to the dictionary.

    Returns the paradigms that training uses, which list those too.
    """
    record, sample = opt.onmt_lmm, cache(lambda: corpora.text_sample(opt))
    if record.model.lmm_trie_size and not record.beginnings:
        record.beginnings = common_beginnings(sample().counts)
        note(f"the lexicon has {len(record.beginnings) - 1:,} common beginnings of words.")
    if record.model.lmm_dictionary:
        learnt = dictionary.learn(sample().pairs, record.dictionary)
        record.dictionary = ranks.gathered(learnt)[0]
        note(f"the dictionary has translations of {len(learnt):,} source words.")
    if not record.model.lmm_paradigms:
        return None
    note(f"finding the stems and affixes of {len(sample().counts):,} words.")
    induced = paradigms_for_run(sample(), record.model.lmm_features, record.paradigms)
    if record.paradigms is None:
        found = record.paradigms = induced.common
        note(
            f"induced {len(found.stem_types):,} common stems, and {len(found.endings) - 1:,} "
            f"endings in {len(found.patterns) - 2:,} patterns of features."
        )
    return induced.every


def _model(opt: Namespace, vocabs: dict, stored: dict | None, device_id: int) -> torch.nn.Module:
    record, fresh = opt.onmt_lmm, stored is None or opt.update_vocab
    # `build_optimiser` does the freezing, since it has to know what the checkpoint froze too.
    model_opt = Namespace(**{**vars(opt), "freeze_encoder": False, "freeze_decoder": False})
    model = model_builder.build_model(model_opt, opt, vocabs, None if fresh else stored, device_id)
    model.to(next(model.parameters()).device)  # The host's loader leaves our tables behind.
    if fresh:
        initialise(model, opt, record)
    if stored is not None and fresh:
        transfer(model, vocabs, stored)
    if record.training.encoder_from and stored:
        note("-encoder_from is set aside: -train_from has the whole model.")
    elif record.training.encoder_from:
        _start_encoder(model, vocabs, record.training.encoder_from)
    ranks.share_weights(model)
    if device_id >= 0 and any(opt.dropout):
        run_layer_by_layer(model)
    model.count_parameters(log=logger.info)
    for side in ("src", "tgt"):
        logger.info(f" * {side} vocab size = {len(vocabs[side])}")
    return model


def _start_encoder(model: torch.nn.Module, vocabs: dict, path: str) -> None:
    stored = storage.read(path)
    try:
        known = transfer(model, vocabs, stored, "encoder.")
    except InputError as error:
        raise InputError(f"-encoder_from {path} has another encoder: {error}.") from error
    note(f"the encoder is that of {path}, which has {known:.0%} of our tokens.")
