"""Translations side by side. Marks cover whole words, so Arabic letters stay joined."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from difflib import get_close_matches

from onmt_lmm.report.markup import Html, tag
from onmt_lmm.report.results import HeldOutSet
from onmt_lmm.text.words import Word, split_words

SHOWN = 2000  # sentences; browsers grow slow on longer tables


def side_by_side(test: HeldOutSet, source_language: str, target_language: str) -> Html:
    source_cell = _cell_maker(source_language, test.sources)
    target_cell = _cell_maker(target_language, test.references)
    lines = zip(test.sources[:SHOWN], test.references, *test.translations.values())
    rows = []
    for number, (source, *targets) in enumerate(lines, 1):
        reference, *outputs = map(split_words, targets)
        said = {word.text for output in outputs for word in output}
        missed = ["" if word.text in said else "missed" for word in reference]
        cells = [source_cell([source]), target_cell(_marked(reference, missed))]
        cells += [target_cell(_marked(words, _errors(words, reference))) for words in outputs]
        rows.append(tag("tr", tag("th", str(number)), *cells))
    header = (tag("th", tag("bdi", n)) for n in ("", "Source", "Reference", *test.translations))
    key = tag(
        "p",
        f"{len(rows):,} of {len(test.sources):,} sentences, from each system's first seed. ",
        tag("mark", "Not in the reference", class_="wrong"),
        ", ",
        tag("mark", "spelled much like a reference word that the output lacks", class_="near"),
        ", ",
        tag("mark", "in no system's output", class_="missed"),
        ".",
    )
    table = tag(
        "table",
        tag("thead", tag("tr", *header)),
        tag("tbody", *rows),
        style=f"min-width:{10 * (len(test.translations) + 2)}rem",
    )
    return tag("div", key, tag("div", table, class_="translations", tabindex=0))


def _cell_maker(language: str, sentences: Sequence[str]) -> Callable[[Sequence[str]], Html]:
    """The direction is the whole column's: `dir=auto` errs when a Latin name comes first."""
    kinds = Counter(map(unicodedata.bidirectional, "".join(sentences)))
    direction = "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"
    return lambda content: tag("td", *content, lang=language, dir=direction)


def _errors(output: Sequence[Word], reference: Sequence[Word]) -> list[str]:
    """For each word: nothing if the reference has it still, else whether it is near one."""
    left = Counter(word.text for word in reference)
    lacking = list(left - Counter(word.text for word in output))
    kinds = []
    for word in output:
        left[word.text] -= 1
        if left[word.text] >= 0:
            kinds.append("")
        else:
            kinds.append("near" if get_close_matches(word.text, lacking, cutoff=0.7) else "wrong")
    return kinds


def _marked(words: Sequence[Word], kinds: Sequence[str]) -> list[str]:
    parts, joined = [], True
    for word, kind in zip(words, kinds):
        parts.append("" if joined or word.joins_left else " ")
        parts.append(tag("mark", word.text, class_=kind) if kind else word.text)
        joined = word.joins_right
    return parts
