"""Settling and checking the options of one of our runs, before the host starts any process."""

from __future__ import annotations

import atexit
import math
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
import yaml
from onmt.constants import CorpusName
from onmt.decoders import str2dec
from onmt.encoders import str2enc
from onmt.utils.logging import logger
from onmt.utils.parse import ArgumentParser

from onmt_lmm.errors import InputError
from onmt_lmm.host import checkpoint, settings, tokenisation
from onmt_lmm.host.corpora import survey, usable_pairs
from onmt_lmm.host.option_table import TRAINING, enforce, training_defaults
from onmt_lmm.host.settings import Kind

# The host takes any value for these, and fails later or never.
_RANGES = {
    "batch_size valid_batch_size batch_size_multiple bucket_size accum_count valid_steps "
    "report_every average_every world_size src_vocab_size tgt_vocab_size heads enc_layers "
    "enc_hid_size src_word_vec_size tgt_word_vec_size": (1, math.inf),
    "train_steps save_checkpoint_steps num_workers learning_rate max_grad_norm": (0, math.inf),
    "dropout attention_dropout label_smoothing average_decay adam_beta1 adam_beta2": (0, 1),
}


@contextmanager
def hosts_checks() -> Iterator[None]:
    try:
        yield
    except (AssertionError, OSError, SyntaxError, ValueError, yaml.YAMLError) as error:
        raise InputError(" ".join(str(error).split()) or "the options contradict.") from error


def prepare(opt: Namespace) -> None:
    """For `onmt_train`. It marks the run as ours."""
    settings.resolve(opt, checkpoint.read(opt.train_from)["opt"] if opt.train_from else None)
    with hosts_checks():
        ArgumentParser._validate_data(opt)
        ArgumentParser._get_all_transform(opt)
        enforce(TRAINING, opt, training_defaults(), Kind.of(opt))
        ArgumentParser._validate_transforms_opts(opt)
        ArgumentParser._validate_vocab_opts(opt)
        ArgumentParser._validate_source_features_opts(opt)
        ArgumentParser.update_model_opts(opt)
        ArgumentParser.validate_model_opts(opt)
        folder = Path(opt.save_model).parent
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    _check_values(opt)
    _check_needs(opt)
    _explain_units(opt)
    if opt.world_size > 1:  # a rank's refusal would come back as a traceback
        survey(opt, spelt=False)
    opt.onmt_lmm = {"format": checkpoint.FORMAT, "tokenisation": tokenisation.capture(opt)}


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
    if opt.decoder_type not in str2dec and not Kind.of(opt).own_decoder:
        raise InputError(f"-decoder_type {opt.decoder_type}: there is no such decoder.")
    parts = {"brnn": 2, "transformer": opt.heads}.get(opt.encoder_type, 1)
    if opt.enc_hid_size % parts:
        raise InputError(f"-hidden_size must be a multiple of {parts} for this encoder.")


def _check_needs(opt: Namespace) -> None:
    for name in ("plateau_decay", "best_checkpoint", "early_stopping"):
        if getattr(opt, name) and CorpusName.VALID not in opt.data:
            raise InputError(f"-{name} needs a corpus named valid in -data.")
    if (opt.linear_decay or opt.best_checkpoint) and (opt.single_pass or opt.train_steps <= 0):
        raise InputError("-linear_decay and -best_checkpoint need -train_steps, not -single_pass.")
    if opt.share_embeddings and not opt.share_vocab:
        raise InputError("-share_embeddings needs -share_vocab.")
    gpus = torch.cuda.device_count()
    if len(opt.gpu_ranks) > gpus and not (opt.gpu_backend == "gloo" and not gpus):
        raise InputError(
            f"-gpu_ranks names {len(opt.gpu_ranks)} devices, and this machine has {gpus}. With "
            "none, -gpu_backend gloo runs the ranks on the CPU."
        )
    source = Kind.of(opt).source
    if source.composed and source.tokenised and not opt._all_transform & {*tokenisation.TOKENISERS}:
        raise InputError(
            f"-src_units {source.units} -src_compose {source.compose} needs a subword transform: "
            f"one of {', '.join(tokenisation.TOKENISERS)}."
        )


def _explain_units(opt: Namespace) -> None:
    kind = Kind.of(opt)
    if kind.spelt:
        logger.info(
            "onmt-lmm: the target is split into words and punctuation, and spelled in characters. "
            "This takes the place of any target subword model."
        )
    if not kind.source.tokenised:
        logger.info(
            "onmt-lmm: the source is split into words and punctuation, and those into "
            f"{kind.source.units}s. This takes the place of any source subword model."
        )


def clean_corpora(opt: Namespace) -> None:
    """For `onmt_build_vocab`: it is to count the text that training will read."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for number, corpus in enumerate(opt.data.values()):
        copies = {f"path_{side}": str(folder / f"{number}.{side}") for side in ("src", "tgt")}
        with ExitStack() as stack:
            files = [stack.enter_context(open(p, "w", encoding="utf-8")) for p in copies.values()]
            for pair in usable_pairs(corpus["path_src"], corpus["path_tgt"]):
                for file, line in zip(files, pair):
                    print(line, file=file)
        corpus.update(copies)
