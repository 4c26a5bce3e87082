"""From lines to a model's ids and back: the transforms, then our words where they apply."""

from __future__ import annotations

import tempfile
from argparse import Namespace
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Callable

from onmt.constants import DefaultTokens
from onmt.transforms import get_transforms_cls

from onmt_lmm.data.batches import Collator, Pair
from onmt_lmm.data.lengths import characters
from onmt_lmm.data.tags import TaggedLine
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint.record import Record
from onmt_lmm.hosts.opennmt.data import tokenisation
from onmt_lmm.hosts.opennmt.data.pipeline import Example, Pipeline, retokenised
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.inference.source_words import UNKNOWN_COST, cost_of
from onmt_lmm.text.copyable import Copyable, split_around
from onmt_lmm.text.dictionary import Hinter
from onmt_lmm.text.files import clean
from onmt_lmm.text.inflector import Inflector
from onmt_lmm.text.inventory import Inventory, Spelling
from onmt_lmm.text.memo import memoised
from onmt_lmm.text.rare import digest, is_digest
from onmt_lmm.text.words import Word

_CONTROLS = (DefaultTokens.PAD, DefaultTokens.BOS, DefaultTokens.EOS)  # never text


def _lookup(vocab: Any) -> Callable[[list[str]], list]:
    """A released model's vocabulary holds digests."""
    if not any(map(is_digest, vocab.ids_to_tokens)):
        return vocab
    return lambda tokens: vocab([token if token in vocab else digest(token) for token in tokens])


class Codec:
    def __init__(self, pipeline: Pipeline, vocabs: dict, record: Record) -> None:
        config = record.model
        self.pipeline, self._config, self._target_ids = pipeline, config, vocabs["tgt"]
        self.tokens: list[str] = vocabs["tgt"].ids_to_tokens
        self.inventory = Inventory(self.tokens, config.split) if config.spelled else None
        self._hinter = Hinter(record.dictionary, self.inventory or Inventory(()))
        self.unknown: int = vocabs["tgt"][DefaultTokens.UNK]
        self._unknown_source: int = vocabs["src"][DefaultTokens.UNK]
        self._lookups = [*map(_lookup, (vocabs["src"], *vocabs.get("src_feats", ())))]
        if config.source.custom:
            source, units = config.source, self._lookups[0]

            @memoised
            def ids(position: str) -> tuple[int, ...]:
                return tuple(units(source.of(position)))

            self._lookups = [lambda positions: [*map(ids, positions)]]

    def encode(self, lines: Sequence[TaggedLine]) -> list[Pair]:
        return self.pairs(lines, self.pipeline(lines))

    def pairs(
        self, lines: Sequence[TaggedLine], examples: Iterable[Example], training: bool = False
    ) -> list[Pair]:
        """Of the lines' examples that have a source left after the transforms."""
        pairs = []
        for example in examples:
            number, tokens = example["cid_line_number"], retokenised(example["src"])
            if tokens:
                line, columns = lines[number], (tokens, *example.get("src_feats", ()))
                source = [ids(column) for ids, column in zip(self._lookups, columns)]
                text = self._copyable(example, tokens, (training and line.target) or "")
                extra = text.extra if text else ()
                target = None if line.target is None else self._target(example, extra)
                pairs.append(Pair(number, source, target, characters(line.source), text=text))
        return pairs

    def _copyable(
        self, example: Example, positions: list[str], trained_on: str = ""
    ) -> Copyable | None:
        if not (self.inventory and self._config.lmm_copy):
            return None
        units = self._config.source
        if units.cut and not units.composed:
            middle = units.units == "trigram"
            positions = [unit[middle] for at in positions for unit in units.of(at)]
        text = clean(" ".join(example["src_original"] or ())) or positions[0]
        return Copyable.of(
            text, positions, self.inventory, partial(self._hinter, trained_on=trained_on)
        )

    def _words(self, example: Example, extra: Sequence[str]) -> list[Word]:
        text = " ".join(example["tgt"] or ())
        return split_around(text, extra) if extra else self._config.split(text)

    def _target(self, example: Example, extra: Sequence[str]) -> list[Spelling]:
        if self.inventory and not extra:
            return self.inventory.spell_pieces(example["tgt"] or ())
        if self.inventory:
            return [*map(self.inventory.extended(extra).spell, self._words(example, extra))]
        tokens = [DefaultTokens.UNK if t in _CONTROLS else t for t in retokenised(example["tgt"])]
        return [(index,) for index in self._target_ids(tokens)]

    def target_words(self, line: TaggedLine) -> list[Word]:
        """The words that `encode` spells, with any character that it does not know."""
        (example,) = self.pipeline([line])
        text = self._copyable(example, retokenised(example["src"]))
        return self._words(example, text.extra if text else ())

    def source_labels(self, line: TaggedLine) -> list[str]:
        """A name for each place that attention sees."""
        units = self._config.source
        parts = [units.of(at) for each in self.pipeline([line]) for at in retokenised(each["src"])]
        if not units.composed:
            return [*chain(*parts)]
        return ["".join(u[1] if units.units == "trigram" else u for u in at) for at in parts]

    def source_costs(self, words: Sequence[str]) -> list[float]:
        """How rare each word is in nats, by Zipf's law: a vocabulary lists the commonest first."""
        costs = [UNKNOWN_COST] * len(words)
        for pair in self.encode([*map(TaggedLine, words)]):
            ids = chain(*pair.source[0]) if self._config.source.custom else pair.source[0]
            rarities = (UNKNOWN_COST if n == self._unknown_source else cost_of(n) for n in ids)
            costs[pair.line] = sum(rarities)
        return costs

    def decode(self, ids: Sequence[int], extra: Sequence[str] = ()) -> str:
        if self.inventory:
            return self.pipeline.reverse(self.inventory.extended(extra).text(ids))
        return self.detokenise([self.tokens[index] for index in ids])

    def detokenise(self, tokens: Sequence[str]) -> str:
        return self.pipeline.reverse(" ".join(t for t in tokens if t != DefaultTokens.EOS))


def restore(record: Record, opt: Namespace, vocabs: dict) -> Codec:
    """The codec that `capture` described. What is given to `onmt_translate` wins over it."""
    captured = record.tokenisation
    defaults, trained = flags.translation_defaults(), captured["transforms"]
    names = [*(opt.transforms or trained)]
    for tagger in (name for name in tokenisation.TAGGERS if name not in names):
        later = trained[trained.index(tagger) :] if tagger in trained else []
        names.insert(0 if {*later} & {*tokenisation.TOKENISERS} else len(names), tagger)
    with tempfile.TemporaryDirectory() as folder:
        options = {**vars(defaults), **tokenisation.options_of(captured, Path(folder))}
        merged = Namespace(**{**options, **flags.given(opt, defaults), "_all_transform": names})
        tokenisation.unpack_files(merged, *tokenisation.FILES)
        tokenisation.unparse_arguments(merged)
        try:
            for transform in get_transforms_cls(names).values():
                transform._validate_options(merged)
            return Codec(Pipeline(names, merged, record.model, vocabs=vocabs), vocabs, record)
        except (AssertionError, OSError, ValueError) as error:
            named = " ".join(opt.transforms or trained)
            raise InputError(f"-transforms {named}: {error.args[-1]}") from error


def collator(record: Record, vocabs: dict) -> Collator:
    target, sources = vocabs["tgt"], (vocabs["src"], *vocabs.get("src_feats", ()))
    inventory = Inventory(target.ids_to_tokens)
    return Collator(
        config=record.model,
        source_pads=[each[DefaultTokens.PAD] for each in sources],
        start=target[vocabs["decoder_start_token"]],
        end=target[DefaultTokens.EOS],
        pad=target[DefaultTokens.PAD],
        inflector=Inflector(record.paradigms, inventory) if record.paradigms else None,
        swap=record.training.lmm_swap,
        hide_swaps=record.training.lmm_hide_swaps,
    )
