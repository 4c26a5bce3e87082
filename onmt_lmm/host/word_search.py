"""Searching and scoring a batch with the hierarchical beam, under `onmt_translate`'s options."""

from __future__ import annotations

import math
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from itertools import chain

import torch
from onmt.constants import DefaultTokens
from onmt.translate import GNMTGlobalScorer
from torch import Tensor

from onmt_lmm.errors import InputError
from onmt_lmm.host import flags
from onmt_lmm.host.batches import Batch
from onmt_lmm.host.models import WordNMTModel
from onmt_lmm.host.searches import Attention, LengthLimit, Translation, repeats
from onmt_lmm.host.tokenisation import Codec, Pair
from onmt_lmm.model.loss import sentence_log_probs
from onmt_lmm.model.state import State, select_rows
from onmt_lmm.model.word_decoder import Encoded
from onmt_lmm.search.ensemble import Ensemble, averaged_forcing
from onmt_lmm.search.retry import search_with_retry
from onmt_lmm.search.sampler import Sampling
from onmt_lmm.search.stepper import Stepper
from onmt_lmm.search.word_beam import Beam, Goal, Hypothesis
from onmt_lmm.text.inventory import Inventory, Spelling


def _fixed_features(model: WordNMTModel, opt: Namespace) -> Tensor:
    values, count = [*chain(*opt.lmm_fix_features)], model.decoder.network.shape.latents.features
    if len(values) not in (1, count):
        raise InputError(f"-lmm_fix_features takes 1 or {count} values, not {len(values)}.")
    return torch.tensor(values, device=model.generator.weight.device)


def _beam(opt: Namespace, inventory: Inventory) -> Beam:
    scorer = GNMTGlobalScorer.from_opt(opt)
    sampling = Sampling(
        opt.random_sampling_topk, opt.random_sampling_topp, opt.random_sampling_temp
    )
    samples = sampling.top_k or sampling.top_p

    def coverage_penalty(paid: Tensor) -> float:
        return scorer.cov_penalty(paid[None, paid > 0], opt.beta).item()  # padding is paid none

    return Beam(
        size=opt.beam_size,
        char_size=flags.value(opt, "char_beam_size"),
        n_best=1 if samples else opt.n_best,
        min_words=opt.min_length,
        reward=0 if samples else flags.value(opt, "char_reward"),
        length_penalty=partial(scorer.length_penalty, alpha=opt.alpha),
        margin=flags.value(opt, "beam_margin") or math.inf,
        barred=repeats(opt, inventory) if opt.block_ngram_repeat else None,
        coverage_penalty=coverage_penalty if scorer.has_cov_pen else None,
        keep_attention=opt.attn_debug,
        sampling=sampling if samples else None,
    )


class WordSearch:
    """It keeps what it has computed from the weights, so they must not change."""

    def __init__(self, models: Sequence[WordNMTModel], codec: Codec, opt: Namespace) -> None:
        assert codec.inventory
        self._models, self._codec, self._inventory, self._opt = models, codec, codec.inventory, opt
        self._features = _fixed_features(models[0], opt) if "lmm_fix_features" in opt else None
        self._limit = LengthLimit(opt.max_length, opt.max_length_ratio)
        self._beam = _beam(opt, codec.inventory)
        with torch.no_grad():
            self._steppers = [
                Stepper(m.decoder.network, m.generator, self._features) for m in models
            ]

    def _encoded(self, batch: Batch) -> list[Encoded]:
        return [model(batch["src"], None, batch["srclen"])[0] for model in self._models]

    def translate(self, batch: Batch, pairs: Sequence[Pair]) -> list[list[Translation]]:
        """A pair's target is the start of its translation."""
        opt = self._opt
        copies = opt.beam_size if self._beam.sampling else 1  # as in the host, each drawn alone
        encoded = self._encoded(batch)

        model = Ensemble(self._steppers, opt.avg_raw_probs)

        def start(numbers: Sequence[int]) -> State:
            rows = torch.tensor(numbers, device=model.device) // copies
            return tuple(s.start(select_rows(e, rows)) for s, e in zip(self._steppers, encoded))

        retry_reward = 0 if self._beam.sampling else flags.value(opt, "retry_reward")
        limits = self._limit.words(batch["srclen"]).tolist()
        goals = [Goal(n, p.target or ()) for n, p in zip(limits, pairs) for _ in range(copies)]
        with torch.inference_mode():
            found = search_with_retry(model, start, goals, self._beam, retry_reward)
        pooled = (chain(*found[start : start + copies]) for start in range(0, len(found), copies))
        ranked = (sorted(each, key=lambda done: -done.score)[: opt.n_best] for each in pooled)
        return [[*map(self._translation, best)] for best in ranked]

    def _translation(self, found: Hypothesis) -> Translation:
        ids, attention = [*chain(*found.words)], None
        if self._opt.attn_debug:
            words = [*map(str, self._inventory.read(ids)), DefaultTokens.EOS]
            attention = Attention(words, torch.stack(found.attention).tolist())
        return Translation(self._codec.decode(ids), found.score, attention)

    def log_probs(self, batch: Batch) -> Tensor:
        targets, raw = batch["targets"], self._opt.avg_raw_probs
        encoded = zip(self._models, self._encoded(batch))
        decoded = [model.teacher_force(each, targets, self._features) for model, each in encoded]
        return sentence_log_probs(averaged_forcing(decoded, raw), targets)

    def score(self, log_prob: float, words: Sequence[Spelling]) -> float:
        return self._beam.score(log_prob, sum(map(len, words)))
