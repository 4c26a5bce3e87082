"""`onmt_train` for a run that uses one of our options: the host's parts, put together with ours."""

from __future__ import annotations

from argparse import Namespace

import torch
from onmt import model_builder, train_single
from onmt.constants import CorpusName
from onmt.inputters.inputter import dict_to_vocabs
from onmt.models.model_saver import load_checkpoint
from onmt.trainer import build_trainer
from onmt.utils.logging import init_logger, logger
from onmt.utils.optimizers import Optimizer
from onmt.utils.parse import ArgumentParser

from onmt_lmm.errors import InputError
from onmt_lmm.host import checkpoint, flags, models, settings, tokenisation, vocabularies
from onmt_lmm.host.corpora import Corpus, induce, survey
from onmt_lmm.host.loader import OnDevice, TrainingBatches, validation_batches
from onmt_lmm.host.option_table import TRAINING, enforce, training_defaults
from onmt_lmm.host.saver import BestSaver, Saver
from onmt_lmm.host.schedule import Progress, rate_factor
from onmt_lmm.host.settings import Kind
from onmt_lmm.host.trainer import Trainer
from onmt_lmm.host.validation import CHRF, ChrfScorer, ValidationTranslator
from onmt_lmm.host.word_loss import WordLoss


def prepare(opt: Namespace) -> None:
    """Settle the options and mark the run as ours, before the host starts any process."""
    stored = checkpoint.stored_options(opt.train_from) if opt.train_from else None
    if stored is not None:
        checkpoint.record(stored)
    settings.resolve(opt, stored)
    try:
        ArgumentParser._validate_data(opt)
        ArgumentParser._get_all_transform(opt)
        enforce(TRAINING, opt, training_defaults(), Kind.of(opt))
        ArgumentParser._validate_transforms_opts(opt)
        ArgumentParser._validate_vocab_opts(opt)
        ArgumentParser._validate_source_features_opts(opt)
    except (AssertionError, OSError, ValueError) as error:
        raise InputError(str(error)) from error
    for name in ("plateau_decay", "best_checkpoint"):
        if getattr(opt, name) and CorpusName.VALID not in opt.data:
            raise InputError(f"-{name} needs a corpus named valid in -data.")
    if opt.plateau_decay and opt.world_size > 1:
        raise InputError("-plateau_decay needs -world_size 1: only one rank validates.")
    if (opt.linear_decay or opt.best_checkpoint) and (opt.single_pass or opt.train_steps <= 0):
        raise InputError("-linear_decay and -best_checkpoint need -train_steps, not -single_pass.")
    if opt.share_embeddings and not opt.share_vocab:
        raise InputError("-share_embeddings needs -share_vocab.")
    if Kind.of(opt).spelt:
        logger.info(
            "onmt-lmm: the target is split into words and punctuation, and spelled in characters. "
            "This takes the place of any target subword model."
        )
    source = Kind.of(opt).source
    if not source.tokenised:
        logger.info(
            f"onmt-lmm: the source is split into words and punctuation, and those into "
            f"{source.units}s. This takes the place of any source subword model."
        )
    elif source.composed and not opt._all_transform.intersection(tokenisation.TOKENISERS):
        raise InputError(
            f"-src_units {source.units} -src_compose {source.compose} needs a subword transform: "
            f"one of {', '.join(tokenisation.TOKENISERS)}."
        )
    opt.onmt_lmm = {"format": checkpoint.FORMAT, "tokenisation": tokenisation.capture(opt)}


def train(opt: Namespace, device_id: int) -> None:
    """In the place of `onmt.train_single.main`."""
    train_single.configure_process(opt, device_id)
    init_logger(opt.log_file)
    spelt = Kind.of(opt).spelt
    by_name = survey(opt, spelt)
    valid = by_name.pop(CorpusName.VALID, None)
    corpora = [corpus for corpus in by_name.values() if corpus.weight]

    stored = load_checkpoint(opt.train_from)
    if stored is None or opt.update_vocab:
        vocabs = vocabularies.build(opt, corpora)
    else:
        vocabs = dict_to_vocabs(stored["vocab"])
    if getattr(opt, "lmm_paradigms", False):
        opt.onmt_lmm["paradigms"] = (
            stored["opt"].onmt_lmm["paradigms"] if stored else induce(corpora, opt.lmm_features)
        )
    progress = _progress(opt, stored)
    model_opt = train_single._get_model_opts(opt, stored)
    vars(model_opt).update(flags.given(opt, flags.TRAINING), onmt_lmm=opt.onmt_lmm)
    model = _model(model_opt, opt, vocabs, stored, device_id)
    optim = Optimizer.from_opt(model, opt, checkpoint=stored)
    optim._learning_rate_decay_fn = rate_factor(
        optim._learning_rate_decay_fn, progress, opt.linear_decay, opt.train_steps
    )
    del stored

    to_save = (opt.save_model, model, model_opt, vocabs, optim)
    saver = Saver(progress, *to_save, opt.keep_checkpoint)
    best = BestSaver(opt.best_checkpoint, progress, *to_save) if opt.best_checkpoint else None
    built = build_trainer(opt, device_id, model, vocabs, optim, saver)
    trainer = Trainer(built, progress, opt.plateau_decay, best)
    _measure_our_way(trainer, opt, vocabs, valid)

    device = torch.device(device_id if device_id >= 0 else "cpu")
    rank = opt.gpu_ranks[device_id] if device_id >= 0 else 0
    batches = TrainingBatches(corpora, opt, vocabs, optim.training_step, rank, opt.world_size)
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
    kind = Kind.of(opt)
    if kind.by_word:  # the host's way of freezing needs its own embedding table
        model_opt = Namespace(**{**vars(model_opt), "freeze_decoder": False})
    model = model_builder.build_model(model_opt, opt, vocabs, stored, device_id)
    if stored is None:
        models.initialise(model, opt)
    if kind.by_word and opt.freeze_decoder:
        model.decoder.requires_grad_(False)
        model.decoder.network.characters.requires_grad_()
    model.count_parameters(log=logger.info)
    for side in ("src", "tgt"):
        logger.info(f" * {side} vocab size = {len(vocabs[side])}")
    return model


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
        trainer.scoring_preparator = ValidationTranslator(valid, trainer.model, vocabs, opt)
