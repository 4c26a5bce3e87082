"""Using a trained model from Python."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from typing import NamedTuple

import torch

from onmt_lmm import register
from onmt_lmm.errors import InputError
from onmt_lmm.host.inspection import Form, Inspector, LatentWord, Spelled
from onmt_lmm.host.option_table import translation_defaults
from onmt_lmm.host.translator import TextTranslator
from onmt_lmm.text.files import PathLike

__all__ = ["Form", "LatentWord", "Model", "Score", "Spelled", "load"]

register()


class Score(NamedTuple):
    log_prob: float  # natural, of the whole sentence and its end
    unknown: int  # units that the model knows only as <unk>, and so scores too cheaply


class Model:
    """A checkpoint, as `load` returns it. All text is raw."""

    def __init__(self, translator: TextTranslator) -> None:
        self._translator = translator

    def translate(
        self,
        sentences: Sequence[str],
        *,
        beam_size: int = 5,
        features: Sequence[float] | None = None,
    ) -> list[str]:
        """`features` are given to every word: one value for all of them, or one for each."""
        translator = self._translator
        if features is not None:
            translator = translator.with_options(lmm_fix_features=[[*map(float, features)]])
        if beam_size != translator.opt.beam_size:
            translator = translator.with_options(beam_size=beam_size)
        return [best[0].text for best in translator.translate(_checked(sentences))]

    def score(self, sources: Sequence[str], targets: Sequence[str]) -> list[Score]:
        scores = []
        for number, scored in enumerate(self._translator.score(_pairs(sources, targets)), 1):
            if scored is None:
                raise InputError(f"source {number} is blank, so its target has no score.")
            scores.append(Score(scored.log_prob, scored.unknown))
        return scores

    def features(self, sources: Sequence[str], targets: Sequence[str]) -> list[list[LatentWord]]:
        """An LMM's latents for each word of each target. A blank side has none."""
        return Inspector(self._translator).words(_pairs(sources, targets))

    def spell(self, words: Sequence[LatentWord]) -> list[Spelled]:
        """The likeliest word for each lemma, features and context, which you may have replaced."""
        return Inspector(self._translator).spell(words)

    def inflect(self, word: LatentWord) -> list[Form]:
        """The forms that binary feature patterns spell from this word's lemma and context."""
        return Inspector(self._translator).inflect(word)


def _pairs(sources: Sequence[str], targets: Sequence[str]) -> list[tuple[str, str]]:
    if len(_checked(sources)) != len(_checked(targets)):
        raise InputError(f"there are {len(sources)} sources and {len(targets)} targets.")
    return list(zip(sources, targets))


def _checked(sentences: Sequence[str]) -> Sequence[str]:
    if isinstance(sentences, str):
        raise TypeError("give a list of sentences, not one string")
    return sentences


def load(path: PathLike, device: str = "cpu") -> Model:
    """Load one of our checkpoints, or a stock one whose subword models still lie where they did.

    It runs no code from the file.
    """
    gpus = {f"cuda:{index}": index for index in range(torch.cuda.device_count())}
    gpu = {"cpu": -1, **gpus}.get("cuda:0" if device == "cuda" else device)
    if gpu is None:
        raise InputError(f"there is no device {device}: choose from {', '.join(['cpu', *gpus])}.")
    opt = Namespace(**{**vars(translation_defaults()), "models": [str(path)], "gpu": gpu})
    return Model(TextTranslator.load(opt))
