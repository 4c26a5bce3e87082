"""What becomes of a line around the model: breaks, lines with no words, and a full device."""

from argparse import Namespace

import pytest
import torch

from onmt_lmm import api, log
from onmt_lmm.errors import InputError
from onmt_lmm.text.inventory import written
from tests import toy

SOURCES, TARGETS = map(list, zip(*toy.DEV))
WORDLESS = [
    "204",
    "* * *",
    "+1 555 0100",
    "https://a.example/b?c=d",
    "<hr/> {name}: %s",
    "｟ph＃1｠",
]
SYSTEMS = ["-decoder_type lmm", "-decoder_type stacked_gru"]


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_line_with_nothing_to_translate_comes_back_as_it_is(trained, tmp_path, system):
    model = api.load(trained(system))
    (usual,) = model.translate(SOURCES[:1])
    lines, expected = [*WORDLESS, SOURCES[0], "7"], [*WORDLESS, usual, "7"]
    assert model.translate(lines) == expected
    assert toy.translate(trained(system), tmp_path, lines, "-attn_debug") == expected
    assert model.translate(["204"], n_best=2) == [[("204", 0.0)] * 2]
    assert model.translate([f"{SOURCES[0]} www.a.example"]) == [f"{usual} www.a.example"]


def test_a_model_that_was_trained_on_digits_translates_them(bpe, tmp_path):
    files = {"path_src": str(toy.write_lines(tmp_path / "s", ["1 2", "3 4"]))}
    files["path_tgt"] = str(toy.write_lines(tmp_path / "t", ["evde"] * 2))
    vocabulary = str(toy.write_lines(tmp_path / "v", [f"{n}\t9" for n in "1234"]))
    options = {"data": {"c": files}, "src_vocab": vocabulary, "train_steps": 20}
    toy.train(bpe, tmp_path, "-decoder_type", "stacked_gru", **options)
    assert api.load(tmp_path / "model_step_20.pt").translate(["1 2"]) == ["evde"]


@pytest.mark.parametrize("options", [{}, {"split_sentences": False}])
def test_line_breaks_stay_where_they_were(options):
    model, heading = api.load(toy.FORMAT_1), "I come from the lake"
    layout = "{}\n\n{}\r\n---\n  {}"
    parts = [heading, *SOURCES[:2]]
    expected = layout.format(*model.translate(parts))
    assert model.translate([layout.format(*parts) + "\n"], **options) == [expected]


def test_the_limit_on_length_is_of_each_line_of_a_text():
    model, rule = api.load(toy.FORMAT_1), "- " * 3000 + "-"
    assert model.translate([f"{rule}\n{rule}"]) == [f"{rule}\n{rule}"]
    with pytest.raises(InputError, match="sentence 2 has more than 10,000"):
        model.translate(["1", f"1\n{rule} {rule}"])


def test_the_server_keeps_breaks_and_lines_with_no_words():
    translator = api.load(toy.FORMAT_1)._translator
    examples = [{"src": {"src": text}, "tgt": None} for text in (SOURCES[0], f"1.\n\n{SOURCES[0]}")]
    _, ((alone,), (both,)) = translator._translate(examples)
    assert both == f"1.\n\n{alone}"


def test_an_old_checkpoint_splits_by_the_language_that_its_config_names(tmp_path):
    line, saved = "I come in the 2. House from the lake.", toy.stored(toy.FORMAT_1)
    saved["opt"].data["corpus_1"]["src_lang"] = "de"
    torch.save(saved, tmp_path / "de.pt")
    english, german = (api.load(p)._translator.text for p in (toy.FORMAT_1, tmp_path / "de.pt"))
    assert [len(english.split(line)), len(german.split(line))] == [2, 1]


def test_each_term_is_given_its_own_positions_of_the_source():
    terms = {"the house": "ev", "lake": "göl", "湖": "göl"}
    text = api.load(toy.FORMAT_1)._translator.with_options(terms=terms).text
    (line,) = text.tagged([("lake, we wait in the house from lake (lake) in 大 湖 the house", "")])
    labels, found = text.codec.source_labels(line), text._terms(line, *text.codec.encode([line]))
    assert ["".join(map(written, labels[term.positions])) for term in found] == [
        *("lake", "thehouse", "lake", "lake", "湖", "thehouse")
    ]
    assert all(a.positions.stop <= b.positions.start for a, b in zip(found, found[1:]))


def with_room_for(model, most, monkeypatch):
    """Makes a batch of over `most` sentences run out of memory, and lists each batch's size."""
    sizes, search = [], model._translator.text.search

    def limited(work):
        def call(batch, *rest):
            sizes.append(len(batch["srclen"]))
            if sizes[-1] > most:
                raise torch.cuda.OutOfMemoryError("CUDA out of memory.")
            return work(batch, *rest)

        return call

    own = {name: limited(getattr(search, name)) for name in ("translate", "log_probs")}
    monkeypatch.setattr(model._translator.text, "search", Namespace(**own, score=search.score))
    return sizes


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_batch_that_does_not_fit_is_split_and_the_size_remembered(trained, monkeypatch, system):
    model = api.load(trained(system))
    expected = model.translate(SOURCES)
    sizes = with_room_for(model, 3, monkeypatch)
    assert model.translate(SOURCES) == expected
    assert sum(size for size in sizes if size <= 3) == len(SOURCES) and max(sizes) > 3
    sizes.clear()
    assert model.translate(SOURCES) == expected and 1 < max(sizes) <= 3


def test_scoring_splits_its_batches_too(trained, monkeypatch):
    model = api.load(trained())
    expected = [score.log_prob for score in model.score(SOURCES, TARGETS)]
    with_room_for(model, 4, monkeypatch)
    assert [s.log_prob for s in model.score(SOURCES, TARGETS)] == pytest.approx(expected, abs=1e-4)


def test_one_sentence_that_does_not_fit_is_an_error(monkeypatch):
    model = api.load(toy.FORMAT_1)
    with_room_for(model, 0, monkeypatch)
    with pytest.raises(InputError, match="too little free memory for one sentence"):
        model.translate(SOURCES)


def test_any_other_error_is_not_taken_for_a_full_device(monkeypatch):
    model = api.load(toy.FORMAT_1)
    monkeypatch.setattr(model._translator.text, "collate", lambda pairs: torch.ones(2).view(3))
    with pytest.raises(RuntimeError, match="invalid for input of size 2"):
        model.translate(SOURCES)


def test_a_translation_shows_its_progress_after_each_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "QUIET_SECONDS", 0)
    monkeypatch.setattr(log, "_SECONDS_BETWEEN_LINES", 0)
    source = toy.write_lines(tmp_path / "s", ["", "17", *SOURCES[:3], " ".join(SOURCES[:1] * 3)])
    arguments = "-src", source, "-output", tmp_path / "o", "-batch_size", 1
    shown = toy.call("translate", "-model", toy.FORMAT_1, *arguments)
    assert all(f"{done}/6" in shown for done in range(2, 7)) and "7/6" not in shown
