"""Why a pair is left out of a data folder, and the checks that look at one pair at a time."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Sequence
from statistics import median

from onmt_lmm.corpora.bitext import MARKUP, Row
from onmt_lmm.corpora.identification import LanguageCheck
from onmt_lmm.corpora.matching import DECISIVE_NATS, MatchCheck
from onmt_lmm.text.files import LONGEST_SENTENCE, LONGEST_WORD, excess

REASONS = {
    "malformed": "the row has more columns than the others, or is not JSON",
    "blank": "a side has no letter or digit",
    "markup": "a side holds </s> or other markup of OpenNMT-py",
    "long": f"a side has over {LONGEST_SENTENCE:,} characters, or a word over {LONGEST_WORD:,}",
    "untranslated": "the sides differ only in case, spaces or punctuation",
    "length": "one side is over -max_ratio times as long as is usual beside the other",
    "numbers": "both sides have numbers, and they share none",
    "language": "a side is in the other side's language",
    "unrelated": "each side lacks the usual translations of the other's words",
    "repeat": "an earlier pair is the same",
    "held-out": "a side is in dev or test, whatever its case, spaces or punctuation",
}
OPTIONAL = ("untranslated", "length", "numbers", "language", "unrelated", "repeat")
MAX_RATIO = 2.0
_SLACK = 10  # characters added to each side's length, since short sentences vary more
_DIGITS = re.compile(r"\d+")


class _Folding(dict[int, str]):
    """A `str.translate` table that keeps letters, marks and digits, and treats İ, I and ı as i."""

    def __missing__(self, code: int) -> str:
        folded = unicodedata.normalize("NFKC", chr(code)).casefold().replace("i\u0307", "i")
        kept = unicodedata.category(chr(code))[0] in "LMN"
        self[code] = folded.replace("ı", "i") * kept
        return self[code]


_FOLDING = _Folding({0x307: ""})  # Python's lower() leaves this dot after the i of İ.


def fold(sentence: str) -> str:
    """Returns what is left of a sentence without its case, spaces and punctuation."""
    return sentence.translate(_FOLDING)


def _numbers(sentence: str) -> set[str]:
    """Returns each run of digits, less its outer zeros, in which 5,000 and 5 thousand differ."""
    runs = ("".join(str(int(digit)) for digit in run) for run in _DIGITS.findall(sentence))
    return {run.strip("0") for run in runs} - {""}


def _share_no_number(source: str, target: str) -> bool:
    ours = _numbers(source)
    theirs = _numbers(target) if ours else ours
    # 1,500 and 1500 are split differently, so one number may be a part of the other.
    return bool(theirs) and not any(a in b or b in a for a in ours for b in theirs)


class PairFilter:
    """Judges pairs by what is usual in a sample of them."""

    def __init__(
        self,
        sample: Sequence[Row],
        languages: LanguageCheck,
        keep: Collection[str],
        max_ratio: float,
    ) -> None:
        ratios = [len(row.target) / len(row.source) for row in sample if row.source and row.target]
        self._scale = median(ratios or [1]) ** 0.5
        self._match = MatchCheck(() if "unrelated" in keep else sample)
        self._languages, self._keep, self._max_ratio = languages, keep, max_ratio

    def reason(self, row: Row, folded_source: str, folded_target: str) -> str | None:
        """Returns the first of `REASONS` that the pair meets by itself."""
        if row.malformed:
            return "malformed"
        if not (folded_source and folded_target):
            return "blank"
        if MARKUP.search(row.source) or MARKUP.search(row.target):
            return "markup"
        if excess(row.source) or excess(row.target):
            return "long"
        if folded_source == folded_target and "untranslated" not in self._keep:
            return "untranslated"
        ratio = (len(row.source) * self._scale + _SLACK) / (len(row.target) / self._scale + _SLACK)
        if max(ratio, 1 / ratio) > self._max_ratio and "length" not in self._keep:
            return "length"
        if "numbers" not in self._keep and _share_no_number(row.source, row.target):
            return "numbers"
        if (log_odds := self._match.log_odds(row.source, row.target)) > DECISIVE_NATS:
            return None
        if "language" not in self._keep and self._languages.misplaced(row.source, row.target):
            return "language"
        return "unrelated" if log_odds < -DECISIVE_NATS else None
