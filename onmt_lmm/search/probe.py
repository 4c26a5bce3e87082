"""A short search that reaches every part of a decoder, for checking a fast path against torch."""

from __future__ import annotations

from functools import partial
from typing import Callable

import torch

from onmt_lmm.data.layout import SourceText
from onmt_lmm.model.word_decoder import Encoded
from onmt_lmm.search.goals import Beam, Goal
from onmt_lmm.search.stepper import Stepper
from onmt_lmm.search.word_beam import WordBeam
from onmt_lmm.text.copyable import Copyable
from onmt_lmm.text.inventory import END_OF_WORD, SPECIALS, Inventory
from onmt_lmm.text.words import split_words


def log_probs(stepper: Stepper, next_words: Callable | None = None) -> list[float]:
    """Of some given translations. They copy, repeat themselves, follow the trie and leave it."""
    decoder, beam, device = stepper.decoder, Beam(1, 2), torch.device("cpu")
    shape, inventory = decoder.shape, Inventory(decoder.shape.symbol_texts)
    listed = sorted(shape.beginnings, key=len)[-1:] if shape.lexicon else []
    letters = "".join(inventory.symbols[len(SPECIALS) :][-3:])
    source = " ".join([*(word.strip() for word in listed if word.strip()), letters * 2, "{0}"])
    copyable = Copyable.of(source, source.split(), inventory)
    known = [
        s for word in map(inventory.spell, split_words(source)) for s in word if s >= len(SPECIALS)
    ]
    words = copyable.spellings if shape.copy else [(*known[:6], END_OF_WORD)]
    chance = torch.Generator().manual_seed(0)
    memory = torch.randn(2, len(source.split()), shape.hidden, generator=chance)
    text = SourceText.of([copyable] * 2) if shape.copy else None
    read = decoder.read(Encoded(memory, torch.tensor([memory.size(1)] * 2), text))
    goals = [Goal(0, start) for start in (words[:1] * 2, words[-2:])]
    search = WordBeam(stepper, beam, device, next_words and partial(next_words, beam))
    return [
        best[0].log_prob if best else torch.nan for best in search(read, decoder.start(read), goals)
    ]
