"""Replaying a batch's forward and backward passes from a CUDA graph, in one launch.

The loader pads batches to a few shapes. The first batch of a shape runs as usual and is then
captured. All graphs share their scratch memory. The optimiser's step stays outside them, and so
does an encoder that cannot be captured.
"""

from __future__ import annotations

import math
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from onmt.utils import Statistics
from onmt.utils.optimizers import Optimizer
from torch import Tensor, nn

from onmt_lmm.data.batches import Batch
from onmt_lmm.data.capture import capture, is_capturable
from onmt_lmm.data.layout import Layout, SourceText, Targets, map_tensors, to_device
from onmt_lmm.data.padding import PaddedSource
from onmt_lmm.data.shapes import BatchShape
from onmt_lmm.data.transfer import FixedUpload
from onmt_lmm.hosts.opennmt.model.encoder import can_be_captured
from onmt_lmm.hosts.opennmt.model.word_loss import WordLoss
from onmt_lmm.log import note


class NotCapturable(Exception):
    """A step turned out to need what a graph cannot do. It has to be taken again."""


def obstacle(model: nn.Module, opt: Namespace) -> str | None:
    """Why a run on a GPU cannot use graphs, if it cannot."""
    if not is_capturable(model.decoder):
        return f"{type(model.decoder).__name__} does not set `capturable = True`"
    if opt.optim == "fusedadam":
        return "-optim fusedadam takes over the backward pass"
    return None


@dataclass(frozen=True)
class _Inputs(Layout):
    """All that differs between two batches of one shape."""

    source: PaddedSource
    text: SourceText | None
    targets: Targets
    step: Tensor
    normalization: Tensor

    def tensors(self) -> list[Tensor]:
        found: list[Tensor] = []
        map_tensors(self, found.append)
        return found


class _Outputs(NamedTuple):
    nll: Tensor
    correct: Tensor
    features: Tensor | None  # for `FeatureUse`


class _Slot:
    """One shape's tensors, which stay at their addresses, and its graph."""

    def __init__(self, inputs: _Inputs, device: torch.device) -> None:
        self.upload = FixedUpload(inputs.tensors(), device)
        tensors = iter(self.upload.tensors)
        self.inputs: _Inputs = map_tensors(inputs, lambda _: next(tensors))
        # The output of an encoder that runs outside the graph, and afterwards its gradient.
        self.memory: Tensor | None = None
        self.captured: tuple[torch.cuda.CUDAGraph, _Outputs] | None = None


class CudaGraphs:
    def __init__(self, model: nn.Module, loss: WordLoss, optim: Optimizer, opt: Namespace) -> None:
        self._model, self._loss, self._optim = model, loss, optim
        self._with_encoder = can_be_captured(model.encoder, opt)
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        self._gradients = [torch.zeros_like(p) for p in self._parameters]
        self._device, self._eager_runs = self._parameters[0].device, 0
        self.clear()

    def clear(self) -> None:
        """Frees the graphs. Call it when a number changes that they hold, such as a dropout."""
        self._slots: dict[BatchShape, _Slot] = {}
        self._pool = torch.cuda.graph_pool_handle()
        self._memory: Tensor | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """All training goes on one stream, since nothing can be captured on the default one."""
        before, stream = torch.cuda.current_stream(), torch.cuda.Stream(priority=-1)
        stream.wait_stream(before)
        try:
            with torch.cuda.stream(stream):
                yield
        finally:
            before.wait_stream(stream)
            self.clear()

    def give_up(self, reason: str) -> None:
        note(f"going on without CUDA graphs: {reason}.")
        self.clear()
        self._gradients = []

    @property
    def in_use(self) -> bool:
        return bool(self._gradients)

    def zero_gradients(self) -> None:
        """The graphs add to these very tensors."""
        for parameter, gradient in zip(self._parameters, self._gradients):
            if parameter.grad is not gradient:
                parameter.grad = gradient
        torch._foreach_zero_(self._gradients)

    def __call__(self, batch: Batch, normalization: int) -> Statistics:
        """Adds a padded batch's gradient to the parameters'."""
        numbers = (torch.tensor(float(each)) for each in (self._loss.step, normalization))
        inputs = _Inputs(batch["padded_source"], batch.get("text"), batch["targets"], *numbers)
        if (slot := self._slots.get(batch["shape"])) is None:
            slot = self._slots[batch["shape"]] = _Slot(inputs, self._device)
        slot.upload.refill(inputs.tensors())
        memory = None if self._with_encoder else self._encode(batch, slot)
        if slot.captured:
            slot.captured[0].replay()
            # The next replay of any graph may write over them.
            outputs = _Outputs._make(t if t is None else t.clone() for t in slot.captured[1])
        else:
            outputs = self._run_eagerly(slot)
        if memory is not None and slot.memory is not None and memory.requires_grad:
            memory.backward(slot.memory[: len(memory), : memory.size(1)].contiguous())
        if not slot.captured and self._eager_runs > 1:
            self._capture(slot)
        if outputs.features is not None:
            self._loss.feature_use.batches.append(outputs.features)
        sentences, symbols = len(batch["srclen"]), batch["targets"].size
        return Statistics(outputs.nll, 1, sentences, symbols, outputs.correct)

    def _encode(self, batch: Batch, slot: _Slot) -> Tensor:
        """Runs the encoder on the real source, and pads its output for the graph."""
        source = to_device(self._device, batch["src"], batch["srclen"])
        with torch.autocast("cuda", enabled=self._optim.amp):
            memory = self._model.encoder(*source)[0]
        if slot.memory is None:
            shape = batch["shape"].sentences, batch["shape"].positions, memory.size(2)
            if self._memory is None or len(self._memory) < math.prod(shape):
                self._memory = memory.new_empty(math.prod(shape))
            slot.memory = self._memory[: math.prod(shape)].view(shape)
        slot.memory.zero_()[: len(memory), : memory.size(1)].copy_(memory.detach())
        return memory

    def _passes(self, slot: _Slot) -> _Outputs:
        """What a graph holds."""
        given, leaves, use = slot.inputs, list[Tensor](self._parameters), self._loss.feature_use
        batch: Batch = {"src": given.source.tokens, "srclen": given.source.lengths}
        batch |= {"text": given.text, "targets": given.targets, "step": given.step}
        with torch.autocast("cuda", enabled=self._optim.amp):
            if slot.memory is None:
                memory = self._model.encoder(batch["src"], batch["srclen"])[0]
            else:
                leaves.append(memory := slot.memory.detach().requires_grad_())
            encoded, attention = self._model.decoder(None, memory, src_len=batch["srclen"])
            total, statistics = self._loss(batch, encoded, attention)
        features = use.batches.pop() if self._model.decoder.network.latents else None
        total = total / given.normalization
        total = self._optim._scaler.scale(total) if self._optim.amp else total
        found: Any = torch.autograd.grad(total, leaves, allow_unused=True)
        pairs = [(old, new) for old, new in zip(self._gradients, found) if new is not None]
        torch._foreach_add_([old for old, _ in pairs], [new.contiguous() for _, new in pairs])
        if slot.memory is not None:
            slot.memory.copy_(found[-1])
        return _Outputs(statistics.loss, statistics.n_correct, features)

    def _run_eagerly(self, slot: _Slot) -> _Outputs:
        """This also sets up what a library sets up on first use, which a capture cannot.

        torch may not recover from a capture that fails. So the second run, when all is set up,
        finds out whether anything waits for the device.
        """
        self._eager_runs += 1
        with _refusing_waits() if self._eager_runs == 2 else nullcontext():
            return self._passes(slot)

    def _capture(self, slot: _Slot) -> None:
        torch.cuda.synchronize()
        torch.cuda.empty_cache()  # In a capture, the allocator cannot give back what it has cached.
        try:
            slot.captured = capture(lambda: self._passes(slot), self._pool)
        except RuntimeError as error:
            raise NotCapturable(f"a capture failed ({str(error).splitlines()[0]})") from error


@contextmanager
def _refusing_waits() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
            torch.cuda.set_sync_debug_mode("error")
        yield
    except RuntimeError as error:
        if "synchronizing CUDA operation" in str(error):
            raise NotCapturable("the model or its loss waits for the device") from error
        raise
    finally:
        torch.cuda.set_sync_debug_mode(before)
