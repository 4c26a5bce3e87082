"""The host's vocabularies, with inventories of our own for characters and trigrams."""

from __future__ import annotations

import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, Callable

import pyonmttok
from onmt.constants import DefaultTokens
from onmt.inputters import build_vocab
from onmt.inputters.inputter import dict_to_vocabs
from onmt.modules.embeddings import prepare_pretrained_embeddings
from onmt.transforms import get_specials, get_transforms_cls

from onmt_lmm.data.corpus import Corpus
from onmt_lmm.data.tags import TaggedLine
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.data.corpora import carried_pipeline
from onmt_lmm.hosts.opennmt.data.pipeline import Pipeline, retokenised
from onmt_lmm.hosts.opennmt.data.tokenisation import tags_of
from onmt_lmm.log import warn
from onmt_lmm.text.inventory import SPECIALS, Inventory, characters_of, vocabulary_counts
from onmt_lmm.text.rare import digest

_SIDES = ("src", "tgt")


def for_run(opt: Namespace, stored: Mapping[str, Any] | None) -> dict:
    """`stored` is the "vocab" of `-train_from`."""
    config, plan = opt.onmt_lmm.model, opt.onmt_lmm_plan
    specials = get_specials(opt, get_transforms_cls(sorted(opt._all_transform)))
    characters = set[str]().union(*(corpus.characters for corpus in plan.corpora))
    if stored and not opt.update_vocab:
        if config.spelled and (new := characters - {" ", *stored["tgt"]}):
            warn(
                f"the checkpoint lacks {len(new)} of the target's characters, such as "
                f"{min(new)}. -update_vocab adds them."
            )
        return dict_to_vocabs(stored)
    if stored and plan.kept_tokeniser:
        vocabs = _extended(stored, opt)
    else:
        files = {"src": opt.src_vocab, "tgt": opt.src_vocab if opt.share_vocab else opt.tgt_vocab}
        read = {path: vocabulary_counts(path) for path in {*files.values()}}
        characters |= characters_of(read[files["tgt"]])
        vocabs = _from_counts({side: read[path] for side, path in files.items()}, opt, specials)
    if config.spelled:
        # The vocabulary file can lack characters of the text: it may be built from a sample, and
        # subword models fold case and compatibility forms. Transforms add their own, as a prefix.
        characters.update(*specials["tgt"], stored["tgt"][len(SPECIALS) :] if stored else ())
        vocabs["tgt"] = pyonmttok.build_vocab_from_tokens(Inventory.of(characters).symbols)
        if opt.both_embeddings:
            opt.src_embeddings, opt.both_embeddings = opt.both_embeddings, None
    if config.source.cut:
        vocabs["src"] = _source_units(opt, vocabs)
        if opt.both_embeddings:
            opt.tgt_embeddings, opt.both_embeddings = opt.both_embeddings, None
        opt.src_embeddings = None
    prepare_pretrained_embeddings(opt, vocabs)
    return vocabs


def _count(
    opt: Namespace,
    pairs_of: Callable[[Corpus], Iterator[tuple[str, ...]]],
    vocabs: dict | None = None,
) -> dict[str, Counter[str]]:
    """Each side's tokens in some pairs of each corpus. With `vocabs`, the filters apply too."""
    counts, config = {side: Counter[str]() for side in _SIDES}, opt.onmt_lmm.model
    for corpus in opt.onmt_lmm_plan.corpora:
        name, entry, pairs = corpus.name, opt.data[corpus.name], pairs_of(corpus)
        if vocabs:
            pipeline = Pipeline(entry["transforms"], opt, config, name, vocabs)
        else:
            pipeline = carried_pipeline(name, opt, config)
        tags = tags_of(entry)
        while lines := [TaggedLine(s, t, tags) for s, t in islice(pairs, 10_000)]:
            for example in pipeline.with_noise(lines, seed=1):
                for side in _SIDES[: 1 if config.spelled else 2]:
                    counts[side].update(retokenised(example[side]))
    positions, counts["src"] = counts["src"], Counter()
    for position, count in positions.items():
        for unit in config.source.of(position):
            counts["src"][unit] += count
    if opt.share_vocab and not config.source.cut:
        counts["src"] += counts["tgt"]
    return counts


def _from_counts(counts: dict[str, dict[str, float]], opt: Namespace, specials: dict) -> dict:
    """The host's, from clean copies that hold no special token to move the special ids."""
    shared = opt.share_vocab or opt.onmt_lmm.model.spelled
    listed = {side: counts[side] for side in _SIDES[: 1 if shared else 2]}
    # A stock `onmt_build_vocab` counts lines as they are stored, and training reads them cleaned.
    for side, recounted in _count(opt, Corpus.untidy_pairs).items():
        more = {token: n for token, n in recounted.items() if n > counts[side].get(token, 0)}
        if more and side in listed:
            listed[side] = dict(sorted({**counts[side], **more}.items(), key=lambda item: -item[1]))
    paths = {f"src_feat{n}": f"{opt.src_vocab}_feat{n}" for n in range(opt.n_src_feats)}
    listed |= {name: vocabulary_counts(path) for name, path in paths.items()}
    with tempfile.TemporaryDirectory() as folder:
        for name, own in listed.items():
            least = getattr(opt, f"{name}_words_min_frequency", 0)
            tokens = [t for t, n in own.items() if n >= least and t not in opt.default_specials]
            if not tokens:
                path = paths.get(name) or getattr(opt, f"{name}_vocab")
                raise InputError(f"{path} holds no token that was counted {least or 1} times.")
            Path(folder, name).write_bytes("".join(f"{token}\n" for token in tokens).encode())
        copies = {f"{side}_vocab": str(Path(folder, side)) for side in _SIDES}
        return build_vocab(Namespace(**{**vars(opt), **copies, "share_vocab": shared}), specials)


def _extended(stored: Mapping[str, Any], opt: Namespace) -> dict:
    """The checkpoint's vocabularies, and the new tokens that its tokeniser finds in the text."""
    lists = dict(stored)
    for side, counts in _count(opt, Corpus.pairs).items():
        known, least = {*map(digest, stored[side])}, getattr(opt, f"{side}_words_min_frequency")
        new = [t for t, n in counts.most_common() if n >= least and digest(t) not in known]
        most = max(len(stored[side]), getattr(opt, f"{side}_vocab_size"))
        lists[side] = [*stored[side], *new][:most]
    if stored["src"] == stored["tgt"]:
        lists["tgt"] = lists["src"]
    return dict_to_vocabs(lists)


def _source_units(opt: Namespace, vocabs: dict) -> pyonmttok.Vocab:
    """The commonest in the training text: a file of subwords lacks those that span two."""
    units = _count(opt, Corpus.pairs, vocabs)["src"]
    common = (unit for unit, count in units.most_common() if count >= opt.src_words_min_frequency)
    specials = dict.fromkeys([*opt.default_specials, DefaultTokens.UNK, DefaultTokens.PAD])
    every = [*dict.fromkeys([*specials, *common])]
    return pyonmttok.build_vocab_from_tokens(every[: max(opt.src_vocab_size, len(specials))])
