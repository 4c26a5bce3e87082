"""`onmt_lmm inflect`: list the forms of a word, as in the upper half of the paper's Table 3."""

from __future__ import annotations

import argparse
import math
import re
from functools import partial

from onmt_lmm.api import LatentWord, Model, WordForm, load
from onmt_lmm.cli.options import add_flag, add_lexicon, add_model, check_files, count
from onmt_lmm.errors import InputError
from onmt_lmm.study.findings import pattern, shown
from onmt_lmm.study.morphology import is_lexical
from onmt_lmm.text.files import clean
from onmt_lmm.text.words import has_letter, split_words

_TAGS = re.compile(r"(?i).*[._].*|[ap]?[123](sg|pl)")


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser)
    add_model(parser)
    add("word", "a target word; with -sentence also its position from 1, and by default each word")
    add("sentence", "a source sentence, in whose translation the word stands")
    add("translation", "its translation; by default the model's own")
    add_lexicon(parser)
    add("tags", "spell only the form with these tags of the lexicon, such as 'N;LOC;SG'")
    add("like", "spell only the form that this other target word has")
    add("forms", "list at most this many for a word (20)", type=count, default=20)


def run(options: argparse.Namespace) -> None:
    check_files(options, [options.model, *(options.lexicon or ())], [])
    like = options.like and _one_word(options.like)
    if options.sentence is None and (options.word is None or options.translation):
        raise InputError("give -sentence, or -word with no -translation.")
    if options.tags is not None and (like or not options.lexicon):
        raise InputError("-tags needs a -lexicon that has them, and cannot be used with -like.")
    model = load(options.model, options.device)
    if options.lexicon:
        model = model.with_options(lexicon=options.lexicon)
    if options.sentence is None:
        _print_forms(model.forms(options.word, options.tags, like=like), options.forms)
        return
    translation = options.translation or model.translate([options.sentence])[0]
    (words,) = model.features([options.sentence], [translation])
    if not words:
        raise InputError("-sentence or its translation is blank")
    chosen = _chosen(words, options.word)
    print(translation)
    if like:
        _print_like(model, chosen, like)
        return
    for word in chosen:
        if options.tags is None:
            _print_in_context(model, word, options.forms)
        else:
            print(f"{word.text} → {model.forms(word.text, options.tags)[0].text}")


def _print_forms(forms: list[WordForm], most: int) -> None:
    rows = [(each.text, each.tags, pattern(each.features), each.origin) for each in forms[:most]]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths) if width).rstrip())
    if forms[most:]:
        print(f"and {len(forms) - most:,} more: see -forms")


def _print_like(model: Model, words: list[LatentWord], other: str) -> None:
    like = model.analyse(other)
    parts = "|".join([like.frame] * bool(like.frame) + [like.stem, like.ending])
    print(f"\nlike {parts}: features {pattern(like.features)}")
    for word, spelled in zip(words, model.spell_like(words, [other] * len(words))):
        print(f"{word.text} → {spelled}")


def _print_in_context(model: Model, word: LatentWord, most: int) -> None:
    endings = model.endings() if model.info.options["lmm_paradigms"] else {}
    forms = model.likely_forms(word) if endings else [(each, "") for each in model.inflect(word)]
    width = max(len("features"), len(word.features))
    print(f"\n{word.text}: features {pattern(word.features)}; forms: {len(forms)}")
    print(
        f"{'features':{width}}  P(features)  P(form|features)  patterns  form"
        + "  (the pattern's endings)" * bool(endings)
    )
    for form, tags in forms[:most]:
        prior, given = math.exp(form.pattern_log_prob), math.exp(form.log_prob)
        figures = f"{prior:11.3g}  {given:16.3g}  {form.patterns:8}"
        usual = f"  ({shown(endings[form.features], 3)})" if form.features in endings else ""
        print(f"{pattern(form.features):{width}}  {figures}  {form.text}{usual}  {tags}".rstrip())


def _one_word(text: str) -> str:
    """Tags such as N;LOC;SG, Case=Loc, A3sg or PL would be analysed as a stem with no ending."""
    words = [word.text for word in split_words(text.strip().removesuffix("."))]
    word = words[0] if len(words) == 1 else ""
    if not has_letter(word) or (word[1:] and word.isupper()) or _TAGS.fullmatch(word):
        raise InputError(
            f"-like takes one word of the target language, as a sentence has it, and not {text!r}."
            " The model has learnt no tags: give a word that has the form you want, or -tags"
            " with a -lexicon."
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
