"""The forms that a lemma may take in the model's target language."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain

from onmt_lmm.inference.lexicon import Lexicon
from onmt_lmm.text.allomorphs import Allomorphs
from onmt_lmm.text.letters import VOWELS, are_kindred, folded, is_vowel, shared_start, unmarked
from onmt_lmm.text.paradigms import Analysis, Paradigms, frame_and_ending, inflected
from onmt_lmm.text.words import lower_initial, with_initial_of

_SHORTEST_STEM, _TELLING_STEM = 3, 4
_FULL = 5  # A stem with so many affixes is real, however short it is: al|mak.
_ANALOGIES = 2  # Two endings go together if this many stems have both.
_REMEMBERED = 1 << 14
_GAPS, _GUESSES = 40, 2  # the cells that are filled for a lemma, and the forms tried for each

# What each change to a lemma costs. Inflection changes marks, lengths and vowels freely (Väter,
# doalu, psem), and consonants only near the stem's end, mostly for their kin (gieđa, kitabı, ruce).
_MARK, _LENGTH, _VOWEL = 0.2, 0.2, 0.6
_KIN, _LATE_CONSONANT, _CONSONANT = 0.4, 1.0, 3.0
_FIRST_LETTER = 1.5  # Bantu prefixes and Celtic mutations change it.
_LATE = 5  # letters from the lemma's end
_PREFIX, _PREFIX_LETTER = 0.6, 0.15  # for one that training did not find
_ENDING, _ENDING_LETTER = 0.15, 0.3  # for each known ending, and each letter of any other
_LOST_LETTER, _LONGEST_LOST = 0.3, 2  # of the lemma's own ending, which may be longer if known
_ALLOWED, _MOST = 0.39, 2.5  # in all: for each letter kept of the lemma but the first, and at most

_SOFT = VOWELS | {*"اويىةٱאהויь"}  # with the letters that write or colour a vowel


class Forms:
    """A lemma's forms from the lexicon, or else by analogy with the training text: its affix may
    give way to any that other stems have with it."""

    def __init__(self, paradigms: Paradigms, lexicon: Lexicon | None = None) -> None:
        self._lexicon, self._tabled = lexicon, lru_cache(_REMEMBERED)(self._from_table)
        self._paradigms, self._beside = paradigms, defaultdict(list)
        for affixes in paradigms.stems.values():
            for affix in affixes:
                self._beside[affix].append(affixes)
        self._affixes = lru_cache(_REMEMBERED)(self._affixes_in_table)
        self._partners = cache(self._partners_of)
        self._endings = {folded(frame_and_ending(affix)[1]) for affix in paradigms.endings}
        self.regular = lru_cache(_REMEMBERED)(self._regular)
        self.folded = lru_cache(_REMEMBERED)(self._folded)
        self.plausible = lru_cache(_REMEMBERED)(self._plausible)

    def _partners_of(self, affix: str) -> list[str]:
        counts = Counter(other for affixes in self._beside.get(affix, ()) for other in affixes)
        return [other for other, count in counts.items() if count >= _ANALOGIES]

    def _analyses(self, lemma: str) -> list[Analysis]:
        """Its own, and any with a shorter stem and an affix which several stems have.

        A lemma whose stem is very short, or unknown, may have no affix at all.
        """
        own, whole = self._paradigms.analyse(lemma), Analysis(lower_initial(lemma), "")
        listed = self._paradigms.listed(own.stem)
        if len(own.stem) < _SHORTEST_STEM and not (own.affix in listed and len(listed) >= _FULL):
            return [whole]
        others = self._paradigms.possible(lemma)
        shorter = (each for each in others if _SHORTEST_STEM <= len(each.stem) < len(own.stem))
        found = [own, *(each for each in shorter if self._partners(each.affix))]
        if listed:
            return found
        # A new name only looks as if it had an ending, unless that is a vowel: Praha, Jānis.
        return [whole, *(each for each in found if not lemma[0].isupper() or _is_vowel(each.affix))]

    def _folded(self, lemma: str) -> set[str]:
        return {*map(folded, self.regular(lemma))}

    def _entries(self, lemma: str) -> Sequence[str]:
        return self._lexicon.table.entries(lemma) if self._lexicon else ()

    def _from_table(self, lemma: str) -> set[str]:
        """Its forms of one word. A name keeps its capital though the table has the common noun."""
        if not self._lexicon:
            return set()
        own = (cell for each in self._entries(lemma) for cell in self._lexicon.table.paradigm(each))
        return {with_initial_of(lemma, form) for _, form in own if " " not in form}

    def _regular(self, lemma: str) -> set[str]:
        """Those that search may write. A treebank has only some, so its gaps are filled."""
        if not (self._lexicon and lemma[-1].isalpha()):
            return self._by_analogy(lemma)
        analogy, tabled = self._lexicon.analogy, self._tabled(lemma)
        guesses = [
            analogy.forms(each, [cell], _GUESSES)
            for each in self._entries(lemma) or [lemma]
            for cell in analogy.gaps(each, _GAPS)
        ]
        if tabled and not guesses:
            return tabled
        others = self._by_analogy(lemma)
        if tabled:
            others = {lemma, *filter(self._paradigms.lists, others)}
        others |= {with_initial_of(lemma, form) for form in chain(*guesses) if " " not in form}
        return tabled | {form for form in others if not self._is_ruled_out(form, lemma)}

    def _is_ruled_out(self, word: str, lemma: str) -> bool:
        """Whether the table has the word only under other lemmas, or spells this form otherwise."""
        if not (self._lexicon and self._tabled(lemma)):
            return False
        if owners := self._lexicon.table.lemmas(word):
            # An analyser gives an ambiguous word one lemma, so one with this stem may be ours too.
            stem = min(shared_start(lemma, form) for form in self._tabled(lemma))
            ambiguous = _TELLING_STEM <= stem <= shared_start(folded(lemma), folded(word))
            return {*owners}.isdisjoint(self._entries(lemma)) and not ambiguous
        return self._paradigms.analyse(word).affix in self._affixes(lemma) - {""}

    def _affixes_in_table(self, lemma: str) -> set[str]:
        return {self._paradigms.analyse(form).affix for form in self._tabled(lemma)}

    def _by_analogy(self, lemma: str) -> set[str]:
        """A stem stands bare only where the training text has it."""
        forms = (
            inflected(stem, other)
            for stem, own in (self._analyses(lemma) if lemma[-1].isalpha() else [])
            for other in (*filter(None, self._partners(own)), *self._paradigms.listed(stem))
        )
        return {lemma, *(with_initial_of(lemma, f) for f in chain(forms, self._changed(lemma)))}

    def _changed(self, lemma: str) -> Iterator[str]:
        """Forms in the training text whose stem has another last consonant or lacks its vowel."""
        stem, own = self._paradigms.analyse(lemma)
        if len(stem) >= _SHORTEST_STEM and own in self._paradigms.listed(stem):
            yield from (self._allomorphs.inflected(stem, x) for x in self._allomorphs.listed(stem))
            if own and is_vowel(stem[-1]):
                elided = {*self._paradigms.listed(stem[:-1])}.intersection(self._partners(own))
                yield from (inflected(stem[:-1], x) for x in elided if is_vowel(x[:1]) and x[2:])

    @cached_property
    def _allomorphs(self) -> Allomorphs:
        return Allomorphs(self._paradigms)

    def _plausible(self, word: str, lemma: str) -> bool:
        """Whether the word could be a form, with the changes that languages make to a stem."""
        if not (word and any(map(str.isalnum, lemma))) or self._is_ruled_out(word, lemma):
            return False
        if lemma.isupper() or any(map(str.isdigit, lemma)):  # An acronym or a code only gains.
            after = word[len(lemma) : len(lemma) + 1]
            return word.startswith(lemma) and not (after.isupper() or after.isdigit())
        ours, theirs = self._paradigms.analyse(lemma), self._paradigms.analyse(word)
        if ours.stem == theirs.stem and len(self._paradigms.listed(ours.stem)) >= _FULL:
            return True
        # Short stems lie close together. If the lemma's takes this ending itself, the word's is
        # another: geldiler is no form of gül, which has güldiler.
        short = len(ours.stem) <= _SHORTEST_STEM and folded(ours.stem) not in folded(word)
        if short and theirs.affix and theirs.affix in self._paradigms.listed(ours.stem):
            return False
        return any(
            _is_changed_form(each, base, self._endings)
            for base in self._bases(lemma)
            for each in self._bases(word)
        )

    def _bases(self, word: str) -> set[str]:
        """The word without each frame that it may have."""
        possible = self._paradigms.possible(word)
        return {folded(stem + frame_and_ending(affix)[1]) for stem, affix in possible}


def _is_vowel(affix: str) -> bool:
    return VOWELS.issuperset(unmarked(affix).rstrip("sς"))


def _is_changed_form(word: str, lemma: str, endings: Collection[str]) -> bool:
    """Whether the word has enough of the lemma, by a weighted edit distance."""
    theirs, ours = ([unmarked(letter)[:1] for letter in each] for each in (word, lemma))
    tails = _ending_costs(word, endings)
    # Of turning the lemma's letters so far into each start of the word.
    costs = [0.0, *(_PREFIX + _PREFIX_LETTER * size for size in range(1, len(word) + 1))]
    for place, letter in enumerate(ours):
        rest = lemma[place + 1 :]
        late = place > 0 and len(rest) < _LATE
        lost = _gap_cost(ours, place, late)
        before, costs = costs, [costs[0] + lost]
        for at, other in enumerate(theirs):
            change = _change_cost(letter, other, late) or _MARK * (lemma[place] != word[at])
            change = change if place or at else min(change, _FIRST_LETTER)
            gained = _gap_cost(theirs, at, late)
            costs.append(min(before[at] + change, before[at + 1] + lost, costs[at] + gained))
        if len(rest) <= _LONGEST_LOST or rest in endings:
            total = _LOST_LETTER * len(rest) + min(map(sum, zip(costs, tails)))
            if total <= min(_ALLOWED * place, _MOST):
                return True
    return False


def _change_cost(old: str, new: str, late: bool) -> float:
    if old == new:
        return 0.0
    if old in _SOFT and new in _SOFT:
        return _VOWEL
    return _CONSONANT if not late else _KIN if are_kindred(old, new) else _LATE_CONSONANT


def _gap_cost(letters: Sequence[str], at: int, late: bool) -> float:
    """Of a letter that only one of the two words has."""
    if letters[at] in ("", *letters[at - 1 : at]):
        return _LENGTH
    return _VOWEL if letters[at] in _SOFT else _LATE_CONSONANT if late else _CONSONANT


def _ending_costs(word: str, endings: Collection[str]) -> list[float]:
    """Of taking the rest of the word, from each of its places, for endings."""
    costs = [0.0] * (len(word) + 1)
    for at in reversed(range(len(word))):
        known = (costs[end] for end in range(at + 1, len(word) + 1) if word[at:end] in endings)
        unknown = 0.0 if word[at] in "'’:-" else _ENDING_LETTER * (len(word) - at)
        costs[at] = _ENDING + min([unknown, *known])
    return costs
