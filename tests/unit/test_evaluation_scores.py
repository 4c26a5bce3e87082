"""chrF2, chrF++ and TER agree with sacreBLEU, and outside scores get the same statistics."""

import tracemalloc

import numpy as np
import pytest
from sacrebleu.metrics import CHRF, TER
from sacrebleu.metrics.lib_ter import BeamEditDistance, translation_edit_rate

from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.metrics.edit_distance import EditMatrix
from onmt_lmm.evaluation.metrics.edit_rate import count_edits
from onmt_lmm.evaluation.metrics.outside import read_sentence_scores
from onmt_lmm.evaluation.suite import Run, System, evaluate
from onmt_lmm.evaluation.tables import BETTER, WORSE, pair_table

FIRST = ["Tom bugün saat beşte eve geldi.", "Çocuklar bahçede top oynuyor.", "Hava güzel."]
SECOND = ["Tom eve bugün geldi.", "Bahçede çocuklar oynuyor.", "Bugün hava çok güzel."]
OUTPUT = ["Bugün Tom saat beşte eve gitti.", "Çocuklar oynuyor.", ""]


def scored(references, output, key, **settings):
    found = evaluate(references, [System("a", [Run(output)])], **settings)
    return found.systems[0].scores[key].value, next(m for m in found.measures if m.key == key)


@pytest.mark.parametrize("references", [[FIRST], [FIRST, SECOND]])
@pytest.mark.parametrize(
    ("key", "scorer"), [("chrf2", CHRF()), ("chrf++", CHRF(word_order=2)), ("ter", TER())]
)
def test_scores_and_signatures_are_sacrebleu_s(references, key, scorer):
    value, measure = scored(references, OUTPUT, key)
    assert value == pytest.approx(scorer.corpus_score(OUTPUT, references).score)
    assert measure.signature.endswith(str(scorer.get_signature()))
    assert measure.better == ("lower" if key == "ter" else "higher")


@pytest.mark.parametrize(
    ("reference", "output"), [("我们回家", "他们回家"), ("わたしは", "わたしも"), ("กขคง", "กขคจ")]
)
def test_ter_counts_characters_in_a_script_without_spaces(reference, output):
    assert scored([reference], [output], "ter")[0] == pytest.approx(25)


@pytest.mark.parametrize(("length", "extra"), [(0, 3), (5, 0), (12, 2), (25, 0), (20, 40)])
def test_pruning_changes_no_count_of_edits(length, extra):
    """With 40 extra words in front, sacreBLEU's beam misses the best path."""
    generator = np.random.default_rng(length)
    for _ in range(4):
        reference = [str(word) for word in generator.integers(25, size=length)]
        moved = np.roll(reference, generator.integers(8)).tolist()
        words = ["x"] * extra + [word if generator.random() < 0.8 else "y" for word in moved]
        for pair in ((words, reference), (reference, words)):
            assert count_edits(*pair) == translation_edit_rate(*pair)[0]


@pytest.mark.parametrize(
    "lengths", [(0, 3), (1, 130), (2, 150), (9, 9), (70, 90), (140, 60), (90, 1)]
)
def test_the_banded_distance_is_sacrebleus_before_and_after_a_shift(lengths):
    generator = np.random.default_rng(lengths)
    words, reference = (generator.choice(list("abcdef"), size).tolist() for size in lengths)
    reference[30:] = (words + reference)[: len(reference[30:])]  # The best path leaves the band.
    matrix, theirs = EditMatrix(words, reference), BeamEditDistance(reference)
    assert (matrix.distance, matrix.trace()) == theirs(words)
    for a, b, c in np.sort(generator.integers(len(words) + 1, size=(20, 3))):
        shifted = words[:a] + words[b:c] + words[a:b] + words[c:]
        assert matrix.distance_of(shifted) == theirs(shifted)[0]


def test_memory_grows_with_the_text_and_not_with_its_ngrams():
    generator = np.random.default_rng(0)
    lines = ["".join(generator.choice(list("abcdefgh "), 100)) for _ in range(150)]
    evaluate(lines[:2], [System("a", [Run(lines[:2])])])  # What is loaded once does not count.
    tracemalloc.start()
    evaluate(lines, [System("a", [Run(lines[::-1])])], resamples=100, ter=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150 * 20_000  # The n-grams of one such line take over 100,000 bytes.


def test_outside_scores_get_intervals_and_paired_tests():
    generator = np.random.default_rng(0)
    base, noise = generator.normal(0.7, 0.1, 400), generator.normal(0, 0.01, 400)
    given = {"base": base, "better": base + 0.005 + noise, "same": base + noise - noise.mean()}
    lines = ["a"] * 400
    systems = [System(name, [Run(lines, outside={"M": [*s]})]) for name, s in given.items()]
    systems.append(System("unscored", [Run(lines)]))
    found = evaluate(lines, systems, ter=False)
    own = found.systems[0].scores["outside:M"]
    assert own.value == pytest.approx(base.mean())
    assert own.high - own.low == pytest.approx(2 * 1.96 * base.std() / 20, rel=0.1)
    assert own.p_values["better"] < 0.01 < 0.9 < own.p_values["same"]
    cells = [row[-1] for row in pair_table(found).rows]
    assert (cells[0].mark, cells[1].mark, cells[2].text) == (BETTER, "", "–")
    errors = evaluate(lines, systems[:2], ter=False, lower_is_better=["M"])
    assert pair_table(errors).rows[0][-1].mark == WORSE


COMET = "{0}\tSegment 0\tscore: 0.5000\n{0}\tSegment 1\tscore: -0.2500\n{0}\tscore: 0.1250\n"
OTHER = COMET.format("old/bpe.tr").replace("0.5", "0.9")


@pytest.mark.parametrize(
    "text",
    [
        "0.5\n-0.25",
        "\ufeff 5e-1\r\n\N{MINUS SIGN}.25\r\n\r\n",
        "0,500\n-0,250",
        'Puan\r\n"5,0E-01"\r\n"-0,25"\r\n',
        "COMET\n0.5\n-0.25\n",
        COMET.format("any name"),
        OTHER + COMET.format("old/lmm.tr"),
    ],
)
def test_a_file_of_scores_reads_the_same_in_each_form(tmp_path, text):
    (path := tmp_path / "scores").write_text(text, "utf-8")
    assert read_sentence_scores(path, 2, "lmm.tr") == [0.5, -0.25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5\n0.5\n0.5", "3 scores for 2 sentences"),
        ("", "0 scores for 2 sentences"),
        ("0,5,1\n0,25", "line 1: '0,5,1' is not a number such as 0.84"),
        ("1,0.5\n2,0.25", "line 1: '1,0.5' is not a number"),
        ("0.5\n1,25", "line 2: '1,25' has a comma where other lines have a point"),
        ("1,250\n900", "line 1: '1,250' may have a decimal comma or a thousands separator"),
        ("1,80\n2,75\n3,90", "line 1: '1,80' seems to be a line's number and its score"),
        ("\n0.5", "line 1: '' is not a number"),
        ("0.5\nnan", "line 2: 'nan'"),
        ("nan\n0.5\n0.5", "line 1: 'nan'"),
        (OTHER + COMET.format("b"), r"scores old/bpe\.tr, b\. Which is lmm\.tr"),
    ],
)
def test_a_faulty_file_of_scores_is_explained(tmp_path, text, message):
    (path := tmp_path / "scores").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        read_sentence_scores(path, 2, "lmm.tr")
