"""Measure a model on text as it comes, and with terms. It needs simplemma.

    python scripts/text_and_terms.py model.pt my-corpus en cs test

Each sentence's term is a random one of the reference's words that has a partner in the source.
Partners are a source word and a lemma that are each other's best match in the training pairs.
Where the model finds that word by itself, it is also given another sentence's lemma for it.
"""

import random
import sys
from collections import Counter, defaultdict
from functools import cache
from itertools import islice, product

import simplemma
from sacrebleu import corpus_bleu, corpus_chrf

from onmt_lmm.api import load
from onmt_lmm.text.files import read_parallel
from onmt_lmm.text.words import split_words

path, folder, source_language, language, split = sys.argv[1:6]
MOST = int(sys.argv[6]) if sys.argv[6:] else None
lemma = cache(lambda word: lower(simplemma.lemmatize(word, language)))


def lower(word):
    return word.replace("İ", "i").lower()


def pairs(name):
    return read_parallel(f"{folder}/{name}.{source_language}", f"{folder}/{name}.{language}")


def words(sentence):
    return [lower(word.text) for word in split_words(sentence) if word.text.isalpha()]


def in_threes(lines):
    return [" ".join(lines[at : at + 3]) for at in range(0, len(lines), 3)]


def caseless_chrf3(lines, gold):
    """Lower case would make a Turkish I an i, so all are read as capitals with no dot on the I."""
    lines, gold = ([line.upper().replace("İ", "I") for line in each] for each in (lines, gold))
    return corpus_chrf(lines, [gold], beta=3).score


def measure_text():
    untouched = model.translate(sources, recase=False, split_sentences=False)
    print(f"{sum(map(str.__ne__, plain, untouched))} ordinary lines change")
    titles = [" ".join(word[:1].upper() + word[1:] for word in line.split()) for line in sources]
    for name, lines, arranged, flag in (
        ("capitals", [line.upper() for line in sources], list, "recase"),
        ("title case", titles, list, "recase"),
        ("three a line", in_threes(sources), in_threes, "split_sentences"),
    ):
        outputs = arranged(plain), model.translate(lines), model.translate(lines, **{flag: False})
        base, on, off = (caseless_chrf3(each, arranged(references)) for each in outputs)
        print(f"{name}: {on / base:.3f} of chrF3 {base:.1f}, and {off / base:.3f} with no -{flag}")


def choose_terms():
    """The sentences of each (source word, lemma), with the reference's form in each."""
    both, counts = Counter(), Counter()
    for source, target in islice(pairs("train"), 30_000):
        sides = {(0, w) for w in words(source)}, {(1, lemma(w)) for w in words(target)}
        counts.update([*sides[0], *sides[1]])
        both.update(product(*sides))

    def dice(word, form):
        a, b = (0, word), (1, lemma(form))
        return 2 * both[a, b] / (counts[a] + counts[b] + 1)

    chosen, chance = defaultdict(list), random.Random(1)
    for number, (left, right) in enumerate(zip(map(words, sources), map(words, references))):
        partners = [
            (word, form)
            for word, form in product(left, right)
            if len(word) > 3
            and len(lemma(form)) > 2
            and left.count(word) == 1
            and dice(word, form)
            >= max(0.05, *(dice(w, form) for w in left), *(dice(word, f) for f in right))
        ]
        if partners:
            word, form = chance.choice(partners)
            chosen[word, lemma(form)].append((number, form))
    return chosen


def has(line, term):
    return term in map(lemma, words(line))


def measure_terms(chosen):
    with_terms, wanted = [*plain], {}
    for (word, term), uses in chosen.items():
        found = model.translate([sources[number] for number, _ in uses], terms={word: term})
        for (number, form), translation in zip(uses, found):
            with_terms[number], wanted[number] = translation, form
    for name, lines in (("no terms", plain), ("terms", with_terms)):
        lemmas = sum(has(lines[n], lemma(form)) for n, form in wanted.items())
        forms = sum(form in words(lines[n]) for n, form in wanted.items())
        print(
            f"{name}: of {len(wanted)} terms, the lemma {lemmas / len(wanted):.1%}, the very form "
            f"{forms / len(wanted):.1%}; BLEU {corpus_bleu(lines, [references]).score:.2f}"
        )
    right = [n for n, form in wanted.items() if form in words(plain[n])]
    lost = sum(wanted[n] not in words(with_terms[n]) for n in right)
    print(f"of {len(right)} forms that were right with no terms, {lost} are lost")


def measure_overruling(chosen):
    chance, stayed = random.Random(1), []
    for (word, own), uses in chosen.items():
        lines = [sources[number] for number, _ in uses if has(plain[number], own)]
        other = chance.choice([term for _, term in chosen if term != own])
        stayed += [has(line, own) for line in model.translate(lines, terms={word: other})]
    print(f"overruled: of {len(stayed)} words of the model, {sum(stayed) / len(stayed):.1%} stay")


model = load(path)
sources, references = map(list, zip(*islice(pairs(split), MOST)))
plain = model.translate(sources)
if __name__ == "__main__":
    measure_text()
    terms = choose_terms()
    measure_terms(terms)
    measure_overruling(terms)
