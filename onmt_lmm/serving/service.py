"""The work behind each request. Its own thread reads its text, and the batcher translates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Callable, TypeVar

from onmt_lmm.api import Model, Rated
from onmt_lmm.documents.translator import SegmentTranslator, translations
from onmt_lmm.serving.batcher import Batcher
from onmt_lmm.serving.languages import Direction

_GLOSSARIES = 16  # the sets of terms that are kept ready
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class _Translating:
    model: Model
    rate: bool

    def __call__(self, sentences: list[str]) -> list[Rated]:
        return translations(self.model, sentences, self.rate)


class Service:
    def __init__(self, terms: Any = None) -> None:
        """`terms` are those that the models already have, to which a request may add."""
        self._batcher, self._terms = Batcher(), [terms] if terms else []
        self._with_terms = lru_cache(_GLOSSARIES)(self._model_with_terms)

    def alone(self, work: Callable[[], _Result]) -> _Result:
        """A model is used by one thread only, so other work with it takes a turn too."""
        return self._batcher.map(lambda _: [work()], [None])[0]

    def _model_with_terms(self, model: Model, terms: tuple[tuple[str, str], ...]) -> Model:
        return self.alone(lambda: model.with_options(terms=[*self._terms, dict(terms)]))

    def model(self, direction: Direction, terms: Mapping[str, str]) -> Model:
        return self._with_terms(direction.model, (*terms.items(),)) if terms else direction.model

    def translator(self, direction: Direction, terms: Mapping[str, str]) -> SegmentTranslator:
        model = self.model(direction, terms)

        def translate(sentences: list[str], rate: bool) -> list[Rated]:
            return self._batcher.map(_Translating(model, rate), sentences)

        return SegmentTranslator(model.sentences, translate, direction.target)

    def alternatives(self, model: Model, texts: list[str], count: int) -> list[list[str]]:
        def work(some: list[str]) -> list[list[str]]:
            found = model.translate(some, n_best=min(count + 1, model.beam_size), quiet=True)
            return [[*dict.fromkeys(each.text for each in best if each.text)][1:] for best in found]

        return self._batcher.map(work, texts)
