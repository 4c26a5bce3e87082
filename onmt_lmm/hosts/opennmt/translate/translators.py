"""Translators as the host's engine and server hold them, but for raw text."""

from __future__ import annotations

import math
import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any, Callable

import torch
from onmt.translate import GNMTGlobalScorer
from onmt.translate.penalties import PenaltyBuilder
from torch import Tensor, nn

from onmt_lmm import config
from onmt_lmm.config import SearchConfig, TextConfig
from onmt_lmm.data.batches import Batch, BatchSize
from onmt_lmm.data.capture import is_capturable
from onmt_lmm.data.tags import Tagger, Tags
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint.record import Record
from onmt_lmm.hosts.opennmt.data import codec
from onmt_lmm.hosts.opennmt.options import flags, rules
from onmt_lmm.inference.casing import Truecaser
from onmt_lmm.inference.forms import Forms
from onmt_lmm.inference.glossary import Glossary
from onmt_lmm.inference.lexicon import Lexicon
from onmt_lmm.inference.searches import Limits, Search, blocking
from onmt_lmm.inference.sentences import Splitter, has_words
from onmt_lmm.inference.source_words import SourceWords
from onmt_lmm.inference.term_files import Languages
from onmt_lmm.inference.translator import TextTranslator
from onmt_lmm.inference.word_search import EncoderDecoder, WordSearch
from onmt_lmm.log import warn
from onmt_lmm.model.word_decoder import Encoded
from onmt_lmm.search.goals import Beam
from onmt_lmm.search.sampling import Sampling
from onmt_lmm.text.capitals import Capitals
from onmt_lmm.text.files import clean
from onmt_lmm.text.languages import identifier, language_of
from onmt_lmm.text.paradigms import Paradigms

_MOST_PADDED = 32_768  # tokens in a batch of sentences, so that very long ones fit in memory
# On a CPU, larger batches no longer fit in the caches.
_CPU_SENTENCES, _CPU_TOKENS = 256, 8192
_GPU_SHARE = 0.5  # of its free memory


class TextVocabs(dict):
    """Tells the server's way of making batches to hand over the text as it is."""


class LineTranslator:
    """A subclass says how a batch is searched. `text` translates and scores."""

    _use_cuda = False  # The server is to move nothing.
    lexicon: Lexicon | None = None

    def __init__(
        self, model: nn.Module, vocabs: dict, opt: Namespace, model_opt: Namespace
    ) -> None:
        """`opt` are the options of `onmt_translate`, and `model_opt` those of the training."""
        self.model, self.vocabs, self.opt, self.model_opt = (
            model,
            TextVocabs(vocabs),
            opt,
            model_opt,
        )
        record: Record = model_opt.onmt_lmm
        given = flags.given(opt, flags.translation_defaults())
        _check(opt, record.model.family)
        self.codec = codec.restore(record, opt, vocabs)
        search = self.build_search()
        self.text = TextTranslator(
            model=model,
            codec=self.codec,
            collate=codec.collator(record, vocabs),
            search=search,
            tagger=_tagger(record, given),
            limits=_limits(record, opt, given),
            batch_size=self.build_batch_size(search, given),
            n_best=opt.n_best,
        )
        self._read_text_as(config.build(TextConfig, record.model.family, vars(opt)), record)

    def _read_text_as(self, own: TextConfig, record: Record) -> None:
        style, opt = record.style, self.opt
        if opt.n_src_feats or record.tokenisation["options"].get("n_src_feats"):
            if own.terms or own.split_sentences:
                raise InputError("-terms and -split_sentences cannot be used with source features.")
            self.text.has_words = lambda text: has_words(re.sub(r"￨\S*", "", text))
            return
        words = SourceWords(self.vocabs["src"].ids_to_tokens, self.codec.source_costs)
        if not words.is_language:
            self.text.has_words = bool
        if not style.several_sentences if own.split_sentences is None else own.split_sentences:
            tags = (corpus.get("src_lang") for corpus in self.model_opt.data.values())
            named = {tag for tag in tags if isinstance(tag, str)}  # YAML reads `no` as false.
            self.text.split = Splitter(
                style.abbreviations, named, words.sample, words.opens_sentences
            )
        if own.lexicon:
            if not record.paradigms:
                raise InputError("-lexicon needs a model with -lmm_paradigms.")
            self.lexicon = Lexicon(own.lexicon, record.paradigms, words.known)
        if own.terms is not None:
            if opt.random_sampling_topk or opt.random_sampling_topp or not record.paradigms:
                raise InputError("-terms needs a model with -lmm_paradigms, and no sampling.")
            self.text.glossary = self._glossary(own, record.paradigms, words)
        if own.recase:
            turkic = {*"ıİğ"} <= {*"".join(self.codec.tokens)}
            dotted_i = turkic if style.dotted_i is None else style.dotted_i
            capitals = Capitals(dotted_i, style.capital_ij)
            names = self.text.glossary[0].names if self.text.glossary else {}
            self.text.truecaser = Truecaser(words.costs, capitals, names)

    def _glossary(
        self, own: TextConfig, paradigms: Paradigms, words: SourceWords
    ) -> tuple[Glossary, Forms]:
        @cache
        def languages() -> Languages:
            corpora = self.model_opt.data.values()
            named = ({language_of(each, side) for each in corpora} for side in ("src", "tgt"))
            sources, targets = ([t for t in tags if isinstance(t, str)] for tags in named)
            return Languages(sources or [identifier().classify(words.sample)[0]], targets)

        assert own.terms is not None
        if not (lexicon := self.lexicon):
            return Glossary.of(own.terms, languages), Forms(paradigms)
        lemmatise = partial(lexicon.source_lemmas, languages=languages().sources)
        return Glossary.of(own.terms, languages, lemmatise), Forms(paradigms, lexicon)

    @classmethod
    def from_opt(
        cls, model: nn.Module, vocabs: dict, opt: Namespace, model_opt: Namespace, **_: Any
    ) -> LineTranslator:
        return cls(model, vocabs, opt, model_opt)

    def search_config(self) -> SearchConfig:
        values = flags.ours(self.opt, flags.TRANSLATION)
        if "lmm_fix_features" in values:
            values["lmm_fix_features"] = [*chain(*values["lmm_fix_features"])]
        return config.build(SearchConfig, self.model_opt.onmt_lmm.model.family, values)

    def build_search(self) -> Search:
        raise NotImplementedError

    def build_batch_size(self, search: Search, given: dict[str, Any]) -> BatchSize:
        return BatchSize(self.opt.batch_size, self.opt.batch_type == "tokens", area=_MOST_PADDED)

    def with_options(self, **changes: Any) -> LineTranslator:
        opt = flags.changed(self.opt, **changes)
        rules.enforce(
            rules.TRANSLATION, opt, flags.translation_defaults(), self.model_opt.onmt_lmm.model
        )
        return self.from_opt(self.model, self.vocabs, opt, self.model_opt)

    def _translate(self, examples: Sequence[dict]) -> tuple[list[list[float]], list[list[str]]]:
        """The server calls this."""
        sources = [example["src"]["src"] for example in examples]
        starts = [(example["tgt"] or {}).get("tgt", "") for example in examples]
        found = [*self.text.translate(sources, starts if self.opt.tgt_file_prefix else None)]
        scores = [[each.score for each in best] for best in found]
        return scores, [[each.text for each in best] for best in found]


class WordBeamTranslator(LineTranslator):
    """The hierarchical beam: over words, and over the characters inside each."""

    def build_search(self) -> Search:
        opt, own = self.opt, self.search_config()
        members = getattr(self.model, "models", [self.model])
        if not all(is_capturable(each.decoder) for each in members):
            own = replace(own, cuda_graphs=False)
        models = [
            EncoderDecoder(partial(_encode, each), each.decoder.network, each.generator)
            for each in members
        ]
        return WordSearch(models, self.codec, self.build_beam(own), own, opt.avg_raw_probs)

    def build_batch_size(self, search: Search, given: dict[str, Any]) -> BatchSize:
        """A translation does not depend on its batch, so by default that suits the device."""
        assert isinstance(search, WordSearch)
        device, typed = search.models[0].device, super().build_batch_size(search, given)
        chosen = given.keys() & {"batch_size", "batch_type"}
        if device.type != "cuda":
            return typed if chosen else BatchSize(_CPU_SENTENCES, False, area=_CPU_TOKENS)
        area = int(_GPU_SHARE * torch.cuda.mem_get_info(device)[0] / search.bytes_a_position)
        return replace(typed, area=area) if chosen else BatchSize(area, True)

    def with_options(self, **changes: Any) -> LineTranslator:
        changed = super().with_options(**changes)
        ours, theirs = self.text.search, changed.text.search
        if isinstance(ours, WordSearch) and isinstance(theirs, WordSearch):
            theirs.share_runner(ours)
        return changed

    def build_beam(self, own: SearchConfig) -> Beam:
        opt, inventory, scorer = self.opt, self.codec.inventory, GNMTGlobalScorer.from_opt(self.opt)
        assert inventory
        top_k, top_p = opt.random_sampling_topk, opt.random_sampling_topp
        sampling = Sampling(top_k, top_p, opt.random_sampling_temp) if top_k or top_p else None
        n_gram = opt.block_ngram_repeat
        length, coverage = _penalties(opt.alpha, opt.beta, opt.length_penalty, opt.coverage_penalty)
        return Beam(
            size=opt.beam_size,
            char_size=own.char_beam_size,
            n_best=1 if sampling else opt.n_best,
            min_words=opt.min_length,
            length_penalty=length,
            margin=own.beam_margin or math.inf,
            extra_repeats=own.extra_repeats,
            blocking=blocking(n_gram, opt.ignore_when_blocking, inventory) if n_gram else None,
            coverage_penalty=coverage if scorer.has_cov_pen else None,
            keep_attention=opt.attn_debug,
            sampling=sampling,
        )


@cache  # Equal beams then compare equal, and share their graphs.
def _penalties(alpha: float, beta: float, length: str, coverage: str) -> tuple[Callable, Callable]:
    host = PenaltyBuilder(coverage, length)

    def of_coverage(paid: Tensor) -> Tensor:
        return host.coverage_penalty(paid.where(paid > 0, 1.0), beta)  # Padding is paid nothing.

    return partial(host.length_penalty, alpha=alpha), of_coverage


def _encode(model: nn.Module, batch: Batch) -> Encoded:
    memory, _, lengths = model.encoder(batch["src"], batch["srclen"])
    return Encoded(memory, lengths, batch.get("text"))


def _tagger(record: Record, given: dict[str, Any]) -> Tagger:
    tagger = Tagger(record.tags, {n: clean(given[n]) for n in Tags._fields if n in given})
    for name, tag in tagger.given.items():
        if tag and tag not in tagger.known(name):
            known = ", ".join(map(repr, filter(None, tagger.known(name)))) or "none"
            warn(f"-{name} {tag} is not among the tags of the training config: {known}.")
    return tagger


def _limits(record: Record, opt: Namespace, given: dict[str, Any]) -> Limits:
    """A ratio that is given takes the place of the limit that was learnt from the training text."""
    words, ratio = given.get("max_length", math.inf), given.get("max_length_ratio")
    if ratio is None:
        return Limits(record.lengths, words)
    return Limits(None, words, ratio) if ratio > 0 else Limits(None, opt.max_length)


def _check(opt: Namespace, family: str) -> None:
    least = {"beam_size": 1, "n_best": 1, "batch_size": 1, "max_length": 1, "min_length": 0}
    least |= {"block_ngram_repeat": 0, "random_sampling_temp": 0, "random_sampling_topp": 0}
    for name, value in least.items():
        if not value <= getattr(opt, name) < math.inf:
            raise InputError(f"-{name} must be at least {value}, not {getattr(opt, name)}.")
    if opt.n_best > opt.beam_size:
        raise InputError(f"-n_best {opt.n_best} needs a -beam_size at least as large.")
    samples = opt.random_sampling_topk or opt.random_sampling_topp
    if opt.random_sampling_temp != 1 and not samples:
        raise InputError("-random_sampling_temp needs -random_sampling_topk or _topp.")
    if samples and (opt.block_ngram_repeat or opt.coverage_penalty != "none"):
        raise InputError("-block_ngram_repeat and -coverage_penalty cannot be used in sampling.")
    for each in (SearchConfig, TextConfig):
        config.refuse_inapplicable(each, family, vars(opt))
