"""The stream of training batches.

It mixes, buckets and sorts as the host's does, with three differences: lengths count words, a
bucket is never larger than the corpus, and a bucket is shuffled before it is sorted. So every
pair is seen once a pass, and in different company each time.
"""

from __future__ import annotations

import math
import random
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, cycle, islice

import torch
from onmt.utils.logging import init_logger, logger
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from onmt_lmm.errors import InputError
from onmt_lmm.host.batches import Batch, BatchSize, Collator, moved
from onmt_lmm.host.corpora import Corpus
from onmt_lmm.host.settings import Kind
from onmt_lmm.host.tokenisation import Codec, Pair

_Line = tuple[str, tuple[str, ...]]  # a corpus's name, and a pair of its lines


def _batch_size(opt: Namespace, size: int) -> BatchSize:
    return BatchSize(size, opt.batch_type == "tokens", opt.batch_size_multiple)


@dataclass(eq=False)
class TrainingBatches(IterableDataset):
    """One rank's batches. Each loader worker takes its own share of that rank's lines."""

    corpora: Sequence[Corpus]
    opt: Namespace
    vocabs: dict
    seen: int = 0  # pairs that all ranks have been trained on before
    rank: int = 0
    ranks: int = 1

    def __iter__(self) -> Iterator[Batch]:
        opt, kind = self.opt, Kind.of(self.opt)
        shard, shards = self.rank, self.ranks
        if worker := get_worker_info():
            init_logger()
            shard, shards = shard * worker.num_workers + worker.id, shards * worker.num_workers
        shuffler = random.Random(f"{opt.seed} {shard} {self.seen}" if opt.seed > 0 else None)
        collate = Collator(opt, self.vocabs, shuffler)
        codecs = {
            corpus.name: Codec(corpus.transforms, opt, self.vocabs, kind, corpus.name)
            for corpus in self.corpora
        }
        one_pass = math.ceil(sum(corpus.size for corpus in self.corpora) / shards)
        lines, read, dropped = self._mixed(shard, shards), 0, 0
        for size in self._bucket_sizes():
            if not (bucket := list(islice(lines, min(size, one_pass)))):
                return
            pairs = self._encoded(bucket, codecs)
            dropped = 0 if pairs else dropped + len(bucket)
            if dropped >= one_pass:
                raise InputError("the transforms drop every training pair. Check the filters.")
            if read < one_pass <= read + len(bucket):
                for name, codec in codecs.items():
                    if statistics := codec.pipe.stats():
                        logger.info(f"Transform statistics for {name}:\n{statistics}")
            read += len(bucket)
            shuffler.shuffle(pairs)
            batches = list(_batch_size(opt, opt.batch_size).split(pairs))
            shuffler.shuffle(batches)
            yield from map(collate, batches)

    def _bucket_sizes(self) -> Iterator[int]:
        opt = self.opt
        first = opt.bucket_size_init if opt.bucket_size_init > 0 else opt.bucket_size
        return (min(size, opt.bucket_size) for size in count(first, opt.bucket_size_increment))

    def _mixed(self, shard: int, shards: int) -> Iterator[_Line]:
        """Lines from the corpora in turn, `weight` from each, from about where a run stopped."""

        def once(corpus: Corpus, skipped: int = 0) -> Iterator[_Line]:
            stride = min(shards, corpus.size)
            mine = islice(corpus.pairs(), skipped - skipped % stride + shard % stride, None, stride)
            return ((corpus.name, pair) for pair in mine)

        def endless(corpus: Corpus) -> Iterator[_Line]:
            share = corpus.weight / sum(each.weight for each in self.corpora)
            yield from once(corpus, int(self.seen * share) % corpus.size)
            while True:
                yield from once(corpus)

        if self.opt.single_pass:
            return chain.from_iterable(map(once, self.corpora))
        turns = [stream for corpus in self.corpora for stream in [endless(corpus)] * corpus.weight]
        return map(next, cycle(turns))

    def _encoded(self, bucket: list[_Line], codecs: dict[str, Codec]) -> list[Pair]:
        most_source, most_target = self.opt.src_seq_length_trunc, self.opt.tgt_seq_length_trunc
        return [
            Pair(line, [ids[:most_source] for ids in source], target[:most_target])
            for name, codec in codecs.items()
            for line, source, target in codec.encode(
                [lines for owner, lines in bucket if owner == name], training=True
            )
            if target
        ]

    def loaded(self) -> Iterable[Batch]:
        if not self.opt.num_workers:
            return self
        return DataLoader(
            self,
            batch_size=None,
            num_workers=self.opt.num_workers,
            prefetch_factor=self.opt.prefetch_factor,
            multiprocessing_context="spawn",
        )


def validation_batches(corpus: Corpus, opt: Namespace, vocabs: dict) -> list[Batch]:
    kind = Kind.of(opt)
    opt = Namespace(**vars(opt))  # `onmt_tokenize` samples its subwords in validation too
    vars(opt).update(
        src_subword_alpha=0, tgt_subword_alpha=0, src_subword_nbest=1, tgt_subword_nbest=1
    )
    pairs = Codec(corpus.transforms, opt, vocabs, kind, corpus.name).encode([*corpus.pairs()])
    if not pairs:
        raise InputError("the transforms drop every validation pair. Check the filters.")
    batches = _batch_size(opt, opt.valid_batch_size).split(pairs)
    return [*map(Collator(opt, vocabs), batches)]


@dataclass(frozen=True)
class OnDevice:
    """Batches as the host's trainer takes them: on its device, each with a bucket's number."""

    batches: Iterable[Batch]
    device: torch.device

    def __iter__(self) -> Iterator[tuple[Batch, int]]:
        return ((moved(batch, self.device), 0) for batch in self.batches)
