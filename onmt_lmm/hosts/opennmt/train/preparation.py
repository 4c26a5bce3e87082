"""Settling and checking the options of one of our runs, before the host starts any process."""

from __future__ import annotations

import math
import tempfile
from argparse import Namespace
from functools import reduce
from itertools import chain
from pathlib import Path

from onmt.constants import CorpusName
from onmt.encoders import str2enc
from onmt.utils.parse import ArgumentParser

from onmt_lmm.config import ModelConfig
from onmt_lmm.data.lengths import LengthLimit
from onmt_lmm.data.tags import Tagger, Tags
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint import storage
from onmt_lmm.hosts.opennmt.checkpoint.comparison import described
from onmt_lmm.hosts.opennmt.checkpoint.record import Record, record_of
from onmt_lmm.hosts.opennmt.data import corpora, lmvr_transform, tokenisation
from onmt_lmm.hosts.opennmt.data.tokenisation import TOKENISERS
from onmt_lmm.hosts.opennmt.options import flags, rules
from onmt_lmm.hosts.opennmt.options.resolution import family_of, resolve
from onmt_lmm.inference.sentences import TextStyle
from onmt_lmm.log import note
from onmt_lmm.text.files import is_stream, scratch_path
from onmt_lmm.training.ranks import gpu_count

# The host takes any value for these, and fails later or never.
_RANGES = {
    "batch_size valid_batch_size batch_size_multiple bucket_size accum_count valid_steps "
    "report_every average_every world_size src_vocab_size tgt_vocab_size heads enc_layers "
    "enc_hid_size src_word_vec_size tgt_word_vec_size": (1, math.inf),
    "train_steps save_checkpoint_steps num_workers learning_rate max_grad_norm": (0, math.inf),
    "dropout attention_dropout label_smoothing average_decay adam_beta1 adam_beta2": (0, 1),
}
_EMBEDDINGS = ("src_embeddings", "tgt_embeddings", "both_embeddings")


def prepare_if_ours(opt: Namespace) -> bool:
    """Whether the run uses a decoder, flag, transform or checkpoint of ours."""
    if "onmt_lmm_plan" not in opt:
        tokenisation.unpack_files(opt, "train_from")
        asked = family_of(opt.decoder_type) or flags.ours(opt, flags.TRAINING)
        lmvr = lmvr_transform.is_used(opt, corpora.entries(opt))
        if asked or lmvr or opt.optim == "muon" or storage.is_ours(opt.train_from):
            _prepare(opt)
        else:
            _require_vocabulary(opt)
    return "onmt_lmm_plan" in opt


def _require_vocabulary(opt: Namespace) -> None:
    """In the place of the host's parser, which asks for one even where none is read."""
    if opt.src_vocab is None:
        raise InputError("-src_vocab is required.")


def _prepare(opt: Namespace) -> None:
    stored = _checkpoint_options(opt)
    record = resolve(opt, stored)
    corpora.keep_streams(opt)
    piped = [name for name in ("src_vocab", "tgt_vocab") if is_stream(getattr(opt, name) or "")]
    tokenisation.unpack_files(opt, *tokenisation.FILES, *_EMBEDDINGS, *piped)
    with rules.hosts_checks():
        ArgumentParser.validate_train_opts(opt)
        ArgumentParser._validate_data(opt)
        kept = stored is not None and _keep_transforms(opt, stored)
        ArgumentParser._get_all_transform(opt)
        stock = _stock_options(opt, record.model)
        rules.enforce(rules.TRAINING, opt, flags.training_defaults(), record.model)
        ArgumentParser._validate_transforms_opts(opt)
        if stored is None or (opt.update_vocab and not kept):
            _require_vocabulary(opt)
            ArgumentParser._validate_vocab_opts(opt)
        ArgumentParser._validate_source_features_opts(opt)
        ArgumentParser.update_model_opts(opt)
        ArgumentParser.validate_model_opts(opt)
        folder = Path(opt.save_model).parent
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    _check_values(opt)
    _check_needs(opt, record)
    _check_devices(opt)
    _explain_units(record.model)
    training, valid = corpora.survey_all(opt, record.model.spelled)
    record.tokenisation, record.tags = tokenisation.capture(opt), tokenisation.training_tags(opt)
    record.lengths = reduce(LengthLimit.widened, (corpus.lengths for corpus in training))
    pairs = chain.from_iterable(corpus.pairs() for corpus in training)
    record.style = TextStyle.learn(pairs, sum(corpus.size for corpus in training))
    if stored is not None and (before := record_of(stored)):
        record.paradigms, record.lengths = before.paradigms, record.lengths.widened(before.lengths)
        record.beginnings, record.dictionary = before.beginnings, before.dictionary
        record.tags = [*dict.fromkeys([*record.tags, *filter(any, before.tags)])]
        if opt.reset_optim != "all":
            record.progress = before.progress
        if opt.reset_optim == "keep_states":
            record.progress.rate_scale = 1.0
    record.progress.validate_on(valid.checksum if valid else None)
    opt.onmt_lmm, opt.onmt_lmm_plan = record, corpora.Plan(training, valid, stock, kept)


def _checkpoint_options(opt: Namespace) -> Namespace | None:
    if not opt.train_from:
        return None
    stored = storage.read(opt.train_from)
    if not stored.get("optim") and opt.reset_optim != "all":
        note(f"{opt.train_from} holds no optimiser, so the schedules start again.")
        opt.reset_optim = "all"
    return stored["opt"]


def _keep_transforms(opt: Namespace, stored: Namespace) -> bool:
    """Gives a config that names no tokeniser the checkpoint's transforms. True if one tokenises."""
    named = {name for corpus in opt.data.values() for name in corpus["transforms"]}
    # A checkpoint that was converted from another toolkit has no corpora, and so no transforms.
    if not (named.isdisjoint(TOKENISERS) and isinstance(getattr(stored, "data", None), dict)):
        return False
    before = described(stored)
    trained = before.tokenisation["transforms"]
    if not (missing := [name for name in trained if name not in named]):
        return False
    if not record_of(stored) and (names := [f"-{name}" for name in before.tokenisation["files"]]):
        # The new checkpoint would carry a copy of whichever files the old one names.
        raise InputError(
            f"{opt.train_from} holds only the paths of its subword models. Give its tokeniser in "
            f"the config: -transforms {' '.join(trained)}, with {' and '.join(names)}."
        )
    note(f"keeping the checkpoint's own transforms: {', '.join(missing)}.")
    options = tokenisation.options_of(before.tokenisation, Path(scratch_path("")))
    of_corpus = {name: options.pop(name) for name in tokenisation.CORPUS_OPTIONS if name in options}
    vars(opt).update(options)
    tokenisation.unparse_arguments(opt)
    for name, corpus in opt.data.items():
        own = corpus["transforms"]
        if {*missing} & {*tokenisation.TAGGERS}:
            given = {tag: corpus[tag] for tag in Tags._fields if tag in corpus}
            try:
                corpus.update(Tagger(before.tags, given).complete()._asdict())
            except InputError as error:
                raise InputError(f"in the corpus {name}: {error}") from error
        corpus.update({**of_corpus, **corpus})
        corpus["transforms"] = [*dict.fromkeys([*(t for t in trained if t in missing + own), *own])]
    return not {*missing}.isdisjoint(TOKENISERS)


def _stock_options(opt: Namespace, config: ModelConfig) -> Namespace | None:
    """The options with both subword models, if batches have to count a stock run's tokens."""
    if opt.batch_type != "tokens" or not (config.spelled or config.source.custom):
        return None
    stock = Namespace(**vars(opt))
    try:
        ArgumentParser._validate_transforms_opts(stock)
        for name in opt.data:
            corpora.carried_pipeline(name, stock, ModelConfig())
    except (OSError, RuntimeError, TypeError, ValueError):
        note("-batch_type tokens counts words, since the config's subword models cannot be loaded.")
        return None
    return stock


def _check_values(opt: Namespace) -> None:
    for names, (least, under) in _RANGES.items():
        for name in names.split():
            given = getattr(opt, name)
            for value in given if isinstance(given, list) else [given]:
                if not least <= value < under:
                    limits = f"at least {least}" + f" and under {under}" * (under < math.inf)
                    raise InputError(f"-{name} must be {limits}, not {value}.")
    if opt.encoder_type not in str2enc:
        raise InputError(f"-encoder_type {opt.encoder_type}: there is no such encoder.")
    parts = {"brnn": 2, "transformer": opt.heads}.get(opt.encoder_type, 1)
    if opt.enc_hid_size % parts:
        raise InputError(f"-hidden_size must be a multiple of {parts} for this encoder.")


def _check_needs(opt: Namespace, record: Record) -> None:
    values = {**vars(opt), **vars(record.training)}
    for name in ("plateau_decay", "best_checkpoint", "early_stopping"):
        if values[name] and CorpusName.VALID not in opt.data:
            raise InputError(f"-{name} needs a corpus named valid in -data.")
    endless = opt.single_pass or opt.train_steps <= 0
    if endless and (values["linear_decay"] or values["best_checkpoint"]):
        raise InputError("-linear_decay and -best_checkpoint need -train_steps, not -single_pass.")
    if opt.share_embeddings and not (opt.share_vocab or opt.train_from):
        raise InputError("-share_embeddings needs -share_vocab.")
    source = record.model.source
    if source.composed and source.tokenised and not opt._all_transform & {*TOKENISERS}:
        raise InputError(
            f"-src_units {source.units} -src_compose {source.compose} needs a subword transform: "
            f"one of {', '.join(TOKENISERS)}."
        )


def _check_devices(opt: Namespace) -> None:
    gpus = gpu_count()
    if len(opt.gpu_ranks) > gpus and not (opt.gpu_backend == "gloo" and not gpus):
        raise InputError(
            f"-gpu_ranks names {len(opt.gpu_ranks)} devices, and torch can use {gpus} here. A "
            "driver may be too old for it. With none, -gpu_backend gloo runs the ranks on the CPU."
        )
    if not (gpus and opt.gpu_ranks):
        if opt.optim == "fusedadam":
            raise InputError("-optim fusedadam needs a GPU in -gpu_ranks.")
        if opt.model_dtype == "fp16":
            note("set aside: -model_dtype fp16 (a CPU trains in fp32).")
            opt.model_dtype = "fp32"


def _explain_units(config: ModelConfig) -> None:
    if config.spelled:
        note(
            "the target is split into words and punctuation, and spelled in characters. "
            "This takes the place of any target subword model."
        )
    if not config.source.tokenised:
        note(
            "the source is split into words and punctuation, and those into "
            f"{config.source.units}s. This takes the place of any source subword model."
        )
