"""The output head: the next symbol's log-probabilities, for training and search alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Callable

import torch
from torch import Tensor, nn

from onmt_lmm.data.layout import SourceText
from onmt_lmm.model.attention import Source
from onmt_lmm.model.characters.copying import Pointer
from onmt_lmm.model.characters.lexicon import Lexicon
from onmt_lmm.model.characters.memory import WordMemory
from onmt_lmm.model.characters.symbols import PartialWords, Symbols
from onmt_lmm.model.characters.term import NextWords, Term
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import State

ByTerm = dict[str, State]
# From the speller's outputs (M, H) to the generator's logits, and then each term's projection.
Projector = Callable[[Tensor], Sequence[Tensor]]


class OutputHead(nn.Module):
    """The generator's logits, changed by each `Term` among its attributes in turn.

    The host stores the generator apart, so it is an argument here.
    """

    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        self.symbols = Symbols(shape.symbols, shape.symbol_texts)
        self.lexicon = Lexicon(shape, self.symbols) if shape.lexicon else None
        self.pointer = Pointer(shape) if shape.copy else None
        self.memory = WordMemory(shape) if shape.memory else None

    @property
    def terms(self) -> dict[str, Term]:
        return {name: part for name, part in self._modules.items() if isinstance(part, Term)}

    def read(self, source: Source, text: SourceText | None) -> ByTerm:
        return {name: term.read(source, text, self.symbols) for name, term in self.terms.items()}

    def prepare(self, words: NextWords, read: ByTerm) -> ByTerm:
        """The words' surroundings."""
        return {n: term.prepare(words, read[n], self.symbols) for n, term in self.terms.items()}

    def projector(self, generator: nn.Module) -> Projector:
        """Plain linear layers are joined into one product, from today's weights."""
        layers = [generator, *(term.projection for term in self.terms.values())]
        if not all(type(x) is nn.Linear and x.bias is not None for x in layers) or any(
            layer._forward_hooks or layer._forward_pre_hooks for layer in layers
        ):
            return lambda outputs: [layer(outputs) for layer in layers]
        weight, bias = torch.cat([x.weight for x in layers]), torch.cat([x.bias for x in layers])
        sizes = [len(layer.bias) for layer in layers]
        return lambda outputs: nn.functional.linear(outputs, weight, bias).float().split(sizes, 1)

    def forward(self, projected: Sequence[Tensor], around: ByTerm, partial: PartialWords) -> Tensor:
        """(M, V) in float32, with any extra symbols last. A term with no surroundings is idle."""
        logits, *own = (each.float() for each in projected)
        for (name, term), values in zip(self.terms.items(), own):
            if name in around:
                logits = term(logits, values, around[name], partial, self.symbols)
        return logits.log_softmax(-1)
