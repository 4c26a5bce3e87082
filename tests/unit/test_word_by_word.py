"""A tokeniser that remembers words, against the same tokeniser on whole sentences."""

from argparse import Namespace

import pyonmttok
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onmt.transforms.tokenize import ONMTTokenizerTransform

from onmt_lmm.hosts.opennmt.data.word_by_word import remember_words
from onmt_lmm.hosts.opennmt.options import flags

PARTS = [
    *"  ￭▁｟｠％'.,-1aAж中\u0301\u200d\x01\u00a0",
    "lower",
    "NEW EST",
    "</s>",
    "｟a b｠",
    "3.5",
]
OPTIONS = [
    {"mode": "aggressive", "joiner_annotate": True},
    {"mode": "conservative", "joiner_annotate": True, "joiner_new": True, "segment_case": True},
    {"mode": "aggressive", "segment_numbers": True, "preserve_segmented_tokens": True},
    {"mode": "aggressive", "joiner_annotate": True, "segment_alphabet_change": True},
    {"mode": "aggressive", "spacer_annotate": True},
    {"mode": "aggressive", "joiner_annotate": True, "case_markup": True},
    {"mode": "none"},
]


@pytest.fixture(scope="module")
def tokeniser(tmp_path_factory):
    path, learner = str(tmp_path_factory.mktemp("bpe") / "model"), pyonmttok.BPELearner(symbols=8)
    learner.ingest("low lower lowest newer newest " * 3)
    learner.learn(path)

    def made(options, **more):
        own = {"subword_type": "bpe", "subword_model": path, "onmttok_kwargs": options, **more}
        sides = {f"{side}_{name}": value for side in ("src", "tgt") for name, value in own.items()}
        given = {**vars(flags.translation_defaults()), **sides, "seed": 0}
        transform = ONMTTokenizerTransform(Namespace(**{"share_vocab": False, **given}))
        transform.warm_up()
        return transform

    return made


@pytest.mark.parametrize("options", OPTIONS)
def test_the_tokens_are_those_of_the_whole_sentence(tokeniser, options):
    plain, remembering = tokeniser(options), tokeniser(options)
    remember_words(remembering)

    @given(st.lists(st.sampled_from(PARTS), min_size=4).map("".join))
    def check(text):
        example = {"src": text.split(" "), "tgt": text[::-1].split(" ")}
        assert remembering.apply({**example}) == plain.apply({**example})

    check()


def test_a_word_is_cut_once_unless_its_subwords_are_sampled(tokeniser, monkeypatch):
    for alpha, calls in ((0, ["lower"]), (0.5, ["lower lower"] * 2)):
        transform, asked = tokeniser(OPTIONS[0], subword_alpha=alpha), []
        monkeypatch.setattr(transform, "tokenize_string", lambda s, *_, a=asked: a.append(s) or [s])
        remember_words(transform)
        for _ in range(2):
            transform.apply({"src": ["lower", "lower"], "tgt": None}, is_train=True)
        assert asked == calls
