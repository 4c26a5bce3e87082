"""Searching and scoring a batch with the hierarchical beam."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Callable, NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.config import SearchConfig
from onmt_lmm.data.batches import Batch
from onmt_lmm.errors import InputError
from onmt_lmm.inference.searches import Attention, Translation
from onmt_lmm.inference.terms import Searcher, Term, search_with_terms
from onmt_lmm.inference.translator import TextCodec
from onmt_lmm.inference.verbatim import Verbatim
from onmt_lmm.model.latents import LatentOptions
from onmt_lmm.model.loss import sentence_log_probs, word_log_probs
from onmt_lmm.model.word_decoder import Decoded, Encoded, WordDecoder
from onmt_lmm.search.ensemble import averaged_forcing
from onmt_lmm.search.goals import Beam, Goal, Hypothesis, no_penalty
from onmt_lmm.search.runner import Runner, bytes_a_position
from onmt_lmm.text.inventory import END_OF_SENTENCE, SPECIALS, Spelling


class EncoderDecoder(NamedTuple):
    """The parts of a word-level model, whatever toolkit holds them."""

    encode: Callable[[Batch], Encoded]
    decoder: WordDecoder
    generator: nn.Module

    @property
    def device(self) -> torch.device:
        return self.decoder.characters.weight.device

    def teacher_force(self, batch: Batch, features: Tensor | None = None) -> Decoded:
        encoded, options = self.encode(batch), LatentOptions(False, features)
        return self.decoder.teacher_force(self.generator, encoded, batch["targets"], options)


class WordSearch:
    """It keeps what it has computed from the weights, so they must not change."""

    def __init__(
        self,
        models: Sequence[EncoderDecoder],
        codec: TextCodec,
        beam: Beam,
        config: SearchConfig,
        average_probs: bool = False,
    ) -> None:
        self.models, self._codec, self._config = models, codec, config
        self._average_probs, self._features = average_probs, self._fixed_features()
        self._beam, parts = beam, [(model.decoder, model.generator) for model in models]
        self.runner = Runner(parts, self._features, average_probs, config.cuda_graphs)

    def share_runner(self, other: WordSearch) -> None:
        """Takes over the kernels and graphs of a search of the same models, if they fit."""
        needs = [
            (s._config.lmm_fix_features, s._config.cuda_graphs, s._average_probs)
            for s in (self, other)
        ]
        self.runner = other.runner if needs[0] == needs[1] else self.runner

    @property
    def bytes_a_position(self) -> int:
        each = sum(bytes_a_position(model.decoder.shape, self._beam) for model in self.models)
        return each * (self._beam.size if self._beam.sampling else 1)

    def _fixed_features(self) -> Tensor | None:
        values, latents = self._config.lmm_fix_features, self.models[0].decoder.shape.latents
        if values is None or latents is None:
            return None
        if len(values) not in (1, latents.features):
            raise InputError(
                f"-lmm_fix_features takes 1 or {latents.features} values, not {len(values)}."
            )
        return torch.tensor(values, device=self.models[0].device)

    def translate(
        self, batch: Batch, goals: Sequence[Goal], terms: Sequence[Sequence[Term]]
    ) -> list[list[Translation]]:
        beam, inventory = self._beam, self._codec.inventory
        assert inventory
        copies = beam.size if beam.sampling else 1  # Each sample is drawn alone.
        extras = batch.get("extra", [()] * len(goals))
        verbatim = [Verbatim.of(goal.source, inventory) for goal in goals]
        goals = [*map(self._goal, goals, verbatim, terms)]
        beam = replace(beam, keep_attention=any(goal.attention for goal in goals))
        with torch.inference_mode():
            run = partial(self.runner, [each.encode(batch) for each in self.models])

            def again(sentences: Sequence[int], own: Sequence[Goal]) -> list[list[Hypothesis]]:
                """With no length penalty, which would add words to thin out the cost of a term.

                And with no margin: a term's best form may be of a class that looks unlikely until
                the model's own word is ruled out.
                """
                wide = replace(beam, length_penalty=no_penalty, margin=math.inf)
                found = run(sentences, own, wide)
                return [[*map(self._penalised, each)] for each in found]

            numbers = [number for number in range(len(goals)) for _ in range(copies)]
            found = run(numbers, [goals[number] for number in numbers], beam)
            found = [[*chain(*found[at : at + copies])] for at in range(0, len(found), copies)]
            if any(terms):
                found = search_with_terms(
                    again, found, goals, terms, [*map(inventory.extended, extras)]
                )
            forcing = replace(beam, sampling=None, n_best=1)
            found = self._held_to(verbatim, found, goals, partial(run, beam=forcing))
        return [[self._translation(h, extra) for h in best] for best, extra in zip(found, extras)]

    def _goal(self, goal: Goal, verbatim: Verbatim | None, terms: Sequence[Term]) -> Goal:
        """Terms and spans are placed by attention."""
        attention = self._beam.keep_attention or bool(terms or (verbatim and verbatim.spans))
        return goal._replace(spares=self._beam.size if verbatim else 0, attention=attention)

    def _held_to(
        self,
        verbatim: Sequence[Verbatim | None],
        found: Sequence[list[Hypothesis]],
        goals: Sequence[Goal],
        search: Searcher,
    ) -> list[list[Hypothesis]]:
        """Each sentence's best translations, of those that have all that is verbatim.

        One of the best that falls short is mended, and competes with the spares that do not.
        """
        most = self._beam.size if self._beam.sampling else self._beam.n_best
        kept, faulty = [[*each] for each in found], []
        for number, own in enumerate(verbatim):
            for rank, hypothesis in enumerate(found[number] if own else ()):
                assert own
                words = own.mended(hypothesis, len(goals[number].start))
                if words != hypothesis.words:
                    kept[number] = [each for each in kept[number] if each is not hypothesis]
                    goal = Goal(len(words), words, attention=goals[number].attention)
                    faulty += [(number, goal, hypothesis.cut)] * (rank < most)
        if faulty:
            numbers, forced, cuts = zip(*faulty)
            for number, cut, best in zip(numbers, cuts, search(numbers, forced)):
                known = () if self._beam.sampling else {each.words for each in kept[number]}
                kept[number] += [h._replace(cut=cut) for h in best if h.words not in known]
        return [sorted(each, key=lambda done: -done.score)[:most] for each in kept]

    def _penalised(self, found: Hypothesis) -> Hypothesis:
        gain = self.score(found.log_prob, found.words) - found.log_prob
        return found._replace(score=found.score + gain)

    def _translation(self, found: Hypothesis, extra: Sequence[str]) -> Translation:
        ids, attention = [*chain(*found.words)], None
        if self._beam.keep_attention and self._codec.inventory:
            read = self._codec.inventory.extended(extra).read(ids)
            words = [*map(str, read), SPECIALS[END_OF_SENTENCE]]
            attention = Attention(words, torch.stack(found.attention).tolist())
        return Translation(self._codec.decode(ids, extra), found.score, attention, found.cut)

    def log_probs(self, batch: Batch) -> Tensor:
        return sentence_log_probs(self._forced(batch), batch["targets"])

    def unit_log_probs(self, batch: Batch) -> list[list[float]]:
        owners = batch["targets"].words.owner.cpu()
        words = word_log_probs(self._forced(batch), batch["targets"]).cpu()
        return [words[owners == sentence].tolist() for sentence in range(len(batch["srclen"]))]

    def _forced(self, batch: Batch) -> Decoded:
        decoded = [model.teacher_force(batch, self._features) for model in self.models]
        return averaged_forcing(decoded, self._average_probs)

    def score(self, log_prob: float, words: Sequence[Spelling]) -> float:
        return log_prob / self._beam.length_penalty(sum(map(len, words)) + 1)
