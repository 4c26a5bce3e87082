"""What a checkpoint needs beside its optimiser, so that a resumed run ends at the same weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from onmt_lmm.data.corpus import Corpus
from onmt_lmm.data.stream import Position, StreamOptions, start_of
from onmt_lmm.log import note
from onmt_lmm.training import ranks


class RankState:
    """One rank's place in its shards of the stream, and its random numbers."""

    def __init__(
        self, corpora: Sequence[Corpus], options: StreamOptions, seen: int, device: torch.device
    ) -> None:
        self._device, own = device, options.shards // ranks.count()
        self._stream = repr((options, own, [(each.checksum, each.weight) for each in corpora]))
        shards = range(ranks.own() * own, (ranks.own() + 1) * own)
        self.positions = [start_of(shard, corpora, options, seen) for shard in shards]

    def advance(self, position: Position) -> None:
        """Notes a batch that is trained on. Its shard has the last of the next turns."""
        self.positions = [*(p for p in self.positions if p.shard != position.shard), position]

    def of_all_ranks(self) -> list[dict[str, Any]]:
        """As plain data. Every rank has to call this together."""
        on_gpu = self._device.type == "cuda"
        state = {
            "stream": self._stream,
            "positions": [position._asdict() for position in self.positions],
            "cpu_random": torch.get_rng_state(),
            "gpu_random": torch.cuda.get_rng_state(self._device) if on_gpu else None,
        }
        return ranks.gathered(state)

    def restore(self, stored: Sequence[Mapping[str, Any]]) -> None:
        if len(stored) != ranks.count() or stored[ranks.own()]["stream"] != self._stream:
            note("the corpora, batches, workers or seed have changed, so the data has a new order.")
            return
        state = stored[ranks.own()]
        self.positions = [Position(**position) for position in state["positions"]]
        torch.set_rng_state(state["cpu_random"].clone())
        if self._device.type == "cuda" and state["gpu_random"] is not None:
            torch.cuda.set_rng_state(state["gpu_random"].clone(), self._device)
