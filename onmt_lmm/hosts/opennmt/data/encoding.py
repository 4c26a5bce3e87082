"""From a corpus's sentence pairs to the pairs of ids that training batches."""

from __future__ import annotations

import random
from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext

from onmt.utils.logging import logger
from torch.utils.data import get_worker_info

from onmt_lmm.data.batches import Pair
from onmt_lmm.data.tags import TaggedLine
from onmt_lmm.hosts.opennmt.data.codec import Codec
from onmt_lmm.hosts.opennmt.data.pipeline import Pipeline, retokenised
from onmt_lmm.hosts.opennmt.data.tokenisation import TAGGERS, TOKENISERS, tags_of
from onmt_lmm.log import progress
from onmt_lmm.text.collector import long_lived
from onmt_lmm.text.drills import with_copying

# These add no noise, and leave no garbage for the cycle collector.
_PLAIN = {*TOKENISERS, *TAGGERS, "normalize", "filtertoolong"}


class CorpusEncoder:
    def __init__(self, name: str, opt: Namespace, vocabs: dict, stock: Pipeline | None) -> None:
        """`stock` gives the tokens of a stock run, if batches are to count those."""
        config, entry = opt.onmt_lmm.model, opt.data[name]
        self._name, self._opt, self._tags = name, opt, tags_of(entry)
        self._codec = Codec(
            Pipeline(entry["transforms"], opt, config, name, vocabs), vocabs, opt.onmt_lmm
        )
        self._stock, self._plain = stock, _PLAIN.issuperset(entry["transforms"])
        self._shown = not getattr(get_worker_info(), "id", 0)
        sampled = opt.src_subword_alpha or opt.src_subword_nbest not in (0, 1)
        self._same_source = self._plain and not (sampled or config.source.custom)
        if stock:
            stock.tokenise_only(source=not self._same_source, target=True)

    def encode(self, pairs: Sequence[tuple[str, ...]], seed: int | None = None) -> list[Pair]:
        with long_lived() if self._plain else nullcontext():
            return self._encode(pairs, seed)

    def _encode(self, pairs: Sequence[tuple[str, ...]], seed: int | None) -> list[Pair]:
        lines, pipeline = [TaggedLine(s, t, self._tags) for s, t in pairs], self._codec.pipeline
        examples = pipeline.with_noise(lines, seed) if seed else pipeline(lines)
        shown = progress(examples, f"Encoding {self._name}", "pairs") if self._shown else examples
        encoded = [
            pair for pair in self._codec.pairs(lines, shown, seed is not None) if pair.target
        ]
        self._shown = False  # Later buckets are encoded while the log shows training.
        if not self._stock:
            return encoded
        counted = []
        for pair, example in zip(encoded, self._stock([lines[pair.line] for pair in encoded])):
            source = pair.source[0] if self._same_source else retokenised(example["src"])
            counted.append(pair._replace(tokens=(len(source), len(retokenised(example["tgt"])))))
        return counted

    def sample(self, lines: Sequence[tuple[str, ...]], seed: int) -> list[Pair]:
        most_source, most_target = self._opt.src_seq_length_trunc, self._opt.tgt_seq_length_trunc
        record, chance = self._opt.onmt_lmm, random.Random(seed)
        if record.model.lmm_copy:
            share = record.training.lmm_drills
            lines = [
                with_copying(s, t, chance) if chance.random() < share else (s, t) for s, t in lines
            ]
        pairs = self.encode(lines, seed)
        if most_source is None and most_target is None:
            return pairs
        return [
            pair._replace(
                source=[ids[:most_source] for ids in pair.source],
                target=(pair.target or [])[:most_target],
            )
            for pair in pairs
        ]

    def log_statistics(self) -> None:
        if statistics := self._codec.pipeline.pipe.stats():
            logger.info(f"Transform statistics for {self._name}:\n{statistics}")
