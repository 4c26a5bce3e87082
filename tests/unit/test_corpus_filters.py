"""Which pairs are dropped, and why."""

from itertools import product

import pytest

from onmt_lmm.corpora.bitext import Row
from onmt_lmm.corpora.filters import MAX_RATIO, OPTIONAL, PairFilter, fold
from onmt_lmm.corpora.identification import LanguageCheck
from tests.parallel_text import PAIRS

SAMPLE = [Row(line, *pair) for line, pair in enumerate(PAIRS, 1)]


def judge(sample=SAMPLE, languages=("en", "tr"), keep=()):
    check = PairFilter(sample, LanguageCheck(sample, languages), keep, MAX_RATIO)
    return lambda source, target: check.reason(Row(1, source, target), fold(source), fold(target))


@pytest.fixture(scope="module")
def reason():
    return judge()


FAULTY = [
    ("blank", "Hello.", ""),
    ("blank", "…", "Evet."),
    ("markup", "One </s> two", "Bir </s> iki"),
    ("long", "a" * 2501, "b" * 2501),
    ("untranslated", "Save the file", "SAVE THE FILE!"),
    ("length", "No.", "Bunu daha önce hiç kimseye söylemediğimi sen de biliyorsun."),
    ("numbers", "He has 35 books.", "Onun 72 kitabı var."),
    ("language", "Nobody knows the answer to this.", "They would have thought of that themselves."),
    ("language", "Bugün çok güzel bir gün değil mi?", "Yarın öğretmenimizle görüşeceğiz."),
    ("unrelated", PAIRS[0][0], PAIRS[-1][1]),
]


@pytest.mark.parametrize(("expected", "source", "target"), FAULTY, ids=lambda text: text[:15])
def test_each_fault_is_named(reason, expected, source, target):
    assert reason(source, target) == expected


@pytest.mark.parametrize("kept", sorted(set(OPTIONAL) - {"repeat"}))
def test_a_filter_can_be_turned_off(kept):
    reason = judge(keep=[kept])
    assert kept not in {reason(source, target) for _, source, target in FAULTY}


@pytest.mark.parametrize(
    "pair",
    [
        ("Hi!", "Merhaba!"),
        ("It costs 1,500 lira.", "1500 lira tutuyor."),
        ("About 5,000 came.", "5 bin kadarı geldi."),
        ("He has two books.", "Onun 2 kitabı var."),
        ("He has 35 books.", "Onun ٣٥ kitabı var."),
        ("He works at Microsoft.", "Microsoft'ta çalışıyor."),
    ],
)
def test_good_pairs_stay(reason, pair):
    assert reason(*pair) is None


def test_the_sample_s_own_pairs_stay(reason):
    assert {reason(*pair) for pair in PAIRS} == {None}


def test_lengths_are_judged_by_the_corpus_s_own_ratio(reason):
    pair = ("I do not know where he went after the meeting yesterday.", "不知道他昨天会后去哪了。")
    assert judge([Row(1, *pair)], ("en", "zh"))(*pair) is None
    assert reason(*pair) == "length"


@pytest.mark.parametrize(
    ("languages", "reliable", "swapped"),
    [
        (("en", "tr"), True, False),
        (("tur_Latn", "eng_Latn"), True, True),
        (("src", "tgt"), False, False),
        (("en-GB", "en-US"), False, False),
    ],
)
def test_langid_is_trusted_only_where_it_tells_the_sides_apart(languages, reliable, swapped):
    check = LanguageCheck(SAMPLE, languages)
    assert (check.reliable, check.swapped) == (reliable, swapped)


def test_a_corpus_in_one_language_is_not_judged_by_language():
    sample = [Row(1, a[0], b[0]) for a, b in product(PAIRS[:5], PAIRS[-5:])]
    assert not LanguageCheck(sample, ("en", "tr")).reliable


@pytest.mark.parametrize(
    ("first", "second"),
    [("İzmir'e ılık geldi.", "İZMİR’E ILIK GELDİ !"), ("Straße", "STRASSE"), ("οδός.", "ΟΔΌΣ")],
)
def test_folding_ignores_case_and_punctuation(first, second):
    assert fold(first) == fold(second) == fold(first.lower())


@pytest.mark.parametrize(("first", "second"), [("kör", "kor"), ("कम", "काम"), ("a 1", "a 2")])
def test_folding_keeps_marks_and_digits(first, second):
    assert fold(first) != fold(second)
