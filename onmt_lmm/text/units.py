"""A source's positions, which attention sees, and the units that each is made of."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from onmt_lmm.text.lmvr import continues_word
from onmt_lmm.text.words import Split, split_words

# This joins a word's tokens into one. Cleaned text never holds it, since it is white space.
_BOND = "\x1f"
_EDGE = " "  # marks the edge of a word
_MARKS = re.compile("^[￭▁]|(?:￭|@@)$")


@dataclass(frozen=True)
class SourceUnits:
    """The values of `-src_units` and `-src_compose`."""

    units: str = "token"
    compose: str = "none"
    split: Split = split_words

    @property
    def custom(self) -> bool:
        """Whether the encoder's positions are other than the tokens that it looks up."""
        return self.cut or self.composed

    @property
    def cut(self) -> bool:
        """Whether the units are parts of tokens or words, and so have an inventory of their own."""
        return self.units != "token"

    @property
    def composed(self) -> bool:
        return self.compose != "none"

    @property
    def tokenised(self) -> bool:
        """Whether the config's tokeniser has a part in it."""
        return "token" in (self.units, self.compose)

    def positions(self, tokens: Sequence[str], lmvr: bool = False) -> list[str]:
        """From the tokeniser's output if it has a part, and from raw text if not."""
        if not self.tokenised:
            return [*map(str, self.split(" ".join(tokens)))]
        if self.compose != "word":
            return [*tokens]
        spacers = any(token.startswith("▁") for token in tokens)
        words = [*tokens[:1]]
        for before, token in zip(tokens, tokens[1:]):
            if continues_word(token) if lmvr else _one_word(before, token, spacers):
                words[-1] += _BOND + token
            else:
                words.append(token)
        return words

    def of(self, position: str) -> list[str]:
        if self.units == "token":
            return position.split(_BOND)
        if self.units == "char":
            return [*position] if self.composed else [*position, _EDGE]
        padded = _EDGE + position + _EDGE
        return [padded[start : start + 3] for start in range(len(position))]


def _one_word(left: str, right: str, spacers: bool) -> bool:
    """Whether two subwords touch, with no punctuation where they meet but an apostrophe."""
    touch = right[:1] != "▁" if spacers else right[:1] == "￭" or left.endswith(("￭", "@@"))
    edges = _MARKS.sub("", left)[-1:] + _MARKS.sub("", right)[:1]
    inside = all(edge in "'’" or unicodedata.category(edge)[0] in "LMN" for edge in edges)
    return touch and (inside or left == "▁")
