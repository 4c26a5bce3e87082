"""Measure terms with and without a table of forms, and transplants across stems.

    python scripts/lexicon_terms.py model.pt my-corpus en tr test 500 table.tsv readings.tsv

`readings.tsv` is an analyser's table of the training and test text, from `form_table.py`. It gives
the terms their lemmas, and says whether an output has one. The model sees only `table.tsv`.
"""

import sys

import text_and_terms as base

from onmt_lmm.study.morphology import TaggedWord, is_lexical
from onmt_lmm.study.transplants import measure_transplants
from onmt_lmm.text.form_table import read_table

table, readings = map(read_table, sys.argv[7:9])
analyses = {base.lower(row.form): row for row in readings.rows()}
base.lemma = lambda word: base.lower(analyses[word].lemma) if word in analyses else word


def has(line, term):
    """A form that the analyser's table lacks counts if the model's table has it under the lemma."""
    known = {lemma for word in base.words(line) for lemma in table.lemmas(word)}
    return base.has(line, term) or term in map(base.lower, known)


def measure(name, chosen, **options):
    found = {}
    for (word, term), uses in chosen.items():
        sources = [base.sources[number] for number, _ in uses]
        lines = [base.plain[number] for number, _ in uses]
        if name != "no terms":
            lines = base.model.translate(sources, terms={word: term}, **options)
        found.update((number, (term, form, line)) for (number, form), line in zip(uses, lines))
    exact = {n for n, (_, form, line) in found.items() if form in base.words(line)}
    tabled = {n for n, (t, form, _) in found.items() if t in map(base.lower, table.lemmas(form))}
    right = {n for n, (_, form, _) in found.items() if form in base.words(base.plain[n])}
    lemmas = sum(has(line, term) for term, _, line in found.values())
    print(
        f"{name}: the lemma in {lemmas / len(found):.1%} of {len(found)}; the very form in "
        f"{len(exact) / len(found):.1%}, and in {len(exact & tabled) / len(tabled):.1%} of the "
        f"{len(tabled)} that the table has; {len(right - exact)} of {len(right)} right forms lost"
    )
    return found


def transplants():
    sentences = base.model.features(base.sources, base.references)
    words = (word for sentence in sentences for word in sentence if is_lexical(word))
    rows = ((word, analyses.get(base.lower(word.text))) for word in words)
    tagged = [TaggedWord(word, row.lemma, row.tags) for word, row in rows if row]
    print(measure_transplants(base.model.spell, tagged, "the readings", base.model.like))


if __name__ == "__main__":
    terms = base.choose_terms()
    measure("no terms", terms)
    measure("terms", terms)
    measure("terms and the table", terms, lexicon=sys.argv[7])
    transplants()
