"""Transplant accuracy: does a word, given another word's features, take that word's ending?"""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from onmt_lmm.evaluation.morphology import Morphology
from onmt_lmm.text.words import has_letter, lower_initial

if TYPE_CHECKING:
    from onmt_lmm.api import LatentWord, Spelled


class Tally(NamedTuple):
    right: int
    tried: int


class Transplants(NamedTuple):
    spelled: Tally  # words that the model spells from their own latents; only those are used
    by_token: Tally
    by_type: Tally
    across_stems: Tally


class _Token(NamedTuple):
    word: LatentWord
    form: str
    lemma: str
    ending: Hashable  # the tags or, from an analyser with none, what follows the lemma's letters


def _token(word: LatentWord, morphology: Morphology) -> _Token:
    form, lemma = lower_initial(word.text), lower_initial(morphology.lemma)
    shared = sum(takewhile(bool, map(str.__eq__, form, lemma)))
    return _Token(
        word._replace(features=word.predicted), form, lemma, morphology.tags or form[shared:]
    )


def _grouped(tokens: Iterable[_Token], *fields: str) -> dict[tuple, list[_Token]]:
    groups = defaultdict(list)
    for token in tokens:
        groups[tuple(getattr(token, field) for field in fields)].append(token)
    return groups


def measure_transplants(
    spell: Callable[[Sequence[LatentWord]], Sequence[Spelled]],
    analysed: Iterable[tuple[LatentWord, Morphology | None]],
) -> Transplants:
    """Each trial spells from one token's lemma and context with another token's features.

    They are the predicted features, which have not seen the word.
    """
    tokens = [_token(w, m) for w, m in analysed if m and has_letter(w.text)]
    own = spell([token.word for token in tokens])
    usable = [token for token, found in zip(tokens, own) if lower_initial(found.text) == token.form]
    by_lemma, by_ending = _grouped(usable, "lemma"), _grouped(usable, "ending")
    by_form, by_cell = _grouped(usable, "lemma", "form"), _grouped(usable, "lemma", "ending")
    choose = random.Random(0).choice

    by_token, by_type, across = [], [], []
    for (lemma, form), hosts in by_form.items():
        others = [t for t in by_lemma[lemma,] if t.form != form and t.ending != hosts[0].ending]
        for donors in _grouped(others, "form").values():
            by_type.append((choose(hosts), choose(donors), {donors[0].form}))
        for host in hosts if others else ():
            donor = choose(others)
            by_token.append((host, donor, {donor.form}))
            if strangers := [t for t in by_ending[donor.ending,] if t.lemma != lemma]:
                expected = {t.form for t in by_cell[lemma, donor.ending]} - {form}
                across.append((host, choose(strangers), expected))

    def tally(trials: list[tuple[_Token, _Token, set[str]]]) -> Tally:
        found = spell(
            [host.word._replace(features=donor.word.features) for host, donor, _ in trials]
        )
        return Tally(
            sum(lower_initial(f.text) in trial[2] for f, trial in zip(found, trials)), len(trials)
        )

    return Transplants(Tally(len(usable), len(tokens)), *map(tally, (by_token, by_type, across)))
