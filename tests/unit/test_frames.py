"""Inducing paradigms whose affixes are not suffixes."""

from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onmt_lmm.text.frames import Frames, framed
from onmt_lmm.text.paradigms import Paradigms, TextSample, frame_and_ending, inflected
from tests import invented


@pytest.fixture(scope="module", params=invented.LANGUAGES)
def language(request):
    train, every = invented.corpus(request.param, 5)
    sample = TextSample.of([each[:2] for each in train], len(train))
    return request.param, Paradigms.learn(sample, 10), every


def test_the_forms_of_a_verb_have_one_stem_whether_seen_or_not(language):
    _, paradigms, every = language
    stems = defaultdict(set)
    for each in every:
        analysis = paradigms.analyse(each.form)
        assert inflected(*analysis) == each.form
        stems[each.stem].add(analysis.stem)
    assert sum(len(found) == 1 for found in stems.values()) >= 0.95 * len(stems)


def test_each_cell_of_the_paradigm_has_a_class_of_its_own(language):
    _, paradigms, every = language
    classes = defaultdict(list)
    for each in every:
        classes[each.cell].append(paradigms.classes[paradigms.analyse(each.form).affix])
    usual = {cell: max(found, key=found.count) for cell, found in classes.items()}
    assert len({*usual.values()}) == len(invented.CELLS)
    assert sum(found.count(usual[cell]) for cell, found in classes.items()) >= 0.97 * len(every)


def test_only_a_language_of_suffixes_has_no_frames(language):
    name, paradigms, _ = language
    frames = {frame_and_ending(affix)[0] for affix in paradigms.endings}
    assert (frames == {""}) == (name == "suffixes with harmony")


@pytest.mark.parametrize(
    "word, frame, base",
    [
        ("walisoma", "wali", "soma"),
        ("kataba", "_a_a", "ktba"),
        ("yaktubu", "ya__u", "ktbu"),
        ("sumulat", "_um", "sulat"),
        ("susulat", "2", "sulat"),
        ("nagsusulat", "nag2", "sulat"),
        ("bukubuku", "*", "buku"),
        ("الكتاب", "ال__ا", "كتب"),
    ],
)
def test_how_frames_are_written(word, frame, base):
    assert Frames([frame]).of(word) == [("", word), (frame, base)]
    assert framed(frame, base) == word


@settings(max_examples=200)
@given(st.text("ab_2*- é", max_size=9))
def test_a_frame_and_its_base_give_the_word_back(word):
    frames = Frames(["a", "ab", "_a", "__b", "a_a_b", "2", "a2", "3", "*", "*-"])
    assert {framed(*each) for each in frames.of(word)} == {word}
