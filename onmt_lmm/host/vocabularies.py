"""The host's vocabularies, with inventories of our own for characters and trigrams."""

from __future__ import annotations

import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pyonmttok
from onmt.constants import DefaultTokens
from onmt.inputters import build_vocab
from onmt.modules.embeddings import prepare_pretrained_embeddings
from onmt.transforms import get_specials, get_transforms_cls

from onmt_lmm.errors import InputError
from onmt_lmm.host.corpora import Corpus
from onmt_lmm.host.settings import Kind
from onmt_lmm.host.tokenisation import Codec
from onmt_lmm.text.inventory import SPECIALS, Inventory, vocabulary, vocabulary_characters


def build(opt: Namespace, corpora: Sequence[Corpus], known: Sequence[str] = ()) -> dict:
    """A target that is spelled keeps the characters among the `known` symbols."""
    kind = Kind.of(opt)
    specials = get_specials(opt, get_transforms_cls(sorted(opt._all_transform)))
    if not kind.spelt:
        vocabs = _from_files(opt, specials)
    else:
        vocabs = _from_files(Namespace(**{**vars(opt), "share_vocab": True}), specials)
        # The vocabulary file can lack characters of the text: it may be built from a sample, and
        # subword models fold case and compatibility forms. Transforms add their own, as a prefix.
        characters = vocabulary_characters(opt.src_vocab if opt.share_vocab else opt.tgt_vocab)
        characters.update(*(corpus.characters for corpus in corpora), *specials["tgt"])
        characters.update(known[len(SPECIALS) :])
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


def _from_files(opt: Namespace, specials: dict) -> dict:
    """The host's, from clean copies that hold no special token to move the special ids."""
    names = {"src": opt.src_vocab} | ({} if opt.share_vocab else {"tgt": opt.tgt_vocab})
    names |= {f"src_feat{n}": f"{opt.src_vocab}_feat{n}" for n in range(opt.n_src_feats)}
    with tempfile.TemporaryDirectory() as folder:
        for name, path in names.items():
            least = getattr(opt, f"{name}_words_min_frequency", 0)
            tokens = [t for t in vocabulary(path, least) if t not in opt.default_specials]
            if not tokens:
                raise InputError(f"{path} holds no token that was counted {least or 1} times.")
            Path(folder, name).write_bytes("".join(f"{token}\n" for token in tokens).encode())
        copies = {f"{side}_vocab": str(Path(folder, side)) for side in ("src", "tgt")}
        return build_vocab(Namespace(**{**vars(opt), **copies}), specials)


def _source_units(opt: Namespace, corpora: Sequence[Corpus], vocabs: dict) -> pyonmttok.Vocab:
    """The commonest in the training text: a file of subwords lacks those that span two."""
    kind, positions, units = Kind.of(opt), Counter[str](), Counter[str]()
    for corpus in corpora:
        codec, pairs = Codec(corpus.transforms, opt, vocabs, kind, corpus.name), corpus.pairs()
        while chunk := [*islice(pairs, 10_000)]:
            positions.update(codec.source_positions(chunk, training=True))
    for position, count in positions.items():
        for unit in kind.source.of(position):
            units[unit] += count
    common = (unit for unit, count in units.most_common() if count >= opt.src_words_min_frequency)
    specials = dict.fromkeys([*opt.default_specials, DefaultTokens.UNK, DefaultTokens.PAD])
    every = [*dict.fromkeys([*specials, *common])]
    return pyonmttok.build_vocab_from_tokens(every[: max(opt.src_vocab_size, len(specials))])
