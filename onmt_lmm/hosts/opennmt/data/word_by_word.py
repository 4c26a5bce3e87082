"""Letting `onmt_tokenize` remember each word's tokens, where they do not depend on its context."""

from __future__ import annotations

from functools import partial
from itertools import chain

import regex
from onmt.constants import DefaultTokens
from onmt.transforms import Transform
from onmt.transforms.tokenize import ONMTTokenizerTransform

from onmt_lmm.text.memo import memoised

_MODES = ("aggressive", "conservative")
# No other option of pyonmttok may be set: spacers and case markup, for one, look past a space.
_WITHIN_A_WORD = {
    *("mode", "lang", "joiner", "joiner_annotate", "joiner_new", "no_substitution"),
    *("preserve_placeholders", "preserve_segmented_tokens", "segment_case", "segment_numbers"),
    *("segment_alphabet", "segment_alphabet_change"),
}
# A placeholder may hold spaces, and a mark joins the space before it, across what is dropped.
_ACROSS_A_SPACE = regex.compile(r"[｟\p{C}]|\s\p{M}")


def _is_by_word(tokeniser: ONMTTokenizerTransform, side: str) -> bool:
    model = tokeniser.load_models[side]
    shared = model is tokeniser.load_models["src"]
    subwords = tokeniser._get_subword_kwargs("src" if shared else side)
    options = {name for name, value in model.options.items() if value}
    if tokeniser.gpt2_pretok or "sp_model_path" in subwords or subwords.get("bpe_dropout"):
        return False
    return model.options["mode"] in _MODES and options <= _WITHIN_A_WORD


def remember_words(tokeniser: Transform) -> None:
    """The tokens stay the same. Any other transform, and one that samples, is left as it is."""
    if type(tokeniser) is not ONMTTokenizerTransform:
        return
    whole, shared = tokeniser._tokenize, memoised(str)  # one string for each distinct token

    def of_word(side: str, word: str) -> tuple[str, ...]:
        return (*map(shared, tokeniser.tokenize_string(word, side)),)

    sides = [side for side in ("src", "tgt") if _is_by_word(tokeniser, side)]
    remembered = {side: memoised(partial(of_word, side)) for side in sides}

    def tokens(words: list[str], side: str = "src", is_train: bool = False) -> list[str]:
        text = " ".join(words)
        across = not (text.isascii() and text.isprintable()) and _ACROSS_A_SPACE.search(text)
        if across or side not in remembered or DefaultTokens.EOS in text:
            return whole(words, side, is_train)
        return [*chain.from_iterable(map(remembered[side], words))]

    tokeniser._tokenize = tokens
