"""The output head: the next symbol's log-probabilities, for training and search alike."""

from __future__ import annotations

from torch import Tensor, nn


class OutputHead(nn.Module):
    """The host stores the generator, a plain linear layer, apart. So it is an argument here."""

    def forward(self, generator: nn.Module, outputs: Tensor) -> Tensor:
        """(N, V) in float32, from the speller's outputs (N, H)."""
        return generator(outputs).float().log_softmax(-1)
