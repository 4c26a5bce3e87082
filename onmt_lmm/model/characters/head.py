"""The output head: the next symbol's log-probabilities, for training and search alike."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.data.layout import Packing
from onmt_lmm.model.characters.copying import Pointed, Pointer
from onmt_lmm.model.characters.lexicon import Lexicon
from onmt_lmm.model.characters.memory import Recalled, WordMemory
from onmt_lmm.model.characters.symbols import Symbols
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import select_rows


@dataclass(frozen=True)
class Surroundings:
    """What the head knows of N words beside their vectors: the source, and the words before."""

    pointed: Pointed | None = None
    recalled: Recalled | None = None


class Spelt(NamedTuple):
    """Where M partial words of one length stand in the lexicon, the source and the memory."""

    words: Tensor  # (M,) each one's row of the surroundings
    length: int = -1  # before the start symbol
    nodes: Tensor | None = None
    matches: Tensor | None = None
    nexts: Tensor | None = None


class OutputHead(nn.Module):
    """The host stores the generator, a plain linear layer, apart. So it is an argument here."""

    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        self.symbols = Symbols(shape.symbols, shape.symbol_texts)
        self.lexicon = Lexicon(shape) if shape.lexicon else None
        self.pointer = Pointer(shape) if shape.copy else None
        self.memory = WordMemory(shape) if shape.memory else None

    def follow(self, spelt: Spelt, around: Surroundings, symbols: Tensor) -> Spelt:
        """Adds a symbol (M,) to each partial word. The first is the start symbol."""
        words, length, nodes, matches, nexts = spelt
        length += 1
        folded = self.symbols.folded(symbols) if around.pointed or around.recalled else symbols
        if self.lexicon and length:
            nodes = self.lexicon.follow(nodes if length > 1 else None, symbols)
        elif self.lexicon:
            nodes = torch.zeros_like(symbols)
        if self.pointer and around.pointed:
            matches = self.pointer.follow(matches, around.pointed, words, folded)
        if self.memory and around.recalled:
            written = folded if length == 1 else symbols
            nexts = self.memory.follow(nexts, around.recalled, words, written, length)
        return Spelt(words, length, nodes, matches, nexts)

    def forward(
        self, generator: nn.Module, outputs: Tensor, around: Surroundings, spelt: Spelt
    ) -> Tensor:
        """(M, V) in float32, from the speller's outputs (M, H). Extra symbols come last."""
        return self._log_probs(
            generator, outputs, around, spelt, 0 if spelt.length else len(outputs)
        )

    def teacher_force(
        self,
        generator: nn.Module,
        outputs: Tensor,
        around: Surroundings,
        words: Tensor,
        inputs: Tensor,
        packing: Packing,
        unlisted: Tensor | None = None,
    ) -> Tensor:
        """The same for all the packed symbols of some words, given each one's predecessor."""
        spelt, steps = Spelt(words), []
        for symbols in inputs.split(packing.sizes):
            spelt = self.follow(select_rows(spelt, slice(len(symbols))), around, symbols)
            steps.append(spelt)
        whole = Spelt._make(torch.cat(p) if torch.is_tensor(p[0]) else p[0] for p in zip(*steps))
        return self._log_probs(generator, outputs, around, whole, packing.sizes[0], unlisted)

    def _log_probs(
        self,
        generator: nn.Module,
        outputs: Tensor,
        around: Surroundings,
        spelt: Spelt,
        starting: int,
        unlisted: Tensor | None = None,
    ) -> Tensor:
        """The first `starting` rows are of words that have no symbol yet."""
        logits = generator(outputs).float()
        if self.lexicon:
            logits = self.lexicon(logits, outputs, spelt.nodes, starting, unlisted)
        if self.pointer and around.pointed:
            logits = self.pointer(logits, outputs, around.pointed, spelt.words, spelt.matches)
        if self.memory and around.recalled and spelt.nexts is not None:
            push = self.memory(outputs, around.recalled, spelt.words, spelt.nexts)
            if starting:  # a first letter is pushed in both cases
                first = logits.new_zeros(starting, logits.size(1))
                first = first.scatter_add(1, spelt.nexts[:starting], push[:starting])
                lower = self.symbols.folded(torch.arange(logits.size(1), device=logits.device))
                first = logits[:starting] + first.index_select(1, lower)
                rest = logits[starting:].scatter_add(1, spelt.nexts[starting:], push[starting:])
                logits = torch.cat([first, rest])
            else:
                logits = logits.scatter_add(1, spelt.nexts, push)
        return logits.log_softmax(-1)
