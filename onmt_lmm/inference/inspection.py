"""Reading an LMM's latents off a text, and spelling from latents that have been changed."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from onmt_lmm.data.batches import Batch, Pair
from onmt_lmm.errors import InputError
from onmt_lmm.inference.translator import TextTranslator
from onmt_lmm.inference.word_search import WordSearch
from onmt_lmm.model.characters.copying import Pointed, before_and_starts
from onmt_lmm.model.characters.head import Surroundings
from onmt_lmm.model.characters.memory import REMEMBERED, Recalled
from onmt_lmm.model.hard_kuma import HardKuma
from onmt_lmm.model.loss import best_patterns
from onmt_lmm.search.character_beam import BeamState
from onmt_lmm.search.stepper import SpellerStepper
from onmt_lmm.search.word_beam import Beam
from onmt_lmm.text.inventory import PAD
from onmt_lmm.text.words import join_words

_WORDS_AT_ONCE, _BEAM = 512, 5
_MOST_PATTERNS = 1024  # all of them, with ten features

Features = tuple[float, ...]


class Setting(NamedTuple):
    """What a word may copy from its source, and what the memory has of the words before it."""

    source: np.ndarray = np.array([PAD])  # (C,) its symbols
    weights: np.ndarray = np.zeros(1, np.float32)  # (C,)
    extra: tuple[str, ...] = ()
    earlier: np.ndarray = np.full((1, REMEMBERED), PAD)  # (D, R) those words' first symbols
    likeness: np.ndarray = np.zeros((2, REMEMBERED), np.float32)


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
        settings = _settings(states.surroundings, owners, pairs)
        for sentence, row, setting in zip(owners, rows, settings):
            sentences[sentence].append((*row, setting))
        return sentences

    def _surroundings(self, settings: Sequence[Setting]) -> Surroundings:
        def padded(arrays: Iterable[np.ndarray], value: int = 0) -> Tensor:
            return pad_sequence([*map(torch.tensor, arrays)], True, value).to(self._model.device)

        sources, weights, extras, earlier, likeness = zip(*settings)
        spelt, width = padded(sources, PAD), len(self._inventory) + max(map(len, extras))
        places = before_and_starts(spelt, self._model.decoder.head.symbols)
        return Surroundings(
            Pointed.of(spelt, padded(weights), width, *places),
            Recalled(padded(earlier, PAD).transpose(0, 1), padded(likeness)),
        )

    @torch.no_grad()
    def spell(self, words: Sequence[LatentWord]) -> list[Spelled]:
        decoder, spelled = self._model.decoder, []
        generator = self._model.generator
        for start in range(0, len(words), _WORDS_AT_ONCE):
            some = words[start : start + _WORDS_AT_ONCE]
            given = ((word.lemma, word.features, word.context) for word in some)
            latents = (
                torch.tensor(np.stack(part), dtype=torch.float32, device=self._model.device)
                for part in zip(*given)
            )
            vectors = decoder.from_latents(*latents)
            speller = SpellerStepper(decoder, generator)
            best_word = Beam(size=1, char_size=_BEAM).inside_words(speller)
            nothing = torch.zeros(len(vectors), 1, device=speller.device)
            rows = np.arange(len(vectors))
            state = vectors, self._surroundings([word.setting for word in some])
            found = best_word(BeamState(state, nothing, rows, [None] * len(rows), rows < 0))
            for word, (best,) in zip(some, found):
                read = self._inventory.extended(word.setting.extra).read(best.word)
                spelled.append(Spelled(join_words(read), best.score))
        return spelled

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


def _settings(around: Surroundings, owners: Sequence[int], pairs: Sequence[Pair]) -> list[Setting]:
    """Of each word, given its sentence."""
    settings = [Setting()] * len(owners)
    if around.pointed:
        sources = [np.array([*chain(*pair.text.spellings)]) for pair in pairs if pair.text]
        settings = [
            Setting(sources[owner], weights[: len(sources[owner])], pairs[owner].extra)
            for owner, weights in zip(owners, around.pointed.weights.cpu().numpy())
        ]
    if around.recalled:
        beginnings, likeness = (part.cpu().numpy() for part in around.recalled)
        settings = [
            each._replace(earlier=beginnings[:, row], likeness=likeness[row])
            for row, each in enumerate(settings)
        ]
    return settings


def _likeliest_patterns(features: Iterable[list[float]]) -> list[tuple[float, Features]]:
    """Best first, from each independent feature's log-probabilities of 0 and of 1."""
    patterns: list[tuple[float, Features]] = [(0.0, ())]
    for ends in features:
        longer = ((total + ends[bit], (*bits, bit)) for total, bits in patterns for bit in (0, 1))
        patterns = heapq.nlargest(_MOST_PATTERNS, longer)
    return patterns
