"""What the second attention has covered so far, and where it looked last (Tu et al. 2016).

It counts attention as it would be without coverage, so no word waits for the one before.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import Past

SHIFTS = (-1, 0, 1, 2, 3)  # from the last word's attention, in source positions


class Coverage(nn.Module):
    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        self.progress = nn.Linear(4, shape.hidden, bias=False)
        self.gates = nn.Linear(shape.hidden, shape.heads * (len(SHIFTS) + 4 + 2 * shape.copy))

    def forward(
        self, vectors: Tensor, scores: Tensor, padding: Tensor, copied: Tensor | None, past: Past
    ) -> tuple[Tensor, Tensor]:
        """The vectors (N, H) with how much of the source is done, and the new scores (N, heads, L).

        `padding` is (N, 1, L), and `copied` (N, 2, L) is what the pointer knows to be covered.
        """
        paid = scores.masked_fill(padding, -torch.inf).softmax(2).mean(1)
        total, last = past.total(paid), past.window(paid, 2)[:, 1]
        places = torch.arange(paid.size(1), device=paid.device)
        centre, covered = (last * places).sum(1, keepdim=True), total.clamp(max=1)
        length = (~padding).sum(2)
        done = torch.stack([total, covered, total.clamp(max=0.25) * 4, last * places], 1).sum(2)
        vectors = vectors + self.progress((2 * done / length).clamp(max=4).to(vectors.dtype) - 1)
        distance = ((places - centre).abs() / 4).log1p()
        features = [covered, total.log1p(), last.cumsum(1), distance]
        shifted = pad(2 * last, (SHIFTS[-1], -SHIFTS[0])).unfold(1, len(places), 1).flip(1)
        parts = [torch.stack(features, 1), shifted, *([] if copied is None else [copied])]
        stacked = torch.cat(parts, 1)
        gates = self.gates(vectors).float().unflatten(1, (scores.size(1), -1))
        return vectors, scores + gates @ stacked
