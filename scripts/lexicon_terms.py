"""Measure terms with and without tables of forms, and transplants across stems.

    python scripts/lexicon_terms.py model.pt my-corpus en tr test 400 zemberek tr.tsv [other.conllu]

The first table is the analyser's, of the training text, from `form_table.py`. Each table is given
to the model in turn. The analyser alone gives the terms their lemmas and finds those in an output.
"""

import sys
from functools import cache
from itertools import islice

import text_and_terms as base

from onmt_lmm.evaluation.analysers import load_analyser
from onmt_lmm.study.morphology import TaggedWord, is_lexical
from onmt_lmm.study.transplants import trials_of
from onmt_lmm.text.form_table import read_table
from onmt_lmm.text.words import lower_initial

analyser, paths = load_analyser(sys.argv[7]), sys.argv[8:]
known = {base.lower(form): (lemma, tags) for lemma, form, tags in read_table(paths[0]).rows()}


@cache
def analysis(word):
    if word in known:
        return known[word]
    ((lemma, *tags),) = analyser.analyse([word])
    return lemma, (*(tag[1:].upper() for tag in tags),)


def with_terms(chosen, **options):
    lines = [*base.plain]
    for (word, term), uses in chosen.items():
        sources = [base.sources[number] for number, _ in uses]
        for (number, _), line in zip(
            uses, base.model.translate(sources, terms={word: term}, **options)
        ):
            lines[number] = line
    return lines


def report(name, chosen, lines, path):
    wanted = {n: (term, form) for (_, term), uses in chosen.items() for n, form in uses}
    lemmas = read_table(path).lemmas
    exact = {n for n, (_, form) in wanted.items() if form in base.words(lines[n])}
    right = {n for n, (_, form) in wanted.items() if form in base.words(base.plain[n])}
    tabled = {n for n, (term, form) in wanted.items() if term in map(base.lower, lemmas(form))}
    found = sum(base.has(lines[n], term) for n, (term, _) in wanted.items())
    print(
        f"{name}: the lemma in {found / len(wanted):.1%} of {len(wanted)}; the very form in "
        f"{len(exact) / len(wanted):.1%}, and in {len(exact & tabled) / len(tabled):.1%} of the "
        f"{len(tabled)} that {path} has; {len(right - exact)} of {len(right)} right forms lost",
        flush=True,
    )


def transplants():
    model = base.model
    sentences = model.features(*zip(*islice(base.pairs(base.split), 1000)))
    words = (word for sentence in sentences for word in sentence if is_lexical(word))
    tagged = [TaggedWord(word, *analysis(base.lower(word.text))) for word in words]
    _, (*_, trials) = trials_of(model.spell, tagged)
    changed = [t.host.word._replace(features=t.donor.word.features) for t in trials]
    like = model.spell_like([t.host.word for t in trials], [t.donor.form for t in trials])
    for name, texts in (
        ("features", [each.text for each in model.spell(changed)]),
        ("-like", like),
    ):
        right = sum(lower_initial(text) in trial.expected for text, trial in zip(texts, trials))
        print(f"transplants across stems, by {name}: {right / len(trials):.1%} of {len(trials)}")


if __name__ == "__main__":
    base.lemma = lambda word: base.lower(analysis(word)[0])
    terms = base.choose_terms()
    report("no terms", terms, base.plain, paths[0])
    report("terms", terms, with_terms(terms), paths[0])
    for table in paths:
        report("terms and a table", terms, with_terms(terms, lexicon=table), table)
    if analyser.tags:
        transplants()
