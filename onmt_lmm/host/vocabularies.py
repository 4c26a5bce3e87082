"""The host's vocabularies, with inventories of our own for characters and trigrams."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import pyonmttok
from onmt.constants import DefaultTokens
from onmt.inputters import build_vocab
from onmt.modules.embeddings import prepare_pretrained_embeddings
from onmt.transforms import get_specials, get_transforms_cls

from onmt_lmm.host.corpora import Corpus
from onmt_lmm.host.settings import Kind
from onmt_lmm.host.tokenisation import Codec
from onmt_lmm.text.inventory import Inventory, vocabulary_characters


def build(opt: Namespace, corpora: Sequence[Corpus]) -> dict:
    kind = Kind.of(opt)
    specials = get_specials(opt, get_transforms_cls(sorted(opt._all_transform)))
    if not kind.spelt:
        vocabs = build_vocab(opt, specials)
    else:
        vocabs = build_vocab(Namespace(**{**vars(opt), "share_vocab": True}), specials)
        # The vocabulary file can lack characters of the text: it may be built from a sample, and
        # subword models fold case and compatibility forms. Transforms add their own, as a prefix.
        characters = vocabulary_characters(opt.src_vocab if opt.share_vocab else opt.tgt_vocab)
        characters.update(*(corpus.characters for corpus in corpora), *specials["tgt"])
        inventory = Inventory.of(characters)
        vocabs["tgt"] = pyonmttok.build_vocab_from_tokens(inventory.symbols)
        if opt.both_embeddings:
            opt.src_embeddings, opt.both_embeddings = opt.both_embeddings, None
    if kind.source.cut:
        vocabs["src"] = _source_units(opt, corpora, vocabs)
        if opt.both_embeddings:
            opt.tgt_embeddings, opt.both_embeddings = opt.both_embeddings, None
        opt.src_embeddings = None
    prepare_pretrained_embeddings(opt, vocabs)
    return vocabs


def _source_units(opt: Namespace, corpora: Sequence[Corpus], vocabs: dict) -> pyonmttok.Vocab:
    """The commonest in the training text: a file of subwords lacks those that span two."""
    kind, positions, units = Kind.of(opt), Counter[str](), Counter[str]()
    for corpus in corpora:
        codec, pairs = Codec(corpus.transforms, opt, vocabs, kind, corpus.name), corpus.pairs()
        while chunk := [*islice(pairs, 10_000)]:
            positions.update(codec.source_positions(chunk))
    for position, count in positions.items():
        for unit in kind.source.of(position):
            units[unit] += count
    common = (unit for unit, count in units.most_common() if count >= opt.src_words_min_frequency)
    specials = dict.fromkeys([*opt.default_specials, DefaultTokens.UNK, DefaultTokens.PAD])
    every = [*dict.fromkeys([*specials, *common])]
    return pyonmttok.build_vocab_from_tokens(every[: max(opt.src_vocab_size, len(specials))])
