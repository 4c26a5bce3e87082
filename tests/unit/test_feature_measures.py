"""Transplants and probes, on stand-in models whose features are known to inflect, or not to."""

import itertools

import numpy as np
import pytest

from onmt_lmm.api import LatentWord, Spelled
from onmt_lmm.evaluation.conllu import Treebank
from onmt_lmm.study.densities import density_chart
from onmt_lmm.study.morphology import TaggedWord, from_treebank
from onmt_lmm.study.probes import probe
from onmt_lmm.study.transplants import Tally, measure_transplants
from onmt_lmm.study.zeroing import measure_zeroing

STEMS, ENDINGS = ["ev", "göl", "iş"], ["de", "den", "e"]


def word(stem, ending, text=None, tags=True):
    """Its lemma vector holds the stem and the ending, and its features the stem and the ending."""
    both = np.array([stem, ending])
    latent = LatentWord(text or STEMS[stem] + ENDINGS[ending], both, None, None, both, None)
    return TaggedWord(latent, STEMS[stem], (f"Case={ending}",) if tags else ())


def speller(ending_of):
    return lambda words: [Spelled(STEMS[w.lemma[0]] + ENDINGS[ending_of(w)], 0) for w in words]


@pytest.mark.parametrize("tags", [True, False])
@pytest.mark.parametrize(
    ("ending_of", "within", "across"),
    [
        (lambda w: w.features[1], 1, 1),
        (lambda w: w.lemma[1], 0, 0),
        (lambda w: w.features[1] if w.features[0] == w.lemma[0] else w.lemma[1], 1, 0),
    ],
)
def test_transplants_tell_who_carries_the_ending(ending_of, within, across, tags):
    words = [word(*each, tags=tags) for each in itertools.product(range(3), range(3))]
    words += [word(2, 0, "İşde", tags), word(0, 0, "evlerde", tags), word(0, 0, ".", tags)]
    found = measure_transplants(speller(ending_of), words, "a test")
    assert found.spelled == Tally(right=10, tried=11)
    assert found.by_token == Tally(right=10 * within, tried=10)
    assert found.by_type == Tally(right=18 * within, tried=18)
    assert found.across_stems == Tally(right=10 * across, tried=10)


def test_stem_bleu_forgives_endings_and_not_stems():
    reference = ["Çocuklar bahçede kitapları okudular."]
    bare = measure_zeroing(reference, reference, ["Çocuk bahçe kitap okud."])
    assert bare.bleu.normal == pytest.approx(100) and bare.bleu.zeroed < 15
    assert (bare.stem_bleu.normal, bare.stem_bleu.zeroed) == pytest.approx((100, 100))
    assert measure_zeroing(reference, reference, ["Çocuk bahar kitap okud."]).stem_bleu.zeroed < 50


def test_probes_find_the_category_that_is_there_and_no_other():
    generator, analysed = np.random.default_rng(0), []
    for n in range(300):
        case, number = generator.integers(2, size=2)
        features = np.array([case, *generator.integers(2, size=3)], np.float32)
        lemma = np.array([5 * number, 0], np.float32) + generator.normal(size=2) / 5
        tags = (f"Case={case}", f"Number={number}", f"Number[psor]={n}", "Person=3")
        latent = LatentWord(f"w{n}", lemma, features, None, 1 - features[1:], None)
        analysed.append(TaggedWord(latent, "w", tags))
    case, number = probe(analysed)
    assert (case.category, case.words, case.features, number.lemma) == ("Case", 300, 1, 1)
    assert max(case.lemma, case.shuffled, case.commonest, case.predicted, number.features) < 0.62


def test_a_probe_cannot_score_by_recognising_words():
    labels = np.random.default_rng(0).integers(2, size=60)
    analysed = [
        TaggedWord(LatentWord(f"w{n}", row, row, None, row, None), "w", (f"Case={labels[n]}",))
        for n, row in enumerate(np.eye(60))
    ]
    assert next(probe(analysed * 5)).features < 0.7


def test_a_value_that_one_word_has_is_never_guessed():
    analysed = [
        TaggedWord(LatentWord(f"w{n}", row, row, None, row, None), "w", (f"Case={n == 0}",))
        for n, row in enumerate(np.eye(10))
    ]
    assert next(probe(analysed)).features == 0.9


def test_treebank_words_are_matched_to_ours(tmp_path):
    rows = [
        "1-2 evdeyim _ _ _ _",
        "1 evde ev NOUN _ Case=Loc|Person=3",
        "2 yim i AUX _ Person=1|Tense=Pres",
        "3 vb. vb ADV _ _",
        "4 e e X _ _",
        "5 - - PUNCT _ _",
        "6 posta posta NOUN _ Case=Nom",
    ]
    text = "".join(row.replace(" ", "\t") + "\t_" * 4 + "\n" for row in rows)
    (tmp_path / "a.conllu").write_text(text)
    (parsed,) = Treebank(tmp_path / "a.conllu").align(["evdeyim vb. e-posta"], "a")
    words = [word(0, 0, text).word for text in ("evdeyim", "vb", ".", "e-posta")]
    assert [(t.word.text, t.lemma, t.tags) for t in from_treebank(words, parsed)] == [
        ("evdeyim", "ev", ("Case=Loc", "NOUN", "Person=3", "Tense=Pres")),
        ("e-posta", "posta", ("Case=Nom", "NOUN")),
    ]


def test_the_densities_show_hardkuma_s_point_masses():
    uniform = LatentWord("ev", None, None, None, None, np.ones((2, 3), np.float32))
    axes = density_chart([uniform]).axes
    *between, zero, one = (bar.get_height() for bar in axes[0].patches)
    assert len(axes) == 3
    assert (zero, one, sum(between)) == pytest.approx((1 / 12, 1 / 12, 10 / 12), abs=1e-4)
