"""From raw text to ids and back: the config's transforms, then our words where they apply."""

from __future__ import annotations

import ast
import tempfile
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from onmt.constants import CorpusName, DefaultTokens
from onmt.inputters.text_utils import parse_features
from onmt.transforms import Transform, TransformPipe, get_transforms_cls, make_transforms

from onmt_lmm.errors import InputError
from onmt_lmm.host.lmvr import models_of
from onmt_lmm.host.option_table import differs, translation_defaults
from onmt_lmm.host.settings import Kind
from onmt_lmm.text.files import clean
from onmt_lmm.text.inventory import Inventory, Spelling
from onmt_lmm.text.units import SourceUnits
from onmt_lmm.text.words import Word, join_words, split_words

_CONTROLS = (DefaultTokens.PAD, DefaultTokens.BOS, DefaultTokens.EOS)  # never text
_REMEMBERED = 1 << 17  # words
TOKENISERS = ("onmt_tokenize", "bpe", "sentencepiece", "lmvr")
# The transforms that translation repeats. The others are filters and noise, for training alone.
_CARRIED = (*TOKENISERS, "normalize", "prefix", "suffix", "inferfeats")
_FILES = ("subword_model", "subword_vocab")
_SIDED = (*_FILES, "subword_type", "onmttok_kwargs", "vocab_threshold")
_GLOBAL_OPTIONS = (
    *(f"{side}_{name}" for side in ("src", "tgt") for name in _SIDED),
    *("share_vocab", "gpt2_pretok", "reversible_tokenization", "n_src_feats", "src_feats_defaults"),
)
_CORPUS_OPTIONS = (
    *("src_prefix", "tgt_prefix", "src_suffix", "tgt_suffix", "src_lang", "tgt_lang", "penn"),
    *("norm_quote_commas", "norm_numbers", "pre_replace_unicode_punct"),
    "post_remove_control_chars",
)


class Pair(NamedTuple):
    """A sentence pair as ids. A target of tokens has one id in each of its "words"."""

    line: int  # its place among the lines that were encoded together
    source: list[list]  # the tokens, then each source feature; or each position's units
    target: list[Spelling] | None


class _OneSide(Transform):
    """A tokeniser that leaves the source, the target or both as they are."""

    def __init__(self, tokeniser: Transform, source: bool, target: bool) -> None:
        self._tokeniser, self._target = tokeniser, target
        self._hidden = {**({} if source else {"src": ["x"]}), **({} if target else {"tgt": None})}

    def apply(self, example: dict, is_train: bool = False, **kwargs: Any) -> dict:
        if len(self._hidden) == 2:
            return example
        tokenised = self._tokeniser.apply({**example, **self._hidden}, is_train, **kwargs)
        return {**tokenised, **{side: example[side] for side in self._hidden}}

    def apply_reverse(self, translated: str) -> str:
        return self._tokeniser.apply_reverse(translated) if self._target else translated


class _Positions(Transform):
    """Makes each of the source's positions one token, so that a length filter counts those."""

    def __init__(self, units: SourceUnits, lmvr: bool) -> None:
        self._units, self._lmvr = units, lmvr

    def apply(self, example: dict, *_: Any, **__: Any) -> dict:
        return {**example, "src": self._units.positions(_retokenised(example["src"]), self._lmvr)}


class Codec:
    """Encodes lines through one corpus's transforms, and decodes translations."""

    def __init__(
        self, names: Sequence[str], opt: Namespace, vocabs: dict, kind: Kind, corpus: str
    ) -> None:
        self._kind, self._opt, self._vocabs, self._corpus = kind, opt, vocabs, corpus
        self.spelt = kind.spelt
        self.inventory = Inventory(vocabs["tgt"].ids_to_tokens) if kind.spelt else None
        self._tokens = vocabs["tgt"].ids_to_tokens
        self._ids = lru_cache(_REMEMBERED)(lambda at: tuple(vocabs["src"](kind.source.of(at))))
        if kind.spelt:  # a tokeniser loads both sides' models, and the target's is not needed
            opt = Namespace(**{**vars(opt), **{f"tgt_{n}": vars(opt)[f"src_{n}"] for n in _SIDED}})
        made = make_transforms(opt, get_transforms_cls(names), vocabs)
        sides = kind.source.tokenised, not kind.spelt
        steps = [
            _OneSide(made[n], *sides) if n in TOKENISERS and not all(sides) else made[n]
            for n in names
        ]
        if kind.own_source:
            after = (place for place, name in enumerate(names, 1) if name in TOKENISERS)
            lmvr = "lmvr" in names and "src" in models_of(opt)
            steps.insert(max(after, default=len(names)), _Positions(kind.source, lmvr))
        self.pipe = TransformPipe.build_from(steps)

    def _transform(self, lines: Sequence[Sequence[str]], training: bool = False) -> list[dict]:
        """The host's examples for cleaned (source,) or (source, target) lines, less those that a
        filter drops."""
        examples = [
            (self._example(i, *line), self.pipe, self._corpus) for i, line in enumerate(lines)
        ]
        kept = self.pipe.batch_apply(examples, is_train=training, corpus_name=self._corpus)
        return [example for example, _, _ in kept]

    def _example(self, line: int, source: str, target: str | None = None) -> dict:
        example: dict[str, Any] = {"cid": self._corpus, "cid_line_number": line}
        if self._opt.n_src_feats:
            try:
                source, features = parse_features(
                    source, self._opt.n_src_feats, self._opt.src_feats_defaults
                )
            except AssertionError as error:
                raise InputError(f"{source!r}: {error}") from error
            example["src_feats"] = [feature.split(" ") for feature in features]
        for side, text in (("src", source), ("tgt", target)):
            for key in (side, f"{side}_original"):
                example[key] = None if text is None else text.split(" ")
        return example

    def encode(self, lines: Sequence[Sequence[str]], training: bool = False) -> list[Pair]:
        """The pairs that have a source left after the transforms."""
        pairs = []
        for example in self._transform(lines, training):
            line, tokens = example["cid_line_number"], _retokenised(example["src"])
            if lines[line][0] and tokens:
                features = zip(self._vocabs.get("src_feats", ()), example.get("src_feats", ()))
                source = [self._source(tokens), *(ids(names) for ids, names in features)]
                target = self._target(example["tgt"]) if len(lines[line]) > 1 else None
                pairs.append(Pair(line, source, target))
        return pairs

    def _source(self, tokens: list[str]) -> list:
        return [*map(self._ids, tokens)] if self._kind.own_source else self._vocabs["src"](tokens)

    def source_positions(self, lines: Sequence[Sequence[str]], training: bool) -> Iterator[str]:
        for example in self._transform(lines, training):
            yield from _retokenised(example["src"])

    def source_labels(self, source: str) -> list[str]:
        """A name for each place that attention sees."""
        units = self._kind.source
        parts = [units.of(at) for at in self.source_positions([(clean(source),)], False)]
        if not units.composed:
            return [*chain(*parts)]
        return ["".join(u[1] if units.units == "trigram" else u for u in at) for at in parts]

    def _target(self, tokens: list[str]) -> list[Spelling]:
        if self.inventory is None:
            tokens = [DefaultTokens.UNK if t in _CONTROLS else t for t in _retokenised(tokens)]
            return [(index,) for index in self._vocabs["tgt"](tokens)]
        return [self.inventory.spell(word) for word in split_words(" ".join(tokens))]

    def target_words(self, source: str, target: str) -> list[Word]:
        """The words that `encode` spells, with any character that it does not know."""
        (example,) = self._transform([(clean(source), clean(target))])
        return split_words(" ".join(example["tgt"]))

    def decode(self, ids: Sequence[int]) -> str:
        if self.inventory is None:
            return self.detokenise([self._tokens[index] for index in ids])
        return self.detokenise([join_words(self.inventory.read(ids))])

    def detokenise(self, tokens: Sequence[str]) -> str:
        text = " ".join(token for token in tokens if self.spelt or token != DefaultTokens.EOS)
        for transform in reversed(self.pipe.transforms):
            text = transform.apply_reverse(text)
        return text


def _retokenised(tokens: list[str]) -> list[str]:
    """As the host has it: a token that holds spaces is several."""
    return [token for token in " ".join(tokens).split(" ") if token]


def capture(opt: Namespace, corpus: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What translation needs of a training run's transforms, with their files, as plain data.

    It follows the first corpus that has a tokeniser, trying the validation corpus first.
    """
    if corpus is None:
        corpora = [opt.data[name] for name in sorted(opt.data, key=lambda n: n != CorpusName.VALID)]
        corpus = max(corpora, key=lambda each: any(t in TOKENISERS for t in each["transforms"]))
    names = [name for name in corpus["transforms"] if name in _CARRIED]
    options = {name: getattr(opt, name) for name in _GLOBAL_OPTIONS if name in opt}
    options.update({name: corpus[name] for name in _CORPUS_OPTIONS if name in corpus})
    files = {}
    for side in ("src", "tgt"):
        for name in (f"{side}_{kind}" for kind in _FILES):
            path = options.pop(name)
            if path and any(transform in TOKENISERS for transform in names):
                try:
                    files[name] = Path(path).read_bytes()
                except OSError as error:
                    raise InputError(f"-{name} {path}: {error.strerror}") from error
    return {"transforms": names, "options": options, "files": files}


def literal(arguments: object) -> str:
    """A tokeniser's arguments as text for the host to `eval`, with no code among them."""
    try:
        return repr(ast.literal_eval(str(arguments)))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"the tokeniser's arguments are no plain values: {arguments}") from error


def restore(captured: Mapping[str, Any], opt: Namespace, vocabs: dict, kind: Kind) -> Codec:
    """The codec that `capture` described. What `onmt_translate`'s options say wins over it."""
    defaults = translation_defaults()
    given = {name: vars(opt)[name] for name in vars(defaults) if differs(opt, defaults, name)}
    with tempfile.TemporaryDirectory() as folder:
        options = {**vars(defaults), **captured["options"]}
        for number, (name, content) in enumerate(captured["files"].items()):
            options[name] = str(Path(folder, str(number)))
            Path(options[name]).write_bytes(content)
        merged = Namespace(**{**options, **given})
        names = opt.transforms or captured["transforms"]
        merged._all_transform = names
        for name in ("src_onmttok_kwargs", "tgt_onmttok_kwargs"):  # the host's check parses them
            setattr(merged, name, literal(getattr(merged, name)))
        try:
            for transform in get_transforms_cls(names).values():
                transform._validate_options(merged)
            return Codec(names, merged, vocabs, kind, CorpusName.INFER)
        except (AssertionError, OSError, ValueError) as error:
            raise InputError(f"-transforms {' '.join(names)}: {error.args[-1]}") from error
