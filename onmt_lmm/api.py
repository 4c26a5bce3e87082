"""Using a trained model from Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.hosts.opennmt.translate import loading
from onmt_lmm.hosts.opennmt.translate.translators import LineTranslator
from onmt_lmm.inference.inspection import Form, Inspector, LatentWord, Spelled
from onmt_lmm.text.files import PathLike
from onmt_lmm.training.ranks import gpu_count

__all__ = ["Form", "LatentWord", "Model", "Score", "Spelled", "load"]


class Score(NamedTuple):
    log_prob: float  # natural, of the whole sentence and its end
    unknown: int  # units that the model knows only as <unk>, and so scores too cheaply


class Model:
    """A checkpoint, as `load` returns it. All text is raw."""

    def __init__(self, translator: LineTranslator) -> None:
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
        return [best[0].text for best in translator.text.translate(_checked(sentences))]

    def score(self, sources: Sequence[str], targets: Sequence[str]) -> list[Score]:
        scores = []
        for number, scored in enumerate(self._translator.text.score(_pairs(sources, targets)), 1):
            if scored is None:
                raise InputError(f"source {number} is blank, so its target has no score.")
            scores.append(Score(scored.log_prob, scored.unknown))
        return scores

    def features(self, sources: Sequence[str], targets: Sequence[str]) -> list[list[LatentWord]]:
        """An LMM's latents for each word of each target. A blank side has none."""
        return Inspector(self._translator.text).words(_pairs(sources, targets))

    def spell(self, words: Sequence[LatentWord]) -> list[Spelled]:
        """The likeliest word for each lemma, features and context, which you may have replaced."""
        return Inspector(self._translator.text).spell(words)

    def inflect(self, word: LatentWord) -> list[Form]:
        """The forms that binary feature patterns spell from this word's lemma and context."""
        return Inspector(self._translator.text).inflect(word)


def _pairs(sources: Sequence[str], targets: Sequence[str]) -> list[tuple[str, str]]:
    if len(_checked(sources)) != len(_checked(targets)):
        raise InputError(f"there are {len(sources)} sources and {len(targets)} targets.")
    return list(zip(sources, targets))


def _checked(sentences: Sequence[str]) -> Sequence[str]:
    if isinstance(sentences, str):
        raise TypeError("give a list of sentences, not one string")
    return sentences


def load(
    path: PathLike,
    device: str = "cpu",
    *,
    src_prefix: str | None = None,
    tgt_prefix: str | None = None,
) -> Model:
    """Load one of our checkpoints, or a stock one whose subword models still lie where they did.

    It runs no code from the file. The prefixes are the language tags of every sentence.
    """
    gpus = {f"cuda:{index}": index for index in range(gpu_count())}
    gpu = {"cpu": -1, **gpus}.get("cuda:0" if device == "cuda" else device)
    if gpu is None:
        raise InputError(f"there is no device {device}: choose from {', '.join(['cpu', *gpus])}.")
    named = {"src_prefix": src_prefix, "tgt_prefix": tgt_prefix}
    tags = {name: tag for name, tag in named.items() if tag is not None}
    opt = flags.changed(flags.translation_defaults(), models=[str(path)], gpu=gpu, **tags)
    return Model(loading.load(opt))
