"""Tiny decoders with random weights, and batches for them."""

from dataclasses import replace
from functools import partial

import torch
from torch import nn

from onmt_lmm.data.layout import SourceText, Targets
from onmt_lmm.model.latents import LatentOptions
from onmt_lmm.model.loss import loss
from onmt_lmm.model.shape import DecoderShape, LatentShape, Objective, TransformerShape
from onmt_lmm.model.word_decoder import Encoded, WordDecoder
from onmt_lmm.search.goals import Goal
from onmt_lmm.search.stepper import Stepper
from onmt_lmm.search.word_beam import WordBeam
from onmt_lmm.text.beginnings import common_beginnings
from onmt_lmm.text.copyable import Copyable
from onmt_lmm.text.dictionary import Entry, Hinter
from onmt_lmm.text.inventory import Inventory
from onmt_lmm.text.rare import digest
from onmt_lmm.text.words import split_words

INVENTORY = Inventory.of("Aabcde.")
HIDDEN = 12
LATENTS = LatentShape(lemma=5, features=4, mlp=7)
PATTERNS = [[0, 0, 0, 0], [0, 1, 1, 0], [1, 1, 1, 0]]
PAPER = {"norm": False, "attend_first": False, "feed_speller": False}
BEGINNINGS = common_beginnings({"ab": 9, "abc": 5, "ae": 5, "a": 2, "c": 7, "dddeabc": 6, ".": 9})
HEAD = {"lexicon": 3, "beginnings": BEGINNINGS, "copy": True, "memory": True, "coverage": True}
DEFAULT = {**HEAD, "speller_attends": True, "dictionary": True}
ENTRIES = {"ab": Entry(4, {"abc": 3, "dddeabc": 1}), "c": Entry(1, {"e": 1})}
HINTER = Hinter({digest(word): entry.sealed(word) for word, entry in ENTRIES.items()}, INVENTORY)
TRANSFORMER = TransformerShape(2, 2, 2, 16, sinusoids="interleaved")
VARIANTS = {
    "lmm": {"latents": replace(LATENTS, patterns=PATTERNS), "heads": 2, **DEFAULT},
    "format 2": {"latents": replace(LATENTS, patterns=PATTERNS), **HEAD},
    "fixed bits": {"latents": replace(LATENTS, patterns=PATTERNS, fixed=True)},
    "paper with the head": {"latents": LATENTS, **PAPER, **HEAD},
    "narrow speller": {"latents": replace(LATENTS, patterns=PATTERNS), "widest_speller": 7, **HEAD},
    "kuma": {"latents": LATENTS},
    "paper": {"latents": LATENTS, **PAPER},
    "hierarchical": {"heads": 5, **DEFAULT},
    "paper hierarchical": PAPER,
    "transformer": {"latents": LATENTS, "heads": 2, "transformer": TRANSFORMER, **HEAD},
}
TEXTS = ["Ab c.", "dddeabc a ab ab e.", "", "c"]
# The tokens of a source of each length.
SOURCES = {1: "c.", 3: "ab c￭ .", 4: "Ab￭ x {0} c", 5: "ddd￭ eab ab e ab"}
OBJECTIVE = Objective(rho=0.4, lemma_kl=0.1, label_smoothing=0.1)


def spelt(text):
    return [INVENTORY.spell(word) for word in split_words(text)]


def pattern(word):
    return (len(word) - 1) % len(PATTERNS)


def copyable(length):
    tokens = SOURCES[length]
    return Copyable.of(tokens.replace("￭ ", ""), tokens.split(), INVENTORY, HINTER)


def encoded(memory, lengths):
    text = SourceText.of([*map(copyable, lengths.tolist())], pattern)
    return Encoded(memory, lengths.to(memory.device), text.to(memory.device))


class Tiny(nn.Module):
    def __init__(self, variant="lmm"):
        super().__init__()
        shape = DecoderShape(len(INVENTORY), 6, HIDDEN, 0.0, **VARIANTS[variant])
        shape = replace(shape, symbol_texts=INVENTORY.symbols)
        self.decoder = WordDecoder(shape)
        if shape.dictionary:  # It starts at zero.
            nn.init.normal_(self.decoder.head.pointer.hints.trust.weight, std=0.1)
        self.generator = nn.Linear(shape.speller, len(INVENTORY))
        self.eval()

    def forward(self, memory, lengths, texts, sample=False, **added):
        targets = Targets.of([spelt(text) for text in texts], pattern, **added).to(memory.device)
        return self.force(memory, lengths, targets, sample=sample), targets

    def force(self, memory, lengths, targets, **options):
        self.train(options.get("sample", False))
        return self.decoder.teacher_force(
            self.generator, encoded(memory, lengths), targets, LatentOptions(**options)
        )

    def sample(self, *batch, **how):
        return self(*batch, **how)[0].words.sample

    def loss(self, *batch, objective=OBJECTIVE, **how):
        return loss(*self(*batch, **how), self.decoder, objective, step=1)


def sources(lengths=(3, 5, 1, 4), device="cpu"):
    """An encoder's output, with noise in its padding too."""
    memory = torch.randn(len(lengths), max(lengths), HIDDEN)
    return memory.to(device), torch.tensor(lengths)


@torch.no_grad()
def searched(model, memory, lengths, beam, limit=4, goals=None, twin=None, replay=None):
    stepper = twin.stepper if twin else Stepper(model.decoder, model.generator)
    read = stepper.decoder.read(encoded(memory, lengths))
    search = WordBeam(stepper, beam, memory.device, twin and partial(twin.next_words, beam))
    goals = goals or [Goal(limit)] * len(lengths)
    return search(read, stepper.decoder.start(read), goals, replay, 64)
