"""The corpora of `-data`, and their batches."""

from __future__ import annotations

import contextlib
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import yaml
from onmt.constants import CorpusName
from onmt.utils.logging import init_logger
from torch.utils.data import get_worker_info

from onmt_lmm.config import ModelConfig
from onmt_lmm.data.batches import Batch, BatchSize, Collator
from onmt_lmm.data.corpus import Corpus, survey
from onmt_lmm.data.stream import BatchStream, Position, StreamOptions
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.data.codec import collator
from onmt_lmm.hosts.opennmt.data.encoding import CorpusEncoder
from onmt_lmm.hosts.opennmt.data.pipeline import Pipeline
from onmt_lmm.hosts.opennmt.data.tokenisation import CARRIED
from onmt_lmm.log import note, progress
from onmt_lmm.text.files import is_stream, unpacked
from onmt_lmm.text.paradigms import Paradigms, TextSample

PATHS = ("path_src", "path_tgt")
# `onmt_tokenize` samples its subwords outside training too.
_NO_SAMPLING = {"src_subword_alpha": 0, "src_subword_nbest": 1}
_NO_SAMPLING |= {"tgt_subword_alpha": 0, "tgt_subword_nbest": 1}


class Plan(NamedTuple):
    """What is found out once before a run, as `opt.onmt_lmm_plan`. No checkpoint holds it."""

    corpora: Sequence[Corpus]  # to train on
    valid: Corpus | None
    stock_options: Namespace | None  # if batches are to count the tokens that a stock run would
    kept_tokeniser: bool  # of `-train_from`, so that the config's vocabulary files do not fit it


def entries(opt: Namespace) -> dict[str, dict]:
    """Those of `-data`, before the host parses it. What is malformed is left for the host."""
    with contextlib.suppress(yaml.YAMLError, AttributeError):
        found = yaml.safe_load(opt.data)
        return {name: dict(entry.items()) for name, entry in found.items()}
    return {}


def keep_streams(opt: Namespace) -> None:
    """Copies a corpus that is a pipe to a file, since it is read more than once."""
    corpora = entries(opt)
    for entry in corpora.values():
        for key in PATHS:
            if entry.get(key) and is_stream(str(entry[key])):
                entry[key] = unpacked(entry[key])
                opt.data = yaml.safe_dump(corpora, sort_keys=False)


def survey_all(opt: Namespace, spelled: bool) -> tuple[list[Corpus], Corpus | None]:
    """The training corpora, and the validation corpus."""
    found = {}
    for name, entry in opt.data.items():
        source, target = (entry.get(key) for key in PATHS)
        if source == target and opt.data_task != "seq2seq":
            raise InputError(f"the corpus {name} needs both path_src and path_tgt.")
        weight, on_blank = int(entry["weight"]), opt.skip_empty_level
        found[name] = survey(name, source, target, weight, spelled=spelled, on_blank=on_blank)
    valid = found.pop(CorpusName.VALID, None)
    if not (corpora := [corpus for corpus in found.values() if corpus.weight]):
        raise InputError("-data names no corpus to train on.")
    return corpora, valid


def carried_pipeline(name: str, opt: Namespace, config: ModelConfig) -> Pipeline:
    """A corpus's transforms without filters or noise."""
    names = [each for each in opt.data[name]["transforms"] if each in CARRIED]
    return Pipeline(names, Namespace(**{**vars(opt), **_NO_SAMPLING}), config, name)


def _encoder(name: str, opt: Namespace, vocabs: dict) -> CorpusEncoder:
    stock = opt.onmt_lmm_plan.stock_options
    return CorpusEncoder(name, opt, vocabs, stock and carried_pipeline(name, stock, ModelConfig()))


def text_sample(opt: Namespace) -> TextSample:
    corpora = opt.onmt_lmm_plan.corpora
    pairs = chain.from_iterable(corpus.pairs() for corpus in corpora)
    size = sum(corpus.size for corpus in corpora)
    shown = progress(pairs, "Counting words", "pairs", size)
    return TextSample.of(shown, size, opt.onmt_lmm.model.split)


def stream_options(opt: Namespace, ranks: int) -> StreamOptions:
    if (size := sum(corpus.size for corpus in opt.onmt_lmm_plan.corpora)) < opt.bucket_size:
        note(f"a bucket holds the corpus's {size:,} pairs in place of {opt.bucket_size:,}.")
    return StreamOptions(
        batch_size=BatchSize(opt.batch_size, opt.batch_type == "tokens", opt.batch_size_multiple),
        bucket_size=opt.bucket_size,
        first_bucket_size=opt.bucket_size_init if opt.bucket_size_init > 0 else opt.bucket_size,
        bucket_growth=opt.bucket_size_increment,
        single_pass=opt.single_pass,
        seed=opt.seed,
        shards=ranks * max(1, opt.num_workers),
    )


def _stream_parts(
    opt: Namespace, vocabs: dict, paradigms: Paradigms | None
) -> tuple[list[CorpusEncoder], Collator]:
    if get_worker_info():
        init_logger()
    encoders = [_encoder(corpus.name, opt, vocabs) for corpus in opt.onmt_lmm_plan.corpora]
    return encoders, collator(replace(opt.onmt_lmm, paradigms=paradigms), vocabs)


def training_batches(
    opt: Namespace,
    vocabs: dict,
    paradigms: Paradigms | None,
    options: StreamOptions,
    positions: Sequence[Position],
) -> BatchStream:
    parts = partial(_stream_parts, opt, vocabs, paradigms)
    return BatchStream(opt.onmt_lmm_plan.corpora, options, positions, parts)


def validation_batches(corpus: Corpus, opt: Namespace, vocabs: dict) -> list[Batch]:
    calm = Namespace(**{**vars(opt), **_NO_SAMPLING})
    if not (pairs := _encoder(corpus.name, calm, vocabs).encode([*corpus.pairs()])):
        raise InputError("the transforms drop every validation pair. Check the filters.")
    size = BatchSize(opt.valid_batch_size, opt.batch_type == "tokens", opt.batch_size_multiple)
    return [*map(collator(opt.onmt_lmm, vocabs), size.split(pairs))]
