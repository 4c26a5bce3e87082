"""Using a trained model from Python."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.data.tokenisation import FILES, tags_of
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.hosts.opennmt.translate import loading
from onmt_lmm.hosts.opennmt.translate.description import Info, describe
from onmt_lmm.hosts.opennmt.translate.translators import LineTranslator
from onmt_lmm.inference.confidence import Rated, RatedWord, rate
from onmt_lmm.inference.inflection import Inflection, WordForm
from onmt_lmm.inference.inspection import Features, Form, Inspector, LatentWord, Spelled
from onmt_lmm.inference.lexicon import Tables
from onmt_lmm.text.files import PathLike, clean, writing
from onmt_lmm.text.languages import language_of
from onmt_lmm.text.paradigms import Paradigms, frame_and_ending
from onmt_lmm.text.rare import is_digest
from onmt_lmm.text.words import with_initial_of
from onmt_lmm.training.ranks import gpu_count

__all__ = [
    "Analysis",
    "Form",
    "Info",
    "LatentWord",
    "Model",
    "Rated",
    "RatedWord",
    "Score",
    "Spelled",
    "Translation",
    "WordForm",
    "load",
]

# The options for files, devices and the log, which mean nothing to `translate`.
_OF_THE_COMMAND = {
    *("config", "save_config", "models", "src", "tgt", "output", "gpu", "precision", "seed"),
    *(
        "verbose",
        "with_score",
        "attn_debug",
        "report_time",
        "profile",
        "log_file",
        "lmm_fix_features",
    ),
}
_Sentences = TypeVar("_Sentences", bound=Iterable[str])


class Translation(NamedTuple):
    text: str
    score: float  # as `onmt_translate -with_score` gives it


class Analysis(NamedTuple):
    stem: str
    ending: str
    features: Features
    frame: str = ""  # what stands before and inside the stem, such as `wali` or `_a_a`


class Score(NamedTuple):
    log_prob: float  # natural, of the whole sentence and its end
    unknown: int  # units that the model knows only as <unk>, and so scores too cheaply


class Model:
    """A checkpoint, as `load` returns it. All text is raw."""

    def __init__(self, translator: LineTranslator) -> None:
        self._translator = translator

    def with_options(self, features: Sequence[float] | None = None, **options: Any) -> Model:
        """The same weights, with some of `translate`'s options for every call."""
        known = {*vars(flags.translation_defaults()), *flags.TRANSLATION} - _OF_THE_COMMAND
        if unknown := options.keys() - known:
            raise TypeError(f"translate() has no option {min(unknown)}")
        if features is not None:
            options["lmm_fix_features"] = [[*map(float, features)]]
        return Model(self._translator.with_options(**options)) if options else self

    def translate(
        self,
        sentences: Iterable[str],
        *,
        beam_size: int | None = None,
        n_best: int | None = None,
        features: Sequence[float] | None = None,
        terms: PathLike | Mapping[str, str] | None = None,
        quiet: bool = False,
        **options: Any,
    ) -> Any:
        """Each sentence's translation or, with `n_best`, a list of that many `Translation`s.

        A collection gives a list. An iterator gives an iterator, which reads `batch_size` sentences
        at a time. `features` are given to every word: one value for all of them, or one for each.
        `options` are any others of `onmt_translate`, such as `tgt_prefix`. Unless `quiet`, a
        translation that reaches a limit is logged.
        """
        named = {"beam_size": beam_size, "n_best": n_best, "features": features, "terms": terms}
        options |= {name: value for name, value in named.items() if value is not None}
        translator = self.with_options(**options)._translator

        def translated(some: Iterable[str], first: int = 1) -> Iterator[Any]:
            for best in translator.text.translate(some, quiet=quiet, first=first):
                yield [Translation(t.text, t.score) for t in best] if n_best else best[0].text

        def streamed(lines: Iterator[str], size: int) -> Iterator[Any]:
            for first in count(1, size):
                if not (some := [*islice(lines, size)]):
                    return
                yield from translated(some, first)

        if isinstance(_checked(sentences), Sized):
            return [*translated(sentences)]
        return streamed(iter(sentences), translator.opt.batch_size)

    def sentences(self, line: str) -> list[str]:
        """The parts of a line that the model translates alone."""
        return self._translator.text.split(clean(line))

    def rate(self, sentences: Sequence[str], starts: Sequence[str] | None = None) -> list[Rated]:
        """Each sentence's translation, with a confidence from 0 to 1 for it and for each word.

        `starts` are the words that each translation has to begin with.
        """
        pairs = _pairs(sentences, [""] * len(sentences) if starts is None else starts)
        return rate(self._translator.text, pairs)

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

    def spell_like(self, words: Sequence[LatentWord], others: Sequence[str]) -> list[str]:
        """Each word with its own stem, and the other's ending in the shape that suits that."""
        if len(words) != len(_checked(others)):
            raise InputError(f"there are {len(words)} words and {len(others)} to spell them like.")
        return self._inflection(None).spell_like(words, [*map(clean, others)])

    def inflect(self, word: LatentWord) -> list[Form]:
        """The forms that binary feature patterns spell from this word's lemma and context."""
        return Inspector(self._translator.text).inflect(word)

    def likely_forms(
        self, word: LatentWord, *, lexicon: Tables | None = None
    ) -> list[tuple[Form, str]]:
        """Those of `inflect` that are likely to be forms of the word, each with any tags."""
        return self._inflection(lexicon).in_context(word)

    def forms(
        self,
        word: str,
        tags: str | None = None,
        *,
        like: str | None = None,
        lexicon: Tables | None = None,
    ) -> list[WordForm]:
        """A word's likely forms, or only that with some tags or with another word's pattern."""
        return self._inflection(lexicon).forms(word, tags, like)

    def pattern_names(self, lexicon: Tables | None = None) -> dict[Features, list[str]]:
        """The tags that the lexicon's forms of each pattern have most often."""
        return self._inflection(lexicon).names()

    def _inflection(self, lexicon: Tables | None) -> Inflection:
        own = (self.with_options(lexicon=lexicon) if lexicon else self)._translator
        return Inflection(Inspector(own.text), self._paradigms, own.lexicon)

    def analyse(self, word: str) -> Analysis:
        """Any word's induced stem and affix, and the features that this affix has."""
        if not (word := clean(word)) or " " in word:
            raise InputError(f"{word!r} is not one word.")
        stem, affix = self._paradigms.analyse(word)
        frame, ending = frame_and_ending(affix)
        features = self._patterns[self._paradigms.classes[affix]]
        return Analysis(with_initial_of(word, stem), ending, features, frame)

    def endings(self) -> dict[Features, list[str]]:
        """The affixes of each pattern, commonest first. A frame stands before a space."""
        found: dict[Features, list[str]] = {}
        for affix, place in self._paradigms.classes.items():
            found.setdefault(self._patterns[place], []).append(affix)
        return found

    def paradigms(self) -> dict[tuple[str, ...], list[str | None]]:
        """Each set of endings, with the stems that have just those. A hidden stem is None."""
        order = {ending: place for place, ending in enumerate(self._paradigms.endings)}
        found: dict[tuple[str, ...], list[str | None]] = {}
        for stem, endings in self._paradigms.stems.items():
            key = (*sorted(endings, key=order.__getitem__),)
            found.setdefault(key, []).append(None if is_digest(stem) else stem)
        return found

    @cached_property
    def _patterns(self) -> list[Features]:
        return Inspector(self._translator.text).patterns()

    @property
    def _paradigms(self) -> Paradigms:
        if not (found := self._translator.model_opt.onmt_lmm.paradigms):
            raise InputError("only an LMM with -lmm_paradigms has induced stems and endings.")
        return found

    @property
    def info(self) -> Info:
        return describe(self._translator)

    @property
    def beam_size(self) -> int:
        return self._translator.opt.beam_size

    def directions(self) -> list[tuple[tuple[str | None, str | None], Model]]:
        """Each pair of languages that it was trained on, and the model with that pair's tags."""
        corpora: dict[tuple[str | None, str | None], dict[str, Any]] = {}
        given = flags.given(self._translator.opt, flags.translation_defaults())
        for corpus in self._translator.model_opt.data.values():
            tags = tags_of({"transforms": (), **corpus})._asdict()
            if all(given.get(name, tag) == tag for name, tag in tags.items()):
                pair = language_of(corpus, "src"), language_of(corpus, "tgt")
                corpora.setdefault(pair, {name: tag for name, tag in tags.items() if tag})
        known = {pair: tags for pair, tags in corpora.items() if all(pair)}
        found = [(pair, self.with_options(**tags)) for pair, tags in known.items()]
        return found or [((None, None), self)]

    def write_subword_models(self, folder: PathLike) -> dict[str, Path]:
        """Writes those that it carries, and gives each one's path under its option's name."""
        files = self._translator.model_opt.onmt_lmm.tokenisation["files"]
        paths = {name: Path(folder, name) for name in FILES if name in files}
        for name, path in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with writing(path, binary=True) as file:
                file.write(files[name])
        return paths


def _pairs(sources: Sequence[str], targets: Sequence[str]) -> list[tuple[str, str]]:
    if len(_checked(sources)) != len(_checked(targets)):
        raise InputError(f"there are {len(sources)} sources and {len(targets)} targets.")
    return list(zip(sources, targets))


def _checked(sentences: _Sentences) -> _Sentences:
    if isinstance(sentences, str):
        raise TypeError("give a list of sentences, not one string")
    return sentences


def load(
    path: PathLike,
    device: str = "cpu",
    *,
    precision: str = "fp32",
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
    if precision not in ("fp32", "fp16", "int8"):
        raise InputError(f"there is no precision {precision}: choose from fp32, fp16, int8.")
    opt = flags.changed(flags.translation_defaults(), models=[str(path)], gpu=gpu, **tags)
    return Model(loading.load(flags.changed(opt, precision=precision)))
