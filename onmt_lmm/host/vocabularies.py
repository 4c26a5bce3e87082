"""The host's vocabularies, with an inventory of characters for a target that is spelled."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable

import pyonmttok
from onmt.inputters import build_vocab
from onmt.modules.embeddings import prepare_pretrained_embeddings
from onmt.transforms import get_specials, get_transforms_cls

from onmt_lmm.host.corpora import Corpus
from onmt_lmm.text.inventory import Inventory, vocabulary_characters


def build(opt: Namespace, corpora: Iterable[Corpus], spelt: bool) -> dict:
    specials = get_specials(opt, get_transforms_cls(sorted(opt._all_transform)))
    if not spelt:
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
    prepare_pretrained_embeddings(opt, vocabs)
    return vocabs
