"""Transplant accuracy: does a word, given another word's features, take that word's ending?"""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from pydantic import BaseModel

from onmt_lmm.api import LatentWord, Spelled
from onmt_lmm.evaluation.tables import Table, plain_table
from onmt_lmm.study.morphology import TaggedWord, is_lexical
from onmt_lmm.text.letters import shared_start
from onmt_lmm.text.words import lower_initial

_Speller = Callable[[Sequence[LatentWord]], Sequence[Spelled]]


class Tally(BaseModel):
    right: int
    tried: int

    def cells(self) -> tuple[str, str]:
        return f"{self.right / self.tried:.1%}" if self.tried else "-", f"{self.tried:,}"


class Transplants(BaseModel):
    lemmas: str  # the analyser or file that they come from
    spelled: Tally  # Only words that the model spells from their own latents take part in trials.
    by_token: Tally
    by_type: Tally
    across_stems: Tally

    def table(self) -> Table:
        rows = [
            ("spelled from own latents", *self.spelled.cells()),
            ("by token", *self.by_token.cells()),
            ("by type", *self.by_type.cells()),
            ("across stems", *self.across_stems.cells()),
        ]
        note = f"Lemmas are from {self.lemmas}."
        return plain_table("Transplant accuracy", ("", "right", "of"), rows, note)


class _Token(NamedTuple):
    word: LatentWord
    form: str
    lemma: str
    ending: Hashable  # the tags, or without tags the letters after those shared with the lemma


class Trial(NamedTuple):
    host: _Token
    donor: _Token
    expected: set[str]


def _token(tagged: TaggedWord) -> _Token:
    form, lemma = lower_initial(tagged.word.text), lower_initial(tagged.lemma)
    ending = tagged.tags or form[shared_start(form, lemma) :]
    return _Token(tagged.word._replace(features=tagged.word.predicted), form, lemma, ending)


def _grouped(tokens: Iterable[_Token], *fields: str) -> dict[tuple, list[_Token]]:
    groups = defaultdict(list)
    for token in tokens:
        groups[tuple(getattr(token, field) for field in fields)].append(token)
    return groups


def trials_of(spell: _Speller, tagged: Iterable[TaggedWord]) -> tuple[Tally, list[list[Trial]]]:
    """How many words are spelled from their own latents, and the trials of each kind with those."""
    tokens = [_token(each) for each in tagged if is_lexical(each.word)]
    own = spell([token.word for token in tokens])
    usable = [token for token, found in zip(tokens, own) if lower_initial(found.text) == token.form]
    by_lemma, by_ending = _grouped(usable, "lemma"), _grouped(usable, "ending")
    by_form, by_cell = _grouped(usable, "lemma", "form"), _grouped(usable, "lemma", "ending")
    choose = random.Random(0).choice

    by_token, by_type, across = [], [], []
    for (lemma, form), hosts in by_form.items():
        others = [t for t in by_lemma[lemma,] if t.form != form and t.ending != hosts[0].ending]
        for donors in _grouped(others, "form").values():
            by_type.append(Trial(choose(hosts), choose(donors), {donors[0].form}))
        for host in hosts if others else ():
            donor = choose(others)
            by_token.append(Trial(host, donor, {donor.form}))
            if strangers := [t for t in by_ending[donor.ending,] if t.lemma != lemma]:
                expected = {t.form for t in by_cell[lemma, donor.ending]} - {form}
                across.append(Trial(host, choose(strangers), expected))
    return Tally(right=len(usable), tried=len(tokens)), [by_token, by_type, across]


def measure_transplants(spell: _Speller, tagged: Iterable[TaggedWord], lemmas: str) -> Transplants:
    """Each trial spells from a host's lemma and context, with a donor's predicted features."""
    spelled, (by_token, by_type, across) = trials_of(spell, tagged)

    def tally(trials: list[Trial]) -> Tally:
        found = spell([t.host.word._replace(features=t.donor.word.features) for t in trials])
        right = sum(lower_initial(f.text) in trial.expected for f, trial in zip(found, trials))
        return Tally(right=right, tried=len(trials))

    return Transplants(
        lemmas=lemmas,
        spelled=spelled,
        by_token=tally(by_token),
        by_type=tally(by_type),
        across_stems=tally(across),
    )
