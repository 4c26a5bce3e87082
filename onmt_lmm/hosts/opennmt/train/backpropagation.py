"""A step's forward and backward passes. The host would drop a batch that runs out of memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, Callable, TypeVar

import torch
from onmt.utils import Statistics
from onmt.utils.optimizers import Optimizer
from torch import nn

from onmt_lmm.data.batches import Batch, moved
from onmt_lmm.data.padding import halves_of
from onmt_lmm.data.splitting import split
from onmt_lmm.data.transfer import out_of_memory
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.train.cuda_graphs import CudaGraphs, NotCapturable
from onmt_lmm.log import warn
from onmt_lmm.text.inventory import PAD

_Result = TypeVar("_Result")


class Backpropagation:
    def __init__(
        self, model: nn.Module, loss: Any, optim: Optimizer, graphs: CudaGraphs | None
    ) -> None:
        self._model, self._loss, self._optim, self._graphs = model, loss, optim, graphs
        self._device, self._most_parts = next(model.parameters()).device, 1

    def __call__(self, batches: Sequence[Batch], normalization: int) -> list[Statistics]:
        """Gives the parameters the gradient of these batches, which are on the CPU.

        An error in mid-pass leaves some of a gradient behind, so the step then starts again.
        """
        with _cudnns_precision() if self._device.type == "cuda" else nullcontext():
            return self.within_memory(partial(self._attempt, batches, normalization))

    def within_memory(self, attempt: Callable[[int], _Result]) -> _Result:
        """Repeats work that runs out of memory, with each batch in more parts each time."""
        parts = 1
        while True:
            graphs = self._graphs_in_use()
            try:
                return attempt(parts)
            except (NotCapturable, RuntimeError) as error:
                if graphs and isinstance(error, NotCapturable):
                    graphs.give_up(str(error))
                elif not out_of_memory(error):
                    raise
                elif graphs:
                    graphs.give_up("the device is short of memory")
                elif len(self._latest["srclen"]) == 1:
                    raise _too_large(self._latest) from error
                else:
                    parts *= 2
            torch.cuda.empty_cache()  # Only now has the error let go of the activations.

    def on_device(self, batch: Batch, parts: int) -> Iterator[Batch]:
        for part in split(batch, parts, getattr(self._loss, "padding_idx", PAD)):
            self._latest = part
            yield moved(part, self._device)

    def _graphs_in_use(self) -> CudaGraphs | None:
        return self._graphs if self._graphs and self._graphs.in_use else None

    def _attempt(
        self, batches: Sequence[Batch], normalization: int, parts: int
    ) -> list[Statistics]:
        if graphs := self._graphs_in_use():
            graphs.zero_gradients()
        else:
            self._optim.zero_grad()
        found = []
        for batch in batches:
            if graphs and "shape" in halves_of(batch)[0]:
                own = [graphs(half, normalization) for half in halves_of(batch)]
            else:
                own = [self._passes(part, normalization) for part in self.on_device(batch, parts)]
            for statistics in own[1:]:  # The log's batch sizes are those of whole batches.
                statistics.n_batchs = 0
            found += own
        if parts > self._most_parts:
            self._most_parts = parts
            warn(
                f"step {self._optim.training_step} ran out of device memory, so its batches were "
                f"split in {parts}. The gradient is the same. A lower -batch_size with a higher "
                "-accum_count would be faster."
            )
        return found

    def _passes(self, batch: Batch, normalization: int) -> Statistics:
        try:
            with torch.autocast("cuda", enabled=self._optim.amp):
                output, attention = self._model(batch["src"], batch["tgt"], batch["srclen"])
                loss, statistics = self._loss(batch, output, attention)
            self._optim.backward(loss / normalization)
        finally:
            if self._model.decoder.state:
                self._model.decoder.detach_state()
        return statistics


@contextmanager
def _cudnns_precision() -> Iterator[None]:
    """torch lets cuDNN's recurrent layers multiply float32 in TF32, and so may ours."""
    products, raised = torch.backends.cuda.matmul, False
    with suppress(RuntimeError):  # torch refuses to say once a program has set `fp32_precision`.
        raised = torch.backends.cudnn.allow_tf32 and not products.allow_tf32
    if raised:
        products.allow_tf32 = True
    try:
        yield
    finally:
        if raised:
            products.allow_tf32 = False


def _too_large(pair: Batch) -> InputError:
    source, target = int(pair["srclen"]), pair["tgt"].size(1) - 2
    return InputError(
        f"the device has too little memory for one pair, of {source} source tokens and {target} "
        "target symbols. Leave out long pairs with the filtertoolong transform, choose a smaller "
        "model, or stop what else is using the device."
    )
