"""Each measure against a value worked out by hand or by sacreBLEU's own interface."""

import json
import math
import random
import statistics
import unicodedata
from collections import namedtuple

import numpy as np
import pytest
from pytest import approx
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.bootstrap import Bootstrap
from onmt_lmm.evaluation.metrics import Metric
from onmt_lmm.evaluation.suite import (
    Evaluation,
    Run,
    System,
    count_words,
    evaluate,
    score_references,
)
from onmt_lmm.evaluation.tables import BETTER, DIFFERENT, WORSE, pair_table, score_tables

Score = namedtuple("Score", "log_prob unknown")

WORDS = [stem + end for stem in ("ev", "göz", "el", "gün") for end in ("", "de", "ler", "lerden")]
REFERENCE = [" ".join(random.Random(n).choices(WORDS, k=8)) + "." for n in range(80)]


def damaged(share, seed=0):
    rng = random.Random(seed)
    return [" ".join("yok" if rng.random() < share else w for w in s.split()) for s in REFERENCE]


def systems(**outputs):
    return [System(name, [Run(lines)]) for name, lines in outputs.items()]


def values(reference, output, **material):
    evaluation = evaluate(reference, systems(only=output), **material)
    return {key: score.value for key, score in evaluation.systems[0].scores.items()}


@pytest.mark.parametrize(("key", "scorer"), [("bleu", BLEU()), ("chrf3", CHRF(beta=3))])
def test_scores_intervals_and_signatures_are_sacrebleus(key, scorer, monkeypatch):
    monkeypatch.delenv("SACREBLEU_SEED", raising=False)
    output = ["", *damaged(0.3)[1:]]
    evaluation = evaluate(REFERENCE, systems(only=output))
    ours = evaluation.systems[0].scores[key]
    assert ours.value == approx(scorer.corpus_score(output, [REFERENCE]).score)
    signature = next(m.signature for m in evaluation.measures if m.key == key)
    assert signature.endswith(str(scorer.get_signature()))
    theirs = scorer.corpus_score(output, [REFERENCE], n_bootstrap=1000)
    assert (ours.high - ours.low) / 2 == approx(theirs._ci, abs=1e-3)


@pytest.mark.parametrize("share", [0.26, 0.3, 0.33])
def test_p_values_are_near_sacrebleus_randomisation_test(share):
    a, b = damaged(0.3, 1), damaged(share, 2)
    _, theirs = PairedTest([("a", a), ("b", b)], {"": BLEU()}, [REFERENCE], "ar", 2000)()
    first, second = (s.scores["bleu"] for s in evaluate(REFERENCE, systems(a=a, b=b)).systems)
    assert second.p_values["a"] == first.p_values["b"]
    assert second.p_values["a"] == approx(theirs["BLEU"][1].p_value, abs=0.05)


def test_a_system_never_differs_from_its_copy():
    twins = systems(a=damaged(0.3), b=damaged(0.3))
    scores = evaluate(REFERENCE, twins, frequencies={"ev": 2}).systems[1].scores
    assert {p for score in scores.values() for p in score.p_values.values()} == {1}


def test_a_lucky_seed_is_not_significant_and_a_steady_gain_is():
    def seeds(name, *shares):
        return System(name, [Run(damaged(share, f"{name}{n}")) for n, share in enumerate(shares)])

    found = [
        seeds("base", 0.4, 0.4, 0.4),
        seeds("lucky", 0.45, 0.45, 0),
        seeds("good", *[0.28] * 3),
    ]
    _, lucky, good = (s.scores["bleu"] for s in evaluate(REFERENCE, found).systems)
    assert lucky.value > good.value
    assert lucky.p_values["base"] > 0.2 > 0.05 > good.p_values["base"]
    each = [BLEU().corpus_score(run.hypotheses, [REFERENCE]).score for run in found[1].runs]
    assert (lucky.value, lucky.spread) == approx((statistics.mean(each), statistics.stdev(each)))
    assert 0 <= lucky.low < lucky.high <= 100


@pytest.mark.parametrize(("seeds", "effect"), [(1, 0), (2, 0.02), (3, 0), (3, 0.02), (3, 0.2)])
def test_equal_systems_are_called_different_about_one_time_in_twenty(seeds, effect):
    rng, bootstrap = np.random.default_rng(0), Bootstrap(100, 200)
    mean = Metric(None, lambda run: np.column_stack([run, np.ones(100)]))

    def system(name):
        return System(name, [rng.normal(rng.normal(0.5, effect), 0.2, 100) for _ in range(seeds)])

    trials = (bootstrap.estimate(mean, [system("a"), system("b")]) for _ in range(400))
    assert 0.005 < np.mean([trial["a"].p_values["b"] < 0.05 for trial in trials]) < 0.09


def test_words_are_counted_without_punctuation_or_numbers():
    counts = count_words(["Ev, ev ve İstanbul'da ev.", "(ev) 1990 ve"])
    assert counts == {"Ev": 1, "ev": 3, "ve": 2, "İstanbul'da": 1}


def test_word_measures():
    found = values(
        ["new1 once often five.", "new2 new3 four"],
        ["new1 new1 often often once!", "new4 new5 new2 five"],
        frequencies={"once": 1, "four": 4, "five": 5, "often": 1000},
    )
    expected = {
        "unseen_rate": 5 / 9,
        "unseen_precision": 2 / 5,  # the second new1 is one too many
        "unseen_recall": 2 / 3,
        "rare_recall": 3 / 5,
        "rare_f1": 2 * 3 / (6 + 5),
        "f1_0": 2 * 2 / (5 + 3),
        "f1_1": 1,
        "f1_2-4": 0,
        "f1_5-9": 0,  # right word, wrong sentence
        "f1_1000+": 2 / 3,
    }
    assert {key: found[key] / 100 for key in expected} == approx(expected)
    assert "f1_10-99" not in found


def test_trigram_divergence():
    # " ab " and " abb " have the trigrams " ab", "ab ", "abb" and "bb " between them.
    p, q = np.array([1.5, 1.5, 0.5, 0.5]) / 4, np.array([1.5, 0.5, 1.5, 1.5]) / 5
    assert values(["ab"], ["abb"])["trigram_kl"] == approx(sum(p * np.log(p / q)))
    assert values(REFERENCE, REFERENCE[::-1])["trigram_kl"] == 0


def test_numbers_and_names_count_only_where_the_reference_copies_them():
    found = values(
        ["Tom 1.500 lirayı Mary'ye verdi.", "Londra'da ٢٠ kişi, 10 000 ev ve üç kedi. I"],
        ["Tom'un 1500 lirası Marie'de.", "London 20 kişi, 1000 ev, 3 kedi."],
        source=["Tom gave Mary 1,500 lira.", "I saw 20 people, 10,000 homes, 3 cats in London."],
    )
    assert (found["numbers"], found["names"]) == approx((200 / 3, 50))


def test_length_and_repeats():
    reference = ["Yavaş yavaş geldi.", "Eve gitti.", "Bir, iki, 3, 3."]
    output = ["Geldi.", "İyi bir ev, iyi bir ev.", "Ev evde ev"]
    evaluation = evaluate(reference, systems(only=output, same=reference))
    only, same = (system.scores for system in evaluation.systems)
    assert (only["repeats"].value, same["repeats"].value) == (2, 1)
    assert (
        "1 in the reference" in next(m for m in evaluation.measures if m.key == "repeats").signature
    )
    assert (only["length_ratio"].value, same["length_ratio"].value) == approx((13 / 15, 1))
    assert only["length_ratio"].value == approx(BLEU().corpus_score(output, [reference]).ratio)


def test_perplexity_leaves_out_for_all_what_one_model_cannot_spell():
    reference = ["ev", "evde", "ξ", "el"]
    chars = [Score(-3.0, 0), Score(-10.0, 0), Score(-20.0, 0), None]
    pieces = [Score(-6.0, 0), Score(-5.0, 0), Score(-0.1, 1), None]
    scored = {"chars": chars, "pieces": pieces, "none": None}
    evaluation = evaluate(
        reference,
        [System(name, [Run(reference, scores)]) for name, scores in scored.items()],
        frequencies={"ev": 1, "el": 1},
    )
    a, b, c = (system.scores for system in evaluation.systems)
    assert (a["perplexity"].value, b["perplexity"].value) == approx(np.exp([13 / 8, 11 / 8]))
    assert (a["perplexity_unseen"].value, b["perplexity_unseen"].value) == approx(np.exp([2, 1]))
    assert "perplexity" not in c
    measure = next(m for m in evaluation.measures if m.key == "perplexity")
    assert measure.support == 2
    assert "less 2 of 4" in measure.signature


def test_blank_lines_are_not_given_to_the_model():
    class Model:
        def score(self, sources, targets):
            return list(zip(sources, targets))

    scores = score_references(Model(), ["a", " ", "c", "d"], ["w", "x", "", "z"])
    assert scores == [("a", "w"), None, None, ("d", "z")]


def test_text_is_compared_in_one_normal_form():
    untidy = [unicodedata.normalize("NFD", s).replace(" ", "\u00a0 ") for s in REFERENCE]
    assert values(REFERENCE, untidy) == values(untidy, REFERENCE) == values(REFERENCE, REFERENCE)


def test_json_round_trip_with_undefined_measures():
    evaluation = evaluate(
        REFERENCE,
        systems(silent=[""] * len(REFERENCE), other=damaged(0.2)),
        source=REFERENCE,
        frequencies={"ev": 3},
    )
    silent = evaluation.systems[0].scores
    assert silent["bleu"].value == 0
    assert not {"unseen_rate", "trigram_kl", "names"} & set(silent)
    document = json.dumps(evaluation.to_json(), allow_nan=False)
    assert Evaluation.from_json(json.loads(document)) == evaluation


@pytest.mark.parametrize(
    ("reference", "found", "material", "message"),
    [
        (["a", "b"], systems(short=["a"]), {}, "short has 1 sentences and the reference 2"),
        (["a"], systems(x=["a"]), {"source": []}, "the source has 0"),
        (["a"], systems(x=["a"]) * 2, {}, "two systems are named x"),
        ([" "], systems(x=["a"]), {}, "no text"),
        (["a"], systems(x=["a"]), {"resamples": 5}, "100 resamples"),
    ],
)
def test_refusals(reference, found, material, message):
    with pytest.raises(InputError, match=message):
        evaluate(reference, found, **material)


def test_tables_mark_wins_and_losses_by_each_measures_direction():
    def system(name, share):
        return System(name, [Run(damaged(share), [Score(-100 * share, 0)] * len(REFERENCE))])

    found = [system("base", 0.3), system("loser", 0.6), system("winner", 0.1)]
    evaluation = evaluate(REFERENCE, found, frequencies=count_words(REFERENCE))
    tables = score_tables(evaluation)
    for group, label in (("quality", "BLEU"), ("vocabulary", "Ppl"), ("vocabulary", "Unseen %")):
        column = [cell.text for cell in tables[group].header].index(label)
        cells = [row[column] for row in tables[group].rows]
        ranked = label != "Unseen %"
        assert [c.mark for c in cells] == ["", *((WORSE, BETTER) if ranked else [DIFFERENT] * 2)]
        assert [c.best for c in cells] == [False, False, ranked]
    name, bleu, *_ = pair_table(evaluation).rows[-1]
    _, loser, winner = (s.scores["bleu"].value for s in evaluation.systems)
    assert (name.text, bleu.mark) == ("winner vs loser", BETTER)
    assert math.isclose(float(bleu.text), winner - loser, abs_tol=0.005)
