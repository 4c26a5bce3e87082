"""What the demo prints of its models."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import partial

from onmt_lmm.api import LatentWord, Model
from onmt_lmm.demo.grammar import KINDS, Phrase, conjugate, decline, kind_of, sentence
from onmt_lmm.demo.wordlist import ACTIVITIES, MOTIONS, PLACES
from onmt_lmm.evaluation.tables import Table, plain_table
from onmt_lmm.report.results import ScoredTestSet
from onmt_lmm.text.words import lower_initial, split_words

_EXAMPLES, _LEMMAS = 2, 4
# The first of each list is the form that gives the lemma.
NOUN_FORMS = [
    partial(decline, preposition="in", owner="the", plural=False),
    partial(decline, preposition="from", owner="the", plural=False),
    partial(decline, preposition="to", owner="the", plural=True),
    partial(decline, preposition="in", owner="my", plural=False),
    partial(decline, preposition="from", owner="our", plural=True),
]
VERB_FORMS = [
    partial(conjugate, person="I", tense="past", negative=False),
    partial(conjugate, person="we", tense="past", negative=False),
    partial(conjugate, person="you", tense="present", negative=False),
    partial(conjugate, person="they", tense="future", negative=False),
    partial(conjugate, person="I", tense="future", negative=True),
]
_LEGEND = "* is a word that training never had. (!) is wrong."


def forms(lines: Iterable[str]) -> Counter[str]:
    return Counter(lower_initial(word.text) for line in lines for word in split_words(line))


def _unseen(reference: str, seen: Collection[str]) -> list[str]:
    return [form for form in forms([reference]) if form not in seen]


def examples(test: ScoredTestSet, seen: Collection[str]) -> Table:
    """Shows the first test sentences that need each kind of unseen word, right or wrong."""
    rows: dict[str, list[list[str]]] = {kind: [] for kind in KINDS}
    for line, reference in enumerate(test.references):
        for kind in {*map(kind_of, _unseen(reference, seen)[:1])}:
            outputs = (test.translations[system][line] for system in ("lmm", "bpe"))
            cells = (output + " (!)" * (output != reference) for output in outputs)
            rows[kind].append([kind, test.sources[line], *cells])
    shown = [row for each in rows.values() for row in each[:_EXAMPLES]]
    header = ("Unseen", "English", "The LMM writes", "BPE writes")
    return plain_table("Synthetic held-out sentences", header, shown, "(!) is wrong.")


def scores(test: ScoredTestSet, seen: Collection[str]) -> Table:
    rows = []
    for system in test.evaluation.systems:
        right, needed, written = 0, Counter[str](), Counter[str]()
        for reference, output in zip(test.references, test.translations[system.name]):
            right += output == reference
            for form in _unseen(reference, seen):
                needed[kind_of(form)] += 1
                written[kind_of(form)] += form in forms([output])
        bleu, total = f"{system.scores['bleu'].value:.1f}", len(test.sources)
        kinds = (f"{written[kind]} of {needed[kind]}" for kind in KINDS)
        rows.append((system.name, bleu, f"{right} of {total}", *kinds))
    header = ("System", "BLEU", "Sentences right", *(f"Unseen {kind}s" for kind in KINDS))
    return plain_table("Synthetic test set", header, rows, "Real text is much harder than this.")


def inflections(model: Model, seen: Collection[str]) -> list[Table]:
    """Spells each word from one form's lemma and context, with another word's features.

    The features come from the first word of the list, whose stem never changes. Its ending may
    have several shapes, each with its own pattern, and each lemma takes the one that suits it.
    """
    nouns = [[form(noun) for form in NOUN_FORMS] for noun in PLACES[: _LEMMAS + 1]]
    verbs = [[form(verb) for form in VERB_FORMS] for verb in ACTIVITIES[: _LEMMAS + 1]]

    def as_noun(phrase: Phrase) -> LatentWord:
        verb = (ACTIVITIES if phrase.english.startswith("in ") else MOTIONS)[0]
        source, target = sentence(VERB_FORMS[0](verb), phrase)
        return model.features([source], [target])[0][0]

    def as_verb(phrase: Phrase) -> LatentWord:
        source, target = sentence(phrase, nouns[0][0])
        return model.features([source], [target])[0][1]

    tables = []
    for kind, (donors, *lemmas), latents in (("nouns", nouns, as_noun), ("verbs", verbs, as_verb)):
        hosts, rows = [latents(paradigm[0]) for paradigm in lemmas], []
        for row, donor in enumerate(donors):
            spelled = model.spell_like(hosts, [donor.turkish] * len(hosts))
            cells = (
                _marked(word, paradigm[row].turkish, seen)
                for word, paradigm in zip(spelled, lemmas)
            )
            rows.append((f"{donor.turkish} ({donor.english})", *cells))
        header = ("Features of", *(f"Lemma of {paradigm[0].turkish}" for paradigm in lemmas))
        title = f"Synthetic {kind}: one lemma with other features"
        tables.append(plain_table(title, header, rows, _LEGEND))
    return tables


def _marked(word: str, expected: str, seen: Collection[str]) -> str:
    form = lower_initial(expected)
    if lower_initial(word) != form:
        return f"{word} (!)"
    return expected + "*" * (form not in seen)
