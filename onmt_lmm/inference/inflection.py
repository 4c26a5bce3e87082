"""The forms of a word that stands in no sentence.

The lexicon or the training text offers spellings, and the speller helps to choose among them.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from heapq import nlargest
from typing import Literal, NamedTuple

import numpy as np

from onmt_lmm.errors import InputError
from onmt_lmm.inference.forms import Forms
from onmt_lmm.inference.inspection import Features, Form, Inspector, LatentWord
from onmt_lmm.inference.lexicon import Lexicon
from onmt_lmm.text.allomorphs import Allomorphs
from onmt_lmm.text.files import clean
from onmt_lmm.text.letters import folded
from onmt_lmm.text.paradigms import Paradigms
from onmt_lmm.text.tags import Tags, parse_tags, written
from onmt_lmm.text.words import with_initial_of

Origin = Literal["lexicon", "training", "guess"]

_OFFERS = 12  # spellings that the speller scores for one form
_LISTED = 4.0  # nats for a word that the training text has
_SPELLER = 0.5  # the weight of the speller's log-probability, beside the log of the support
_GAPS = 30  # cells that are guessed for a list
_USUAL = 0.3  # the share of similar stems that must have a pattern for it to be guessed
_SURE = 0.3  # the least probability of a form, given its features, unless the lexicon has it
_RARE = 1e-4  # and of those features in the sentence, unless the form is a usual one


class WordForm(NamedTuple):
    text: str
    tags: str  # such as N;LOC;SG, or empty
    features: Features
    origin: Origin


class Inflection:
    def __init__(self, inspector: Inspector, paradigms: Paradigms, lexicon: Lexicon | None) -> None:
        self._inspector, self._paradigms, self._lexicon = inspector, paradigms, lexicon
        self._patterns = inspector.patterns()

    def names(self) -> dict[Features, list[str]]:
        names = self._lexicon.names if self._lexicon else {}
        return {self._patterns[place]: [*map(written, own)] for place, own in names.items()}

    def _class(self, word: str) -> int:
        return self._paradigms.classes[self._paradigms.analyse(word).affix]

    def _form(self, text: str, tags: Tags = (), origin: Origin | None = None) -> WordForm:
        origin = origin or ("training" if self._paradigms.lists(text) else "guess")
        return WordForm(text, written(tags), self._patterns[self._class(text)], origin)

    def _with_tags(self, word: str, tags: str) -> list[WordForm]:
        """The lexicon's forms, of which a cell may have several, or else the likeliest one."""
        if not (self._lexicon and self._lexicon.table.cells):
            raise InputError("tags need a lexicon of the target language: the model has none.")
        table = self._lexicon.table
        cells, lemmas = table.cells_for(parse_tags(tags)), table.entries(word) or [word]
        own = [(cell, form) for each in lemmas for cell, form in table.paradigm(each)]
        found = [self._form(form, cell, "lexicon") for cell, form in own if cell in cells]
        shared = (*(tag for tag in cells[0] if all(tag in cell for cell in cells)),)
        if not (found := found or self._guessed(lemmas[0], {shared: cells})):
            raise InputError(f"no lemma with the tags {tags} is like enough to {word}.")
        return found

    def _paradigm(self, word: str) -> list[WordForm]:
        """The lexicon's forms and guesses for its gaps, or else those that its stem may take."""
        found = []
        if self._lexicon:
            table, analogy = self._lexicon.table, self._lexicon.analogy
            for lemma in table.entries(word) or [word]:
                found += [self._form(form, cell, "lexicon") for cell, form in table.paradigm(lemma)]
                found += self._guessed(lemma, {cell: [cell] for cell in analogy.gaps(lemma, _GAPS)})
        return found or self._of_stem(word)

    def forms(self, word: str, tags: str | None, like: str | None) -> list[WordForm]:
        if not (word := clean(word)) or (" " in word and not self._lexicon):
            raise InputError(f"{word!r} is not one word.")
        if tags is not None and like is not None:
            raise InputError("give either tags or a word to inflect like, and not both.")
        if like is not None:
            return [self._like(word, clean(like))]
        return self._paradigm(word) if tags is None else self._with_tags(word, tags)

    def _like(self, word: str, other: str) -> WordForm:
        """The word with the other's pattern."""
        stem, affix = self._paradigms.analyse(word).stem, self._fitting(word, other)
        offers = self._offers(word, stem, self._paradigms.classes[affix])
        offers[with_initial_of(word, self._allomorphs.inflected(stem, affix))] = sum(
            offers.values()
        )
        return self._form(self._best(word, [offers])[0])

    def spell_like(self, words: Sequence[LatentWord], others: Sequence[str]) -> list[str]:
        """Where new features make the speller write another lemma, the stem is put back."""
        places = (self._paradigms.classes[self._fitting(w.text, o)] for w, o in zip(words, others))
        changed = [w._replace(features=np.array(self._patterns[n])) for w, n in zip(words, places)]

        def keeps_stem(text: str, word: str) -> bool:
            stem = folded(self._paradigms.analyse(word).stem)
            kept = stem[: max(2, len(stem) - 1)]  # Its last letter may change.
            return any(
                folded(each.stem).startswith(kept) for each in self._paradigms.possible(text)
            )

        return [
            text if keeps_stem(text, word.text) else self._like(word.text, other).text
            for word, other, (text, _) in zip(words, others, self._inspector.spell(changed))
        ]

    def _fitting(self, word: str, other: str) -> str:
        return self._allomorphs.fitting(self._paradigms.analyse(other).affix, word)

    @cached_property
    def _allomorphs(self) -> Allomorphs:
        return Allomorphs(self._paradigms)

    @cached_property
    def _affixes(self) -> dict[int, list[str]]:
        found = defaultdict(list)
        for affix, place in self._paradigms.classes.items():
            found[place].append(affix)
        return found

    def _offers(self, word: str, stem: str, place: int) -> dict[str, float]:
        affixes, types = self._affixes[place][:_OFFERS], self._paradigms.ending_types
        return {
            with_initial_of(word, self._allomorphs.inflected(stem, each)): types[each] + 1
            for each in affixes
        }

    def _of_stem(self, word: str) -> list[WordForm]:
        """Those of the training text, and then one for each pattern that similar stems have."""
        paradigms = self._paradigms
        stem, affix = paradigms.analyse(word)
        listed, shares, total = self._allomorphs.listed(stem), defaultdict[int, float](float), 0.0
        own = {paradigms.classes[each] for each in (affix, *listed)}
        for affixes in paradigms.stems.values():
            classes = {paradigms.classes[each] for each in affixes}
            # A stem with many forms says more of what is possible.
            weight = (len(own & classes) / len(own)) ** 4 * (len(classes) - 1)
            total += weight
            for place in classes - own:
                shares[place] += weight
        ranked = nlargest(_GAPS, shares, key=shares.__getitem__)
        usual = [place for place in ranked if shares[place] > _USUAL * total]
        guesses = self._best(word, [self._offers(word, stem, place) for place in usual])
        known = (with_initial_of(word, self._allomorphs.inflected(stem, each)) for each in listed)
        return [*map(self._form, dict.fromkeys([word, *known, *guesses]))]

    def _guessed(self, lemma: str, cells: dict[Tags, Sequence[Tags]]) -> list[WordForm]:
        assert self._lexicon
        analogy = self._lexicon.analogy
        offers = {name: analogy.forms(lemma, own, _OFFERS) for name, own in cells.items()}
        offers = {name: own for name, own in offers.items() if own}
        return [*map(self._form, self._best(lemma, [*offers.values()]), offers)]

    def _best(self, word: str, offers: Sequence[dict[str, float]]) -> list[str]:
        """The likeliest of each set of spellings, given each one's support."""
        texts = [*dict.fromkeys(text for own in offers if len(own) > 1 for text in own)]
        spelled = dict(zip(texts, self._inspector.spelling_log_probs(word, texts)))

        def merit(text: str, support: float) -> float:
            listed = _LISTED * (text != word and self._paradigms.lists(text))
            return math.log(support) + listed + _SPELLER * spelled.get(text, 0.0)

        return [max(own, key=lambda text: merit(text, own[text])) for own in offers]

    def in_context(self, word: LatentWord) -> list[tuple[Form, str]]:
        """What the patterns spell from the word's latents that is a form of it, with any tags.

        A pattern that does not suit the word, such as a verb's for a noun, spells another word or
        one that the speller is unsure of.
        """
        forms, lexicon = Forms(self._paradigms, self._lexicon), self._lexicon
        usual = {folded(form.text) for form in self._of_stem(word.text)}
        lemmas = {*lexicon.table.lemmas(word.text)} if lexicon else set()

        def likely(form: Form) -> bool:
            if form.text == word.text or (lexicon and lemmas & {*lexicon.table.lemmas(form.text)}):
                return True
            if form.log_prob < math.log(_SURE):
                return False
            expected = form.pattern_log_prob > math.log(_RARE)
            return folded(form.text) in usual or (
                expected and form.text in forms.regular(word.text)
            )

        def tags(form: Form) -> str:
            return " ".join(map(written, lexicon.tags_of(form.text, word.text))) if lexicon else ""

        return [(form, tags(form)) for form in self._inspector.inflect(word) if likely(form)]
