"""`onmt_train` for a run that uses one of our options: the host's parts, put together with ours."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence

import torch
from onmt import model_builder, train_single
from onmt.constants import CorpusName
from onmt.inputters.inputter import dict_to_vocabs
from onmt.trainer import build_trainer
from onmt.utils.logging import init_logger, logger
from onmt.utils.optimizers import Optimizer

from onmt_lmm.errors import InputError
from onmt_lmm.host import checkpoint, flags, models, ranks, settings, vocabularies
from onmt_lmm.host.corpora import Corpus, induce, survey
from onmt_lmm.host.loader import OnDevice, TrainingBatches, validation_batches
from onmt_lmm.host.saver import BestSaver, Saver
from onmt_lmm.host.schedule import Progress, rate_factor
from onmt_lmm.host.settings import Kind
from onmt_lmm.host.trainer import Trainer
from onmt_lmm.host.transfer import transfer
from onmt_lmm.host.validation import CHRF, ChrfScorer, ValidationTranslator
from onmt_lmm.host.word_loss import WordLoss


def train(opt: Namespace, device_id: int) -> None:
    """In the place of `onmt.train_single.main`."""
    if not torch.cuda.is_available():  # a rank on the CPU
        opt.gpu_ranks, device_id = [], -1
    opt.tensorboard = opt.tensorboard and not ranks.own()
    train_single.configure_process(opt, device_id)
    init_logger(opt.log_file)
    by_name = survey(opt, Kind.of(opt).spelt)
    valid = by_name.pop(CorpusName.VALID, None)
    corpora = [corpus for corpus in by_name.values() if corpus.weight]

    stored = checkpoint.read(opt.train_from) if opt.train_from else None
    if stored and not stored.get("optim") and opt.reset_optim != "all":
        logger.info(f"onmt-lmm: {opt.train_from} holds no optimiser, so the schedules start again.")
        opt.reset_optim = "all"
    vocabs = _vocabularies(opt, corpora, stored)
    progress = _progress(opt, stored)
    model_opt = train_single._get_model_opts(opt, stored)
    vars(model_opt).update(flags.given(opt, flags.TRAINING), onmt_lmm=opt.onmt_lmm)
    model = _model(model_opt, opt, vocabs, stored, device_id)
    optim = Optimizer.from_opt(model, opt, checkpoint=stored)
    optim._learning_rate_decay_fn = rate_factor(
        optim._learning_rate_decay_fn, progress, opt.linear_decay, opt.train_steps
    )
    del stored
    if ranks.own():  # its noise is to be its own
        torch.manual_seed(torch.initial_seed() + ranks.own())

    to_save = (opt.save_model, model, model_opt, vocabs, optim)
    saver = Saver(progress, *to_save, opt.keep_checkpoint)
    best = BestSaver(opt.best_checkpoint, progress, *to_save) if opt.best_checkpoint else None
    built = build_trainer(opt, device_id, model, vocabs, optim, saver)
    trainer = Trainer(built, progress, opt.plateau_decay, best)
    _measure_our_way(trainer, opt, vocabs, valid)

    device = torch.device(device_id if device_id >= 0 else "cpu")
    batches = TrainingBatches(corpora, opt, vocabs, progress.pairs, ranks.own(), ranks.count())
    logger.info(f"Starting training on {device}")
    trainer.train(
        OnDevice(batches.loaded(), device),
        0 if opt.single_pass else opt.train_steps,
        save_checkpoint_steps=opt.save_checkpoint_steps,
        valid_iter=valid and OnDevice(validation_batches(valid, opt, vocabs), device),
        valid_steps=opt.valid_steps,
    )
    if writer := trainer.report_manager.tensorboard_writer:
        writer.close()


def _vocabularies(opt: Namespace, corpora: Sequence[Corpus], stored: dict | None) -> dict:
    """It also settles the paradigms, which say what the features' patterns mean."""
    if stored is None or opt.update_vocab:
        vocabs = vocabularies.build(opt, corpora, stored["vocab"]["tgt"] if stored else ())
    else:
        vocabs = dict_to_vocabs(stored["vocab"])
        characters = set().union(*(corpus.characters for corpus in corpora))
        if Kind.of(opt).spelt and (new := characters - {" ", *stored["vocab"]["tgt"]}):
            logger.warning(
                f"onmt-lmm: the checkpoint lacks {len(new)} of the target's characters, such as "
                f"{min(new)}. -update_vocab adds them."
            )
    if getattr(opt, "lmm_paradigms", False):
        found = stored["opt"].onmt_lmm["paradigms"] if stored else induce(corpora, opt.lmm_features)
        opt.onmt_lmm["paradigms"] = ranks.gathered(found)[0]
    return vocabs


def _progress(opt: Namespace, stored: dict | None) -> Progress:
    """`-reset_optim all` starts the schedules again, and `keep_states` the learning rate."""
    record = stored and opt.reset_optim != "all" and checkpoint.record(stored["opt"])
    progress = Progress.restored(record["progress"]) if record else Progress()
    if opt.reset_optim == "keep_states":
        progress.rate_scale = 1.0
    return progress


def _model(
    model_opt: Namespace, opt: Namespace, vocabs: dict, stored: dict | None, device_id: int
) -> torch.nn.Module:
    kind, fresh = Kind.of(opt), stored is None or opt.update_vocab
    if kind.by_word:  # the host's way of freezing needs its own embedding table
        model_opt = Namespace(**{**vars(model_opt), "freeze_decoder": False})
    model = model_builder.build_model(model_opt, opt, vocabs, None if fresh else stored, device_id)
    if fresh:
        models.initialise(model, model_opt)
    if stored is not None and fresh:
        transfer(model, vocabs, stored)
    if getattr(opt, "encoder_from", None) and stored:
        logger.info("onmt-lmm: -encoder_from is set aside: -train_from has the whole model.")
    elif getattr(opt, "encoder_from", None):
        _start_encoder(model, vocabs, opt.encoder_from)
    ranks.share_weights(model)
    if kind.by_word and opt.freeze_decoder:
        model.decoder.requires_grad_(False)
        model.decoder.network.characters.requires_grad_()
    model.count_parameters(log=logger.info)
    for side in ("src", "tgt"):
        logger.info(f" * {side} vocab size = {len(vocabs[side])}")
    return model


def _start_encoder(model: torch.nn.Module, vocabs: dict, path: str) -> None:
    stored = checkpoint.read(path)
    try:
        known = transfer(model, vocabs, stored, "encoder.")
    except InputError as error:
        raise InputError(f"-encoder_from {path} has another encoder: {error}.") from error
    logger.info(f"onmt-lmm: the encoder is that of {path}, which has {known:.0%} of our tokens.")


def _measure_our_way(trainer: Trainer, opt: Namespace, vocabs: dict, valid: Corpus | None) -> None:
    """Give the trainer its losses and its way of translating the validation corpus."""
    if Kind.of(opt).by_word:
        trainer.train_loss, trainer.valid_loss = (
            WordLoss(trainer.model, settings.objective(opt), lambda: trainer.optim.training_step)
            for _ in range(2)
        )
    else:
        trainer.valid_loss.criterion.label_smoothing = 0.0  # it is no part of perplexity
    if opt.best_checkpoint == "chrf":
        trainer.valid_scorers[CHRF] = {"scorer": ChrfScorer(opt), "value": 0.0}
    if valid and trainer.valid_scorers:
        trainer.scoring_preparator = ValidationTranslator(valid, vocabs, opt)
