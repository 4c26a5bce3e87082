"""The stream of training batches, which can go on exactly from any batch.

It mixes the corpora by weight, reads a bucket, shuffles it and sorts it by length. A bucket is
never larger than the corpus, so every pair is seen once a pass, in different company each time.
"""

from __future__ import annotations

import math
import random
import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, cycle, islice
from multiprocessing import get_context, resource_tracker
from typing import Any, Callable, NamedTuple, Protocol

import numpy as np
import torch
from torch import Generator, Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from onmt_lmm.data.batches import Batch, BatchSize, Collator, Pair
from onmt_lmm.data.corpus import Corpus
from onmt_lmm.data.padding import fitted
from onmt_lmm.data.shapes import BatchShape, plan
from onmt_lmm.errors import InputError

_SAMPLED_PAIRS, _SAMPLED_BATCHES = 20_000, 128  # from which the shapes are planned


class PairEncoder(Protocol):
    def sample(self, lines: Sequence[tuple[str, ...]], seed: int) -> list[Pair]:
        """The pairs that the filters keep, with the noise that the seed draws."""

    def log_statistics(self) -> None: ...


class StreamOptions(NamedTuple):
    batch_size: BatchSize
    bucket_size: int
    first_bucket_size: int
    bucket_growth: int
    single_pass: bool
    seed: int  # 0 or less draws one
    shards: int  # ranks times loader workers


class Position(NamedTuple):
    """Where one shard of the stream stands. All but `batches` are as at the start of a bucket."""

    shard: int
    cursors: tuple[int, ...]  # the next pair of each corpus
    shuffler: tuple  # the state of its random numbers
    lines: int = 0
    buckets: int = 0
    batches: int = 0  # of this bucket, already given


def start_of(shard: int, corpora: Sequence[Corpus], options: StreamOptions, seen: int) -> Position:
    """The position at about the place where all shards together have read `seen` pairs."""
    cursors, total = [], sum(corpus.weight for corpus in corpora)
    for corpus in corpora:
        stride = min(options.shards, corpus.size)
        skipped = 0 if options.single_pass else int(seen * corpus.weight / total) % corpus.size
        cursors.append(skipped - skipped % stride + shard % stride)
    shuffler = random.Random(f"{options.seed} {shard} {seen}" if options.seed > 0 else None)
    return Position(shard, tuple(cursors), shuffler.getstate())


@dataclass(eq=False)
class BatchStream(IterableDataset):
    """One rank's batches, each with the "position" after it. A loader worker reads one shard."""

    corpora: Sequence[Corpus]
    options: StreamOptions
    positions: Sequence[Position]  # of this rank's shards, in the order of their next turns
    build: Callable[[], tuple[Sequence[PairEncoder], Collator]]  # called in each worker
    shapes: Callable[[], Sequence[BatchShape]] = tuple  # to pad batches to. It is called once.

    def __iter__(self) -> Iterator[Batch]:
        worker, options = get_worker_info(), self.options
        at = self.positions[worker.id if worker else 0]
        encoders, collate = self.build()
        shuffler, cursors = random.Random(), [*at.cursors]
        shuffler.setstate(at.shuffler)
        one_pass = math.ceil(sum(corpus.size for corpus in self.corpora) / options.shards)
        lines, dropped, shapes = self._mixed(at, cursors), 0, cache(self.shapes)
        while True:
            size = options.first_bucket_size + at.buckets * options.bucket_growth
            if not (bucket := [*islice(lines, min(size, options.bucket_size, one_pass))]):
                return
            pairs = []
            for number, encoder in enumerate(encoders):
                seed = hash((number, at.shuffler[1], at.lines)) % 2**31 + 1
                pairs += encoder.sample([pair for owner, pair in bucket if owner == number], seed)
                if at.lines < one_pass <= at.lines + len(bucket):
                    encoder.log_statistics()
            dropped = 0 if pairs else dropped + len(bucket)
            if dropped >= one_pass:
                raise InputError("the transforms drop every training pair. Check the filters.")
            shuffler.shuffle(pairs)
            groups = [*options.batch_size.split(pairs)]
            shuffler.shuffle(groups)
            for done, group in enumerate(groups, 1):
                batch = collate(group, shuffler)  # Even a skipped batch draws its random numbers.
                if done > at.batches:
                    batch = fitted(batch, shapes()) if shapes() else batch
                    yield {**batch, "position": at._replace(batches=done)}
            state, read = shuffler.getstate(), at.lines + len(bucket)
            at = Position(at.shard, tuple(cursors), state, read, at.buckets + 1)

    def plan_shapes(self, stepwise: bool) -> list[BatchShape]:
        """Shapes for this stream's batches, from a bucket that is spread over the whole corpora.

        It is the same wherever the stream stands, so a resumed run pads as the first did.
        """
        total = sum(corpus.size for corpus in self.corpora)
        size = min(math.ceil(total / self.options.shards), self.options.bucket_size, _SAMPLED_PAIRS)
        options = self.options._replace(shards=total // size, seed=1, single_pass=False)
        at, chance = start_of(0, self.corpora, options, 0), random.Random(0)
        bucket = [*islice(replace(self, options=options)._mixed(at, [*at.cursors]), size)]
        (encoders, collate), pairs = self.build(), []
        for number, encoder in enumerate(encoders):
            pairs += encoder.sample([pair for owner, pair in bucket if owner == number], 1)
        groups = [*options.batch_size.split(pairs)]
        chosen = groups[:: -math.ceil(len(groups) / _SAMPLED_BATCHES) or 1]
        return plan([BatchShape.of(collate(group, chance), stepwise) for group in chosen])

    def _mixed(self, at: Position, cursors: list[int]) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Pairs with their corpus's number, `weight` from each in turn. It advances `cursors`."""

        def read(number: int, corpus: Corpus) -> Iterator[tuple[int, tuple[str, ...]]]:
            stride = min(self.options.shards, corpus.size)
            while True:
                for pair in islice(corpus.pairs(), cursors[number], None, stride):
                    cursors[number] += stride
                    yield number, pair
                if self.options.single_pass:
                    return
                cursors[number] = at.shard % stride

        readers = [read(number, corpus) for number, corpus in enumerate(self.corpora)]
        if self.options.single_pass:
            return chain(*readers)
        turns = [each for reader, c in zip(readers, self.corpora) for each in [reader] * c.weight]
        return map(next, islice(cycle(turns), at.lines % len(turns), None))

    @contextmanager
    def loaded(self, workers: bool, prefetch: int) -> Iterator[Iterable[Batch]]:
        """The batches, with `workers` from a process for each shard.

        Those are deaf to Ctrl-C and SIGTERM, so that the trainer can still save. The shapes are
        planned here, while they start.
        """
        if not workers:
            yield replace(self, shapes=cache(self.shapes))
            return
        mail = get_context("spawn").Queue()
        mail.cancel_join_thread()  # A worker that has no batch never reads it.
        loader = DataLoader(
            replace(self, shapes=mail.get),
            batch_size=None,
            collate_fn=partial(_converted, Tensor, np.asarray),
            num_workers=len(self.positions),
            prefetch_factor=prefetch,
            multiprocessing_context="spawn",
            generator=Generator(),  # or else it would draw from the model's random numbers
        )
        resource_tracker.ensure_running()  # Starting it would unblock the signals.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
        try:
            batches: Any = iter(loader)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            for shapes in [self.shapes()] * len(self.positions):
                mail.put(shapes)
            yield map(partial(_converted, np.ndarray, torch.from_numpy), batches)
        finally:
            batches._shutdown_workers()
            for worker in batches._workers:  # Python would wait for them at exit.
                worker.kill()
            mail.close()


def _converted(kind: type, convert: Callable[[Any], Any], batch: Batch) -> Batch:
    """Batches leave a worker as arrays, since each tensor would need a file descriptor."""
    found = {k: convert(v) if isinstance(v, kind) else v for k, v in batch.items()}
    if "halves" in batch:
        found["halves"] = [_converted(kind, convert, half) for half in batch["halves"]]
    return found
