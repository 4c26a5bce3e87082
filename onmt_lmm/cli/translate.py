"""`onmt_lmm translate`: a document's text is translated, and all else in it stays."""

from __future__ import annotations

import argparse
from functools import partial

from onmt_lmm.api import Rated
from onmt_lmm.cli import translating
from onmt_lmm.cli.options import add_flag, check_files, path
from onmt_lmm.documents.formats import SUFFIXES, suffix_of, translate_document
from onmt_lmm.documents.translator import SegmentTranslator, translations
from onmt_lmm.log import progress
from onmt_lmm.text.files import read_bytes, writing

_AT_ONCE = 256  # sentences, between two reports of progress


def add_options(parser: argparse.ArgumentParser) -> None:
    add, kinds = partial(add_flag, parser), [suffix[1:] for suffix in SUFFIXES]
    add("model", "a checkpoint", type=path, required=True)
    add("src", "the document, whose suffix tells its format", type=path, required=True)
    add("output", "its translation, in the same format", type=path, required=True)
    add("format", "in place of the suffix, as for standard input", choices=kinds)
    add("tgt_lang", "the target language, for PO and XLIFF; by default the model's own")
    translating.add_options(parser)


def run(options: argparse.Namespace) -> None:
    read = [options.model, options.src, options.terms, *(getattr(options, "lexicon", None) or ())]
    check_files(options, read, [options.output])
    suffix, data = suffix_of(str(options.src), options.format), read_bytes(options.src)
    model = translating.loaded(options.model, options)

    def translate(sentences: list[str], rate: bool) -> list[Rated]:
        found: list[Rated] = []
        with progress(None, "Translating", "sentences", len(sentences)) as bar:
            while some := sentences[len(found) : len(found) + _AT_ONCE]:
                found += translations(model, some, rate)
                bar.update(len(some))
        return found

    targets = {target for (_, target), _ in model.directions()}
    language = options.tgt_lang or (targets.pop() if len(targets) == 1 else None)
    translator = SegmentTranslator(model.sentences, translate, language)
    with writing(options.output, binary=True) as output:
        output.write(translate_document(str(options.src), suffix, data, translator))
