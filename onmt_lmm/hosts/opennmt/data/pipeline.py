"""From lines to tokens and back, through the config's transforms."""

from __future__ import annotations

import random
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from onmt.constants import CorpusName
from onmt.inputters.text_utils import parse_features
from onmt.transforms import Transform, TransformPipe, get_transforms_cls, make_transforms

from onmt_lmm.config import ModelConfig
from onmt_lmm.data.tags import TaggedLine
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.data.lmvr_transform import models_of
from onmt_lmm.hosts.opennmt.data.tokenisation import SIDED, TAGGERS, TOKENISERS
from onmt_lmm.hosts.opennmt.data.word_by_word import remember_words
from onmt_lmm.text.units import SourceUnits

Example = dict[str, Any]  # the host's, with "src" and "tgt" as tokens and "cid_line_number"


def retokenised(tokens: list[str] | None) -> list[str]:
    """As in the host, a token that holds spaces is several."""
    if tokens and all(tokens) and " " not in "".join(tokens):
        return tokens
    return [*filter(None, " ".join(tokens or ()).split(" "))]


class _OneSide(Transform):
    """A tokeniser that leaves the source, the target or both as they are."""

    def __init__(self, tokeniser: Transform, source: bool, target: bool) -> None:
        self._tokeniser, self._target = tokeniser, target
        self._hidden = {**({} if source else {"src": ["x"]}), **({} if target else {"tgt": None})}

    def apply(self, example: Example, is_train: bool = False, **kwargs: Any) -> Example:
        if len(self._hidden) == 2:
            return example
        tokenised = self._tokeniser.apply({**example, **self._hidden}, is_train, **kwargs)
        for side in self._hidden:
            tokenised[side] = example[side]
        return tokenised

    def apply_reverse(self, translated: str) -> str:
        return self._tokeniser.apply_reverse(translated) if self._target else translated


class _Positions(Transform):
    """Makes each of the source's positions one token, so that a length filter counts those."""

    def __init__(self, units: SourceUnits, lmvr: bool) -> None:
        self._units, self._lmvr = units, lmvr

    def apply(self, example: Example, *_: Any, **__: Any) -> Example:
        return {**example, "src": self._units.positions(retokenised(example["src"]), self._lmvr)}


class _Tagging(Transform):
    """The host's `prefix` or `suffix`, but with each line's own tags."""

    def __init__(self, end: str) -> None:
        self._end = end

    def apply(self, example: Example, *_: Any, **__: Any) -> Example:
        for side in ("src", "tgt"):
            if tag := getattr(example["tags"], f"{side}_{self._end}").split():
                text = example[side] or []
                example[side] = tag + text if self._end == "prefix" else text + tag
        return example


class Pipeline:
    """One corpus's transforms. A side that the model cuts up itself skips the tokeniser."""

    def __init__(
        self,
        names: Sequence[str],
        opt: Namespace,
        config: ModelConfig,
        corpus: str = CorpusName.INFER,
        vocabs: dict | None = None,
    ) -> None:
        self._corpus, self._opt = corpus, opt
        own = {**vars(opt), "seed": 0}  # With a seed, a transform would reset torch's numbers.
        if config.spelled:  # A tokeniser loads both sides' models, and the target's is not needed.
            own.update({f"tgt_{name}": own[f"src_{name}"] for name in SIDED})
        classes = get_transforms_cls([name for name in names if name not in TAGGERS])
        made = make_transforms(Namespace(**own), classes, vocabs)
        self._tokenisers = [made[name] for name in names if name in TOKENISERS]
        steps = [_Tagging(name) if name in TAGGERS else made[name] for name in names]
        if config.source.custom:
            after = (place for place, name in enumerate(names, 1) if name in TOKENISERS)
            lmvr = "lmvr" in names and "src" in models_of(opt)
            steps.insert(max(after, default=len(names)), _Positions(config.source, lmvr))
        self.pipe = TransformPipe.build_from(steps)
        if config.spelled or not config.source.tokenised:
            self.tokenise_only(config.source.tokenised, not config.spelled)

    def tokenise_only(self, source: bool, target: bool) -> None:
        """Has the tokenisers skip the other sides, and remember the words that they have cut."""
        for tokeniser in self._tokenisers:
            remember_words(tokeniser)
        self.pipe.transforms = [
            _OneSide(step, source, target) if step in self._tokenisers else step
            for step in self.pipe.transforms
        ]

    def __call__(self, lines: Sequence[TaggedLine], training: bool = False) -> list[Example]:
        """The examples that the filters keep. No blank text reaches a transform."""
        examples = [self._example(n, line) for n, line in enumerate(lines) if line.source]
        batch = [(example, self.pipe, self._corpus) for example in examples]
        kept = self.pipe.batch_apply(batch, is_train=training, corpus_name=self._corpus)
        return [example for example, _, _ in kept]

    def with_noise(self, lines: Sequence[TaggedLine], seed: int) -> list[Example]:
        """For training. The noise depends on the seed alone, and so is the same after a restart."""
        with torch.random.fork_rng(devices=[]), ThreadPoolExecutor(1) as new_thread:
            for set_seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
                set_seed(seed)
            for tokeniser in self._tokenisers:
                tokeniser._set_seed(seed)  # Its library reads the seed once in each thread.
            return new_thread.submit(self, lines, True).result()

    def _example(self, number: int, line: TaggedLine) -> Example:
        example: Example = {"cid": self._corpus, "cid_line_number": number, "tags": line.tags}
        source, opt = line.source, self._opt
        if opt.n_src_feats:
            try:
                source, features = parse_features(source, opt.n_src_feats, opt.src_feats_defaults)
            except AssertionError as error:
                raise InputError(f"{source!r}: {error}") from error
            example["src_feats"] = [feature.split(" ") for feature in features]
        for side, text in (("src", source), ("tgt", line.target)):
            example[side] = words = text.split(" ") if text else None
            example[f"{side}_original"] = words and words.copy()
        return example

    def reverse(self, text: str) -> str:
        for transform in reversed(self.pipe.transforms):
            text = text and transform.apply_reverse(text)
        return text
