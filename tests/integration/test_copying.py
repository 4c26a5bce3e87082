import pytest

from onmt_lmm import api
from onmt_lmm.errors import InputError
from tests import toy

DRILLED = "-decoder_type lmm -lmm_drills 0.5"
PARTS = {"lexicon", "pointer", "hints", "memory", "coverage", "speller_attention"}
SPANS = [
    "4413",
    "{0}",
    "%s",
    "<br/>",
    "｟user：1｠",
    "https://example.org/a?b=1",
    "ann@b.cz",
    "北京",
]
SOURCES = [f"we wait in the lake {span}." for span in SPANS]


def test_what_training_never_saw_comes_through_with_the_forced_score(trained, tmp_path):
    arguments = ("-with_score", "-length_penalty", "none")
    rows = [
        row.split("\t") for row in toy.translate(trained(DRILLED), tmp_path, SOURCES, *arguments)
    ]
    texts = [text for text, _ in rows]
    assert [text.count(span) for text, span in zip(texts, SPANS)] == [1] * len(SPANS)
    forced = api.load(trained(DRILLED)).score(SOURCES, texts)
    assert [each.unknown for each in forced] == [0] * len(SPANS)
    assert [each.log_prob for each in forced] == pytest.approx(
        [float(s) for _, s in rows], abs=1e-3
    )
    assert toy.translate(trained(DRILLED), tmp_path, SOURCES, "-batch_size", 1) == texts
    assert (
        toy.translate(trained(DRILLED), tmp_path, SOURCES, "-model", *[trained(DRILLED)] * 2)
        == texts
    )


def test_a_copied_word_is_spelled_from_its_latent_word_alone(trained):
    model = api.load(trained(DRILLED))
    sentences = model.features(SOURCES, model.translate(SOURCES))
    words = [word for words, span in zip(sentences, SPANS) for word in words if word.text == span]
    assert [each.text for each in model.spell(words)] == SPANS
    assert model.spell(words[:1])[0].log_prob == pytest.approx(
        model.spell(words)[0].log_prob, abs=1e-4
    )


def test_a_given_start_may_hold_a_placeholder(trained, tmp_path):
    start = toy.write_lines(tmp_path / "start", ["{0} gölde"])
    arguments = ("-tgt", start, "-tgt_file_prefix")
    (found,) = toy.translate(trained(DRILLED), tmp_path, ["{0} we wait in the lake."], *arguments)
    assert found == "{0} gölde bekledik."


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        ("-lmm_trie_size 0", {"lexicon"}),
        ("-lmm_copy false", {"pointer", "hints"}),
        ("-lmm_dictionary false", {"hints"}),
        ("-lmm_speller_attention false", {"speller_attention"}),
        ("-lmm_memory false", {"memory"}),
        ("-lmm_coverage false", {"coverage"}),
        ("-lmm_preset paper", PARTS),
    ],
)
def test_each_part_has_its_flag(bpe, tmp_path, arguments, absent):
    toy.train(bpe, tmp_path, "-decoder_type", "hierarchical", *arguments.split())
    names = toy.stored(tmp_path / "model_step_2.pt")["model"]
    parts = {
        part
        for name in names
        for part in name.split(".")[2:5]
        if "rereader" not in name and "attention.memory" not in name
    }
    assert PARTS - parts == absent
    assert len(toy.translate(tmp_path / "model_step_2.pt", tmp_path, SOURCES[:2])) == 2


@pytest.mark.parametrize(
    "arguments",
    [
        "-lmm_copy false -lmm_drills 0.1",
        "-lmm_copy false -lmm_dictionary true",
        "-lmm_heads 0 -lmm_coverage true",
    ],
)
def test_a_part_without_what_it_needs_is_refused(bpe, tmp_path, arguments):
    with pytest.raises(InputError, match=f"{arguments.split()[2]} needs {arguments.split()[0]}"):
        toy.train(bpe, tmp_path, "-decoder_type", "lmm", *arguments.split())


MARKED = [
    "we <b>wait in</b> the {0} lake.",
    "｟bpt＃1｠I｟ept＃1｠ come from the house 5150 7777 7777 at www.a.org/b.",
]


@pytest.mark.parametrize("options", [{}, {"n_best": 3}, {"random_sampling_topk": 3}])
def test_a_model_that_has_hardly_learnt_to_copy_still_keeps_every_span(trained, options):
    model = api.load(trained())
    first, second = model.translate(MARKED, length_penalty="none", **{"n_best": 1, **options})
    for text, _ in filter(lambda each: each.text, first):
        assert [text.count(span) for span in ("<b>", "</b>", "{0}")] == [1, 1, 1]
        assert text.index("<b>") < text.index("</b>")
    assert second[0].text.index("｟bpt＃1｠") < second[0].text.index("｟ept＃1｠")
    assert second[0].text.count("www.a.org/b") == 1 and second[0].score < 0
