"""The `lmvr` transform."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from onmt.transforms import register_transform
from onmt.transforms.tokenize import TokenizerTransform

from onmt_lmm.errors import InputError, Refusal
from onmt_lmm.log import warn
from onmt_lmm.text.lmvr import Segmenter, join

_NAME = "lmvr"
_UNSUPPORTED = {"subword_alpha": 0, "subword_nbest": 1, "subword_vocab": "", "vocab_threshold": 0}


def is_used(opt: Namespace, corpora: dict[str, dict]) -> bool:
    own = (corpus.get("transforms") or () for corpus in corpora.values())
    return any(_NAME in names for names in (opt.transforms, *own))


def models_of(opts: Namespace) -> dict[str, str]:
    """The model of each side that has one, unless `onmt_tokenize` takes it for its own."""
    beside = "onmt_tokenize" in getattr(opts, "_all_transform", ())
    models = {
        side: getattr(opts, f"{side}_subword_model")
        for side in ("src", "tgt")
        if not (beside and getattr(opts, f"{side}_subword_type") != "none")
    }
    if opts.share_vocab and "tgt" in models:
        models["tgt"] = models["tgt"] or models.get("src")
    return {side: path for side, path in models.items() if path}


def _load(opts: Namespace) -> dict[str, Segmenter]:
    try:
        return {side: Segmenter.load(path) for side, path in models_of(opts).items()}
    except InputError as error:
        raise Refusal(str(error)) from error


@register_transform(name=_NAME)
class LMVRTransform(TokenizerTransform):
    @classmethod
    def add_options(cls, parser: ArgumentParser) -> None:
        """The stock tokenisers have added them all."""

    @classmethod
    def _validate_options(cls, opts: Namespace) -> None:
        if getattr(opts, "learn_subwords", False):
            raise Refusal("-learn_subwords cannot make an LMVR model: run onmt_lmm lmvr learn.")
        sides = _load(opts)
        if not sides:
            lack = "the lmvr transform has no -src_subword_model or -tgt_subword_model of its own."
            if "learn_subwords" in opts:  # later, a word decoder may have set the only one aside
                raise Refusal(lack)
            warn(lack)
        for side in sides:
            for name, default in _UNSUPPORTED.items():
                if getattr(opts, f"{side}_{name}") not in (default, None):
                    raise Refusal(f"-{side}_{name} cannot be used: lmvr has one split for a word.")
        if "src" in sides and opts.n_src_feats:
            raise Refusal("-n_src_feats cannot be used: inferfeats cannot follow lmvr's morphs.")

    def warm_up(self, vocabs: dict | None = None) -> None:
        self._segmenters = _load(self.opts)

    def _tokenize(self, tokens: list[str], side: str = "src", is_train: bool = False) -> list[str]:
        segmenter = self._segmenters.get(side)
        return segmenter.segment(" ".join(tokens)) if segmenter else tokens

    def apply_reverse(self, translated: str | list[str]) -> str:
        tokens = translated.split(" ") if isinstance(translated, str) else translated
        return join(tokens) if "tgt" in self._segmenters else " ".join(tokens)
