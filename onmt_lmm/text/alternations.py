"""How the letters of a table's endings and stems follow their neighbours, in any cell.

A rare cell has few lemmas, and so lacks most shapes of its ending. Other cells show what those are.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

from onmt_lmm.text.letters import is_vowel

_LEAST_SEEN, _LEAST_SHARE = 3, 0.6  # of a letter's cases in one context, for a rule
_PEERS = 12  # endings of one cell and shape that are compared

Example = tuple[str, str, str]  # a stem, what its lemma has after it, and what its form has


def _context(before: str, letter: str) -> str:
    """A vowel follows the vowel before it, as in harmony, and a consonant the letter before it."""
    return next(filter(is_vowel, reversed(before)), "") if is_vowel(letter) else before[-1:]


class Alternations:
    def __init__(self, cells: Iterable[Iterable[Example]]) -> None:
        letters = defaultdict[tuple[str, str], Counter[str]](Counter)
        finals = Counter[tuple[str, str]]()
        for examples in cells:
            shapes = defaultdict(list)
            for stem, lost, ending in examples:
                shapes[lost, (*map(is_vowel, ending),)].append((stem, ending))
                if len(lost) == 1 and not is_vowel(lost) and is_vowel(ending[1:2]):
                    finals[lost, ending[0]] += 1
            for peers in shapes.values():
                for one, other in combinations(peers[:_PEERS], 2):
                    for old, context, new in (*_aligned(one, other), *_aligned(other, one)):
                        letters[old, context][new] += 1
        self._rules = {
            key: new
            for key, counts in letters.items()
            for new, count in counts.most_common(1)
            if count >= max(_LEAST_SEEN, _LEAST_SHARE * sum(counts.values()))
        }
        usual = (pair for pair, count in reversed(finals.most_common()) if count >= _LEAST_SEEN)
        self._finals = dict(usual)

    def fitted(self, ending: str, stem: str) -> str:
        """The ending in the shape that it would take after this stem."""
        word = stem
        for letter in ending:
            word += self._rules.get((letter, _context(word, letter)), letter)
        return word[len(stem) :]

    def before_vowel(self, final: str) -> str | None:
        """What this last consonant of a stem may turn into there, as p does in kitabı."""
        return self._finals.get(final)


def _aligned(one: tuple[str, str], other: tuple[str, str]) -> Iterator[tuple[str, str, str]]:
    """Each letter of one ending, with the context of the other's letter and that letter."""
    (_, ours), (stem, theirs) = one, other
    if all(a == b or is_vowel(a) for a, b in zip(ours[1:-1], theirs[1:-1])):
        for at, (old, new) in enumerate(zip(ours, theirs)):
            yield old, _context(stem + theirs[:at], new), new
