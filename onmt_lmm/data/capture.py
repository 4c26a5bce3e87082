"""Capturing a CUDA graph, for training and for search."""

from __future__ import annotations

from typing import Any, Callable, TypeVar

import torch

from onmt_lmm.text.collector import paused

_Result = TypeVar("_Result")


def is_capturable(decoder: object) -> bool:
    """A subclass does not inherit the promise: it may wait, or use a Python number that changes."""
    return bool(vars(type(decoder)).get("capturable"))


def capture(work: Callable[[], _Result], pool: Any = None) -> tuple[torch.cuda.CUDAGraph, _Result]:
    """On the current stream, which must not be the default one.

    Freeing another graph would spoil the capture, and the collector frees those of a model that is
    no longer used whenever it runs. Other threads, such as NCCL's, may go on using the device.
    """
    graph = torch.cuda.CUDAGraph()
    with paused():
        graph.capture_begin(pool, capture_error_mode="thread_local")
        try:
            return graph, work()
        finally:
            graph.capture_end()
