"""Measure how often a lemma that the lexicon lacks gets the right form from its tags.

    python scripts/held_out_forms.py model.pt test 500 tr_boun-ud-dev.conllu tr_boun-ud-test.conllu

A tenth of the lemmas are `dev` and another tenth `test`. The split's lemmas are taken out of the
tables, and a sample of the cells of their nouns, verbs and adjectives is asked for.
"""

import random
import sys
from collections import Counter, defaultdict
from tempfile import NamedTemporaryFile
from zlib import crc32

from onmt_lmm.api import load
from onmt_lmm.errors import InputError
from onmt_lmm.text.form_table import read_table
from onmt_lmm.text.tags import written

PARTS = {"N": "nouns", "NOUN": "nouns", "V": "verbs", "VERB": "verbs", "ADJ": "adjectives"}


def held_out(path, split, most, *tables):
    """The model with the rest of the tables, and each question with its right answers."""
    answers, tenth = defaultdict(set), ["dev", "test"].index(split)
    with NamedTemporaryFile("w", encoding="utf-8") as rest:
        for lemma, form, tags in (row for table in tables for row in read_table(table).rows()):
            if crc32(lemma.lower().encode()) % 10 != tenth:
                rest.write(f"{lemma}\t{form}\t{written(tags)}\n")
            elif tags[0] in PARTS and lemma.isalpha() and lemma.islower():
                answers[lemma, tags].add(form)
        rest.flush()
        model = load(path).with_options(lexicon=rest.name)
    return model, random.Random(1).sample([*answers.items()], min(int(most), len(answers)))


def measure(model, questions):
    right, asked = Counter(), Counter()
    for (lemma, tags), forms in questions:
        try:
            found = model.forms(lemma, written(tags))[0].text
        except InputError:  # No other lemma has these tags.
            found = None
        groups = ["all", PARTS[tags[0]]]
        groups += ["not the lemma itself"] * (lemma not in forms) + ["answered"] * bool(found)
        asked.update(groups)
        right.update(groups * (found in forms))
    for group, count in asked.most_common():
        print(f"{group}: {right[group] / count:.1%} of {count}")


if __name__ == "__main__":
    measure(*held_out(*sys.argv[1:]))
