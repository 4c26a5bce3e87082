"""Measure how well confidence ranks a model's translations, beside the score of its search.

    python scripts/confidence.py model.pt my-corpus/dev.en my-corpus/dev.cs [sentences]

The nonsense is of made-up words. A word counts as right if the reference has it.
"""

import random
import sys

import numpy as np
from sacrebleu import sentence_chrf
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from onmt_lmm.api import load
from onmt_lmm.text.files import read_parallel
from onmt_lmm.text.words import has_letter, split_words

DOUBTFUL = 0.4  # as on the page
model, pairs, chance = load(sys.argv[1]), [*read_parallel(*sys.argv[2:4])], random.Random(2)
if sys.argv[4:]:
    pairs = chance.sample(pairs, int(sys.argv[4]))
sources, references = zip(*pairs)


def made_up():
    letters = ("bcdfgklmnprstvz", "aeiou", ["", "", "n", "r", "x"])
    words = (
        "".join(chance.choice(some) for _ in range(chance.randint(1, 3)) for some in letters)
        for _ in range(chance.randint(1, 10))
    )
    case = chance.choice([str.capitalize, str.lower])
    return case(" ".join(words)) + chance.choice([".", ""])


every, size = [*sources, *(made_up() for _ in range(100))], len(sources)
rated = model.rate(every)
chrf = [sentence_chrf(each.text, [reference]).score for each, reference in zip(rated, references)]
for name, values in (
    ("confidence", np.array([each.confidence for each in rated])),
    ("score", np.array([best.score for (best,) in model.translate(every, n_best=1)])),
):
    low = np.mean(values[size:] < np.quantile(values[:size], 0.1))
    rho = spearmanr(values[:size], chrf)[0]
    print(f"{name}: Spearman with chrF {rho:.3f}; nonsense in the lowest tenth {low:.0%}")

words = [
    (word.text.strip().casefold() in known, word.confidence)
    for each, reference in zip(rated, references)
    for known in [{word.text.casefold() for word in split_words(reference)}]
    for word in each.words
    if has_letter(word.text)
]
right, values = map(np.array, zip(*words))
marked = values < DOUBTFUL
print(f"words: AUC {roc_auc_score(right, values):.3f}; {marked.mean():.0%} are marked, of which")
print(f"{right[marked].mean():.0%} are right, and {right[~marked].mean():.0%} of the others")
