"""Tiny decoders with random weights, and batches for them."""

from dataclasses import replace

import torch
from torch import nn

from onmt_lmm.data.layout import Targets
from onmt_lmm.model.latents import LatentOptions
from onmt_lmm.model.loss import loss
from onmt_lmm.model.shape import DecoderShape, LatentShape, Objective
from onmt_lmm.model.word_decoder import Encoded, WordDecoder
from onmt_lmm.text.inventory import Inventory
from onmt_lmm.text.words import split_words

INVENTORY = Inventory.of("abcde.")
HIDDEN = 12
LATENTS = LatentShape(lemma=5, features=4, mlp=7)
PATTERNS = [[0, 0, 0, 0], [0, 1, 1, 0], [1, 1, 1, 0]]
PAPER = {"norm": False, "attend_first": False, "feed_speller": False}
VARIANTS = {
    "lmm": {"latents": replace(LATENTS, patterns=PATTERNS), "heads": 2},
    "kuma": {"latents": LATENTS},
    "paper": {"latents": LATENTS, **PAPER},
    "hierarchical": {"heads": 5},
    "paper hierarchical": PAPER,
}
TEXTS = ["ab c.", "dddeabc a ab ab e.", "", "c"]
OBJECTIVE = Objective(rho=0.4, lemma_kl=0.1, label_smoothing=0.1)


def spelt(text):
    return [INVENTORY.spell(word) for word in split_words(text)]


def pattern(word):
    return (len(word) - 1) % len(PATTERNS)


class Tiny(nn.Module):
    def __init__(self, variant="lmm"):
        super().__init__()
        shape = DecoderShape(len(INVENTORY), 6, HIDDEN, 0.0, **VARIANTS[variant])
        self.decoder = WordDecoder(shape)
        self.generator = nn.Linear(HIDDEN, len(INVENTORY))

    def forward(self, memory, lengths, texts, sample=False, **added):
        targets = Targets.of([spelt(text) for text in texts], pattern, **added).to(memory.device)
        return self.force(memory, lengths, targets, sample=sample), targets

    def force(self, memory, lengths, targets, **options):
        encoded = Encoded(memory, lengths)
        return self.decoder.teacher_force(
            self.generator, encoded, targets, LatentOptions(**options)
        )

    def sample(self, *batch, **how):
        return self(*batch, **how)[0].words.sample

    def loss(self, *batch, objective=OBJECTIVE, **how):
        return loss(*self(*batch, **how), self.decoder.latents, objective, step=1)


def sources(lengths=(3, 5, 1, 4), device="cpu"):
    """An encoder's output, with noise in its padding too."""
    memory = torch.randn(len(lengths), max(lengths), HIDDEN)
    return memory.to(device), torch.tensor(lengths, device=device)
