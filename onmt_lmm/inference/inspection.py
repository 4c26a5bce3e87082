"""Reading an LMM's latents off a text, and spelling from latents that have been changed."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from onmt_lmm.data.batches import Batch, Pair
from onmt_lmm.data.layout import Grid
from onmt_lmm.errors import InputError
from onmt_lmm.inference.translator import TextTranslator
from onmt_lmm.inference.word_search import WordSearch
from onmt_lmm.model.characters.head import ByTerm
from onmt_lmm.model.hard_kuma import HardKuma
from onmt_lmm.model.loss import best_patterns, word_log_probs
from onmt_lmm.model.state import map_tensors, select_rows
from onmt_lmm.search.character_beam import CharacterBeam, Choices, Rules
from onmt_lmm.search.goals import Beam
from onmt_lmm.search.stepper import SpellerStepper
from onmt_lmm.text.inventory import PAD, START
from onmt_lmm.text.words import LONGEST_SPELLING, join_words

_WORDS_AT_ONCE, _BEAM = 512, 5
_MOST_PATTERNS = 1024  # all of them, with ten features

Features = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Setting:
    """What a word may copy from its source, and what the memory has of the words before it."""

    around: ByTerm | None = None  # the surroundings of its batch's words, on the CPU
    row: int = 0
    extra: tuple[str, ...] = ()


class LatentWord(NamedTuple):
    text: str
    lemma: np.ndarray  # (D,)
    features: np.ndarray  # (K,) those that this word is spelled with
    context: np.ndarray  # (H,) what attention found in the source
    predicted: np.ndarray  # (K,) the likeliest features, before the word is known
    prior: np.ndarray  # (P,) each pattern's log-probability, or (2, K) the HardKuma shapes a and b
    setting: Setting = Setting()


class Spelled(NamedTuple):
    text: str
    log_prob: float


class Form(NamedTuple):
    """A form, and the likeliest of the patterns that spell it."""

    text: str
    features: Features
    pattern_log_prob: float  # of those features, in this context
    log_prob: float  # of the form, given them
    patterns: int  # how many spell it


class Inspector:
    def __init__(self, translator: TextTranslator) -> None:
        search, inventory = translator.search, translator.codec.inventory
        if not (isinstance(search, WordSearch) and search.models[0].decoder.latents and inventory):
            raise InputError("only a model with -decoder_type lmm has features.")
        self._translator, self._model, self._inventory = translator, search.models[0], inventory
        self._patterns: Tensor | None = getattr(self._model.decoder.latents, "patterns", None)

    def patterns(self) -> list[Features]:
        """Each class's features. Those that are exactly 0 or 1 are integers."""
        rows = [] if self._patterns is None else self._patterns.tolist()
        return [(*(int(value) if value in (0, 1) else value for value in row),) for row in rows]

    def words(self, pairs: Sequence[tuple[str, str]]) -> list[list[LatentWord]]:
        sentences, lines = [], [*self._translator.tagged(pairs)]
        for line, rows in zip(lines, self._translator.each(lines, self._latents)):
            words = self._translator.codec.target_words(line) if rows else []
            sentences.append([LatentWord(w.text, *row) for w, row in zip(words, rows or ())])
        return sentences

    def _latents(self, batch: Batch, pairs: list[Pair]) -> list[list[tuple]]:
        decoded = self._model.teacher_force(batch)
        states = decoded.words
        sample, context = states.sample, states.context
        assert sample is not None
        own, prior = sample.features, sample.shapes
        if self._patterns is not None:
            own = self._patterns[best_patterns(decoded, batch["targets"])]
            prior = sample.pattern_log_probs
        assert prior is not None
        parts = (sample.lemma, own, context, sample.features, prior)
        sentences: list[list[tuple]] = [[] for _ in pairs]
        rows = zip(*(part.float().cpu().numpy() for part in parts))
        owners = batch["targets"].words.owner.tolist()
        around = map_tensors(states.surroundings, Tensor.cpu)
        for number, (sentence, row) in enumerate(zip(owners, rows)):
            sentences[sentence].append((*row, Setting(around, number, pairs[sentence].extra)))
        return sentences

    def spelling_log_probs(self, source: str, forms: Sequence[str]) -> list[float]:
        """Of each form given its features, where the source is one word for it to copy."""
        lines = self._translator.tagged([(source, form) for form in forms])
        return [each or 0.0 for each in self._translator.each(lines, self._spelled)]

    def _spelled(self, batch: Batch, pairs: list[Pair]) -> list[float]:
        decoded, targets = self._model.teacher_force(batch), batch["targets"]
        assert decoded.words.sample and decoded.words.sample.pattern_log_probs is not None
        priors = decoded.words.sample.pattern_log_probs
        words = word_log_probs(decoded, targets)
        words = words - priors.gather(1, best_patterns(decoded, targets)[:, None])[:, 0]
        sentences: list[list[float]] = [[] for _ in pairs]
        for owner, log_prob in zip(targets.words.owner.tolist(), words.tolist()):
            sentences[owner].append(log_prob)
        return [sum(own[:-1]) for own in sentences]  # The last is the sentence's end.

    @torch.no_grad()
    def spell(self, words: Sequence[LatentWord]) -> list[Spelled]:
        speller = SpellerStepper(self._model.decoder, self._model.generator)
        best_word, by_batch = (
            CharacterBeam(speller, Beam(size=1, char_size=_BEAM)),
            defaultdict(list),
        )
        for number, word in enumerate(words):
            by_batch[id(word.setting.around)].append(number)
        spelled: dict[int, Spelled] = {}
        for numbers in by_batch.values():
            for start in range(0, len(numbers), _WORDS_AT_ONCE):
                some = numbers[start : start + _WORDS_AT_ONCE]
                found = best_word(self._choices([words[n] for n in some]), LONGEST_SPELLING)
                for n, (score,), (ids,) in zip(some, found.scores.tolist(), found.words.tolist()):
                    inventory = self._inventory.extended(words[n].setting.extra)
                    read = inventory.read(symbol for symbol in ids[::-1] if symbol != PAD)
                    spelled[n] = Spelled(join_words(read), score)
        return [spelled[number] for number in range(len(words))]

    def _choices(self, words: Sequence[LatentWord]) -> Choices:
        """Each of these words of one batch as a sentence with one prefix."""
        device, given = self._model.device, ((w.lemma, w.features, w.context) for w in words)
        latents = (torch.tensor(np.stack(part), device=device).float() for part in zip(*given))
        around = select_rows(
            words[0].setting.around or {}, torch.tensor([w.setting.row for w in words])
        )
        if "source" in around:
            around["source"] = around["source"].one_by_one()
        state = (
            self._model.decoder.from_latents(*latents),
            map_tensors(around, lambda t: t.to(device)),
        )
        rows = torch.arange(len(words), device=device)
        rules = Rules(
            torch.full_like(rows, START)[:, None], torch.full_like(rows, LONGEST_SPELLING)
        )
        return Choices(
            state, Grid((len(rows), 1), rows), torch.zeros(len(rows), 1, device=device), rules
        )

    def inflect(self, word: LatentWord) -> list[Form]:
        if self._patterns is None:
            log_probs = HardKuma(*torch.tensor(word.prior)).log_prob(torch.tensor([[0.0], [1.0]]))
            patterns = _likeliest_patterns(log_probs.T.tolist())
        else:
            patterns = sorted(zip(word.prior.tolist(), self.patterns()), reverse=True)
        variants = [word._replace(features=np.array(pattern)) for _, pattern in patterns]
        forms: dict[str, Form] = {}
        for (prior, pattern), (text, log_prob) in zip(patterns, self.spell(variants)):
            form = forms.get(text, Form(text, pattern, prior, log_prob, 0))
            forms[text] = form._replace(patterns=form.patterns + 1)
        return list(forms.values())


def _likeliest_patterns(features: Iterable[list[float]]) -> list[tuple[float, Features]]:
    """Best first, from each independent feature's log-probabilities of 0 and of 1."""
    patterns: list[tuple[float, Features]] = [(0.0, ())]
    for ends in features:
        longer = ((total + ends[bit], (*bits, bit)) for total, bits in patterns for bit in (0, 1))
        patterns = heapq.nlargest(_MOST_PATTERNS, longer)
    return patterns
