"""A word of the paper's model (Figure 1), whose latents lie between the word GRU and attention.

The default model attends first, and draws the latents of all words at once afterwards.
"""

from __future__ import annotations

from torch import Tensor

from onmt_lmm.data.layout import Grid
from onmt_lmm.model.attention import Source
from onmt_lmm.model.backbones.attentional_gru import AttentionalGRU, GRUState
from onmt_lmm.model.backbones.base import Attended
from onmt_lmm.model.latents import LatentOptions, Latents, LatentSample


def paper_step(
    rnn: AttentionalGRU,
    latents: Latents,
    options: LatentOptions,
    inputs: Tensor,
    state: GRUState,
    source: Source,
    grid: Grid | None = None,
) -> tuple[GRUState, tuple[Attended, LatentSample]]:
    """From the word before, as `rnn.project` gives it, to the speller's first state."""
    hidden = rnn.advance(inputs, state)  # h
    sample = latents.draw(hidden, options)  # the lemma z by eq. 4, and the features f by eq. 5
    word = latents(sample.lemma, sample.features)  # t = dense([z, f])
    attended = rnn.attend(word, source, grid)  # the context c, merged with t
    return GRUState(hidden, attended.vector), (attended, sample)
