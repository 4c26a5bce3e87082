"""How text is split for scoring, by its language or else by its script."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import cache

import regex
from sacrebleu.metrics import BLEU

from onmt_lmm.text.words import has_letter, split_words

log = logging.getLogger(__name__)

# Scripts that put no spaces between words. Line_Break=SA covers Thai, Lao, Khmer and Myanmar.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}\p{Tibetan}\p{Yi}\p{Javanese}]"
_UNSPACED_CHARACTER = regex.compile(rf"((?={_UNSPACED})\X)")
_TOKENISERS = {
    **dict.fromkeys(("zh", "zho", "chi", "cmn", "yue"), "zh"),
    **dict.fromkeys(("ja", "jpn"), "ja-mecab"),
    **dict.fromkeys(("ko", "kor"), "ko-mecab"),
}
_WITHOUT_MECAB = {"ja-mecab": "char", "ko-mecab": "13a"}


def split_text(text: str) -> list[str]:
    """The words and punctuation marks. In a script without spaces, each character is a word."""
    parts = (part for word in split_words(text) for part in _UNSPACED_CHARACTER.split(word.text))
    return list(filter(None, parts))


def words_of(text: str) -> list[str]:
    """The words that hold a letter: no punctuation and no bare numbers."""
    return list(filter(has_letter, split_text(text)))


def is_unspaced(sentences: Sequence[str]) -> bool:
    """Whether most of the text's words are characters of a script without spaces."""
    rest, characters = _UNSPACED_CHARACTER.subn(" ", " ".join(sentences))
    return characters > sum(map(has_letter, rest.split()))


def bleu_tokeniser(reference: Sequence[str], language: str | None = None) -> str:
    """The name of sacreBLEU's tokeniser for a tag such as `zh-CN` or `zho_Hans`.

    If the tag is missing or has no tokeniser of its own, the reference's script decides.
    """
    code = regex.split("[-_]", language or "")[0].lower()
    return _installed(_TOKENISERS.get(code) or _by_script(reference))


def _by_script(reference: Sequence[str]) -> str:
    if not is_unspaced(reference):
        return "13a"
    text = "".join(reference)
    han, kana, every = (
        len(regex.findall(script, text))
        for script in (r"\p{Han}", r"[\p{Hiragana}\p{Katakana}]", _UNSPACED)
    )
    if kana > every / 10:
        return "ja-mecab"
    return "zh" if han > every / 2 else "char"


@cache
def _installed(tokeniser: str) -> str:
    try:
        BLEU(tokenize=tokeniser)
    except RuntimeError:  # sacreBLEU's way of saying that MeCab is missing
        fallback = _WITHOUT_MECAB[tokeniser]
        log.warning(
            f"BLEU uses tok:{fallback}. For tok:{tokeniser}, which is sacreBLEU's choice for this"
            f" language, run: pip install 'sacrebleu[{tokeniser[:2]}]'"
        )
        return fallback
    return tokeniser
