"""Cutting a text into its paragraphs and sentences, by the rules of its own language."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice
from typing import Callable, NamedTuple

import regex

from onmt_lmm.inference.abbreviations import ORDINAL, ORDINAL_STOP, listed, looks_abbreviated
from onmt_lmm.text.copyable import VERBATIM
from onmt_lmm.text.languages import identifier, language_code
from onmt_lmm.text.rare import COMMON

_SAMPLE = 20_000  # lines
_USUAL = 0.1  # From this share of the training lines, a model has learnt to translate several.
_HEAD_START = 25.0  # nats for the model's language, since one line says little of its own
_LONGEST_ABBREVIATION = 3  # of those that are known only by a number that follows: Abb. 3

_BREAK = re.compile(r"(?<!\s)(\s*[\n\r\v\f\x85\u2028\u2029]\s*)")
_LETTER = regex.compile(r"\p{L}")
_HIDDEN = "\ue000"  # stands for each character of a tag, a placeholder or an address
# Greek asks with a semicolon, and Armenian's stop is often typed as a colon.
_OWN_STOPS = {";": regex.compile(r"\p{Greek}{3}"), ":": regex.compile(r"\p{Armenian}{3}")}
_STOPS = r"[\p{Sentence_Terminal}--[၊]];:"  # Unicode counts the Burmese comma among them.
_CLOSER = rf"[\p{{Pe}}\p{{Pf}}\p{{Pi}}\"'{_HIDDEN}]"
# A stop with what closes after it, and the next word. Only an ASCII stop needs a space.
_END = regex.compile(
    rf"(?P<stop>[{_STOPS}]++)(?:\[\d+\])*+"
    rf"(?:(?<!\p{{ASCII}})[\p{{Pe}}\p{{Pf}}]*+(?! )|{_CLOSER}*+(?: [»›](?= ))?(?= ))"
    rf"(?=[\p{{P}}\p{{S}} ]{{0,9}}(?P<next>[\w{_HIDDEN}]{{0,30}}\.?))",
    regex.VERSION1,
)
_WORD_BEFORE = regex.compile(r"(?r)\w[\w.:,/–-]{0,30}")
_PAIRS = ("()", "[]", "（）", "「」", "『』", "“”", "«»", "»«", '""', "””")
_ENCLOSED = re.compile(
    "|".join(f"{a}[^{a}{b}]*{b}" for a, b in (map(re.escape, pair) for pair in _PAIRS))
    + r"|„[^„“”\"]*[“”\"]|(?<!\w)[‘'](?:[^‘’']|(?<=\w)['’](?=\w))*[’'](?!\w)"
)


class TextStyle(NamedTuple):
    """What the training text shows of its writing. The default is for a text that is not known."""

    several_sentences: bool = False  # on a line of the source
    abbreviations: Sequence[str] = ()  # of the source, without their stop, and with 0 for a number
    dotted_i: bool | None = None  # whether the target's capital of i is İ
    capital_ij: bool = False  # whether the target's capital of ij is IJ, as in Dutch

    @classmethod
    def learn(cls, pairs: Iterable[Sequence[str]], size: int) -> TextStyle:
        sources, targets = zip(*islice(pairs, 0, None, 1 + size // _SAMPLE))
        inner, other = Counter[str](), Counter[str]()
        for *words, final in map(str.split, sources):
            inner.update(_key(word) for word in words if word.endswith("."))
            other[_key(final)] += 1
        short = sorted(word for word, n in inner.items() if n >= COMMON and n > other[word])
        split = Splitter(short, sample=" ".join(sources[:100]))
        several = sum(len(split(line)) > 1 for line in sources)
        text = " ".join(targets)
        return cls(
            several_sentences=several >= _USUAL * len(sources),
            abbreviations=short,
            dotted_i=text.count("ı") > text.count("i") / 10,
            capital_ij=len(re.findall(r"\bIJ[a-z]", text)) > len(re.findall(r"\bIj[a-z]", text)),
        )


def _key(word: str) -> str:
    return regex.sub(r"\d+", "0", regex.sub(r"^\p{P}+|\p{P}+$", "", word).lower())


def masked(text: str) -> str:
    """The text with its tags, placeholders and addresses hidden, and as long as before."""
    return VERBATIM.sub(lambda found: _HIDDEN * len(found[0]), text)


def has_words(text: str) -> bool:
    """Whether it has any letter outside tags, placeholders and addresses."""
    first = text.partition(" ")[0]
    return first.isalpha() or _LETTER.search(masked(text)) is not None


def split_paragraphs(text: str) -> list[str]:
    """The text's lines, and between each two the line breaks and spaces that part them."""
    return [text] if text.isprintable() else _BREAK.split(text.strip())


class Splitter:
    """Cuts a cleaned line into sentences.

    A stop after an abbreviation or an ordinal ends one only before a word that `opens` sentences
    often, as in Punkt (Kiss and Strunk 2006). Which words those are depends on the language. That
    is the one of `languages`, or else is told from the line and a `sample` of the model's source.
    """

    def __init__(
        self,
        abbreviations: Collection[str] = (),
        languages: Collection[str] = (),
        sample: str = "",
        opens: Callable[[str], bool] = lambda word: False,
    ) -> None:
        self._learnt, self._languages = frozenset(abbreviations), languages
        self._sample, self._opens = sample, opens

    def __call__(self, line: str) -> list[str]:
        if not _END.search(line):
            return [line]
        sentences, start = [], 0
        for end in self._ends(masked(line)):
            if _LETTER.search(line, start, end) and _LETTER.search(line, end):
                sentences.append(line[start:end].strip())
                start = end
        return [*sentences, line[start:].strip()]

    def _ends(self, line: str) -> Iterator[int]:
        inside = {at for found in _ENCLOSED.finditer(line) for at in range(*found.span())[1:]}
        language = cache(lambda: self._language(line))
        cased, capitals = not line.islower(), line.isupper()
        for found in _END.finditer(line):
            stop, after = found["stop"], found["next"]
            # Georgian has only lower case, and iPhone or 45th may well come first.
            goes_on = cased and after.islower() and after[0] != after[0].title()
            if goes_on or found.end() in inside:
                continue
            if script := _OWN_STOPS.get(stop[-1]):
                if script.search(line, max(0, found.start() - 30), found.end() + 30):
                    yield found.end()
                continue
            if stop == ".":
                word = _WORD_BEFORE.match(line, 0, found.start())
                doubtful = word and self._takes_stop(word[0], after, capitals, language)
            else:  # "Who is it?" Tom asked.
                doubtful = stop[-1] != "." and line[found.end() - 1] not in stop + _HIDDEN
            if not doubtful or (after.isalpha() and self._opens(after)):
                yield found.end()

    def _takes_stop(
        self, word: str, after: str, capitals: bool, language: Callable[[], str]
    ) -> bool:
        """Whether the word may have a stop of its own."""
        if ORDINAL.fullmatch(word) and ("0" in self._learnt or language() in ORDINAL_STOP):
            return True
        if word[-1].isdigit():
            return False
        acronym = word.isupper() and word.isalpha() and len(word) > 1 and not capitals
        return (
            (looks_abbreviated(word) and not acronym)
            or (after[:1].isdigit() and len(word) <= _LONGEST_ABBREVIATION)
            or _key(word) in self._learnt
            or word in listed(language())
        )

    @cached_property
    def _expected(self) -> set[str]:
        named = {language_code(tag) for tag in self._languages}
        return named or ({identifier().classify(self._sample)[0]} if self._sample else set())

    def _language(self, line: str) -> str:
        if self._languages and len(self._expected) == 1:
            return min(self._expected)
        ranked = identifier().rank(line.lower() if line.isupper() else line)
        return max(ranked, key=lambda each: each[1] + _HEAD_START * (each[0] in self._expected))[0]


def join_sentences(sentences: Iterable[str]) -> str:
    """Scripts with a full-width stop have no space after it, and a line break needs none."""
    text = ""
    for sentence in filter(None, sentences):
        touches = not text or text[-1] in "。！？" or text[-1].isspace() or sentence[0].isspace()
        text += sentence if touches else " " + sentence
    return text
