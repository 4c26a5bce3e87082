"""`onmt_lmm inflect`: list the forms of a word, as in the upper half of the paper's Table 3."""

from __future__ import annotations

import argparse
import math
import re
from functools import partial

import numpy as np

from onmt_lmm.api import LatentWord, load
from onmt_lmm.cli.options import add_flag, add_model, check_files, count
from onmt_lmm.errors import InputError
from onmt_lmm.study.findings import pattern, shown
from onmt_lmm.study.morphology import is_lexical
from onmt_lmm.text.files import clean
from onmt_lmm.text.words import has_letter, split_words

_TAGS = re.compile(r"(?i).*[._].*|[ap]?[123](sg|pl)")


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser)
    add_model(parser)
    add("sentence", "a source sentence", required=True)
    add("translation", "its translation; by default the model's own")
    add("word", "a word of the translation, or its position from 1; by default each word")
    add("like", "a target word, in whose form each word is spelled, in place of the list")
    add("forms", "list at most this many for a word (20)", type=count, default=20)


def run(options: argparse.Namespace) -> None:
    check_files(options, [options.model], [])
    like_word = options.like and _one_word(options.like)
    model = load(options.model, options.device)
    translation = options.translation or model.translate([options.sentence])[0]
    (words,) = model.features([options.sentence], [translation])
    if not words:
        raise InputError("-sentence or its translation is blank")
    chosen = _chosen(words, options.word)
    print(translation)
    if like_word:
        like = model.analyse(like_word)
        parts = "|".join([like.frame] * bool(like.frame) + [like.stem, like.ending])
        print(f"\nlike {parts}: features {pattern(like.features)}")
        changed = [word._replace(features=np.array(like.features)) for word in chosen]
        for word, spelled in zip(chosen, model.spell(changed)):
            print(f"{word.text} → {spelled.text}")
        return
    endings = model.endings() if model.info.options["lmm_paradigms"] else {}
    for word in chosen:
        forms, width = model.inflect(word), max(len("features"), len(word.features))
        print(f"\n{word.text}: features {pattern(word.features)}; forms: {len(forms)}")
        print(
            f"{'features':{width}}  P(features)  P(form|features)  patterns  form"
            + "  (the pattern's endings)" * bool(endings)
        )
        for form in forms[: options.forms]:
            prior, given = math.exp(form.pattern_log_prob), math.exp(form.log_prob)
            figures = f"{prior:11.3g}  {given:16.3g}  {form.patterns:8}"
            usual = f"  ({shown(endings[form.features], 3)})" if form.features in endings else ""
            print(f"{pattern(form.features):{width}}  {figures}  {form.text}{usual}")


def _one_word(text: str) -> str:
    """Tags such as N;LOC;SG, Case=Loc, A3sg or PL would be analysed as a stem with no ending."""
    words = [word.text for word in split_words(text.strip().removesuffix("."))]
    word = words[0] if len(words) == 1 else ""
    if not has_letter(word) or (word[1:] and word.isupper()) or _TAGS.fullmatch(word):
        raise InputError(
            f"-like takes one word of the target language, as a sentence has it, and not {text!r}."
            " The model has learnt no tags: give a word that has the form you want."
        )
    return word


def _chosen(words: list[LatentWord], asked: str | None) -> list[LatentWord]:
    if asked is None:
        return [*filter(is_lexical, words)]
    by_text = [word for word in words if word.text == clean(asked)]
    by_position = [word for n, word in enumerate(words, 1) if str(n) == clean(asked)]
    if not (by_text or by_position):
        raise InputError(f"-word {asked} is none of: {' '.join(word.text for word in words)}")
    return by_text or by_position
