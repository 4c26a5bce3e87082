"""`-src_units` and `-src_compose`, through the stock commands."""

import pytest
import torch

from onmt_lmm import api
from onmt_lmm.data.tags import TaggedLine
from onmt_lmm.errors import InputError
from onmt_lmm.text.lmvr.learning import learn
from onmt_lmm.text.units import SourceUnits
from tests import toy

SOURCES, TARGETS = map(list, zip(*toy.DEV))
TRIGRAMS = "-src_units trigram -src_compose word"
TRANSFORMER = {"layers": 1, "heads": 2, "transformer_ff": 64, "position_encoding": True}


@pytest.fixture(scope="module")
def lmvr(bpe, tmp_path_factory):
    """The BPE config with LMVR on its source."""
    folder = tmp_path_factory.mktemp("lmvr")
    learn([source for source, _ in toy.TRAIN], 24).segmenter.save(folder / "model.json")
    config = {name: bpe[name] for name in bpe if not name.startswith("src_")}
    config |= {f"{side}_vocab": str(folder / side) for side in ("src", "tgt")}
    config |= {"transforms": ["onmt_tokenize", "lmvr"], "src_subword_model": f"{folder}/model.json"}
    toy.call("build_vocab", "-config", toy.write_config(folder / "v.yaml", config), "-n_sample", -1)
    return config


@pytest.mark.parametrize(
    ("units", "compose", "subwords"),
    [
        ("char", "none", "bpe"),
        ("trigram", "none", "bpe"),
        ("token", "none", "bpe"),
        ("token", "none", "lmvr"),
        ("trigram", "token", "bpe"),
        ("trigram", "token", "lmvr"),
        ("trigram", "word", "bpe"),
        ("token", "word", "bpe"),
        ("token", "word", "lmvr"),
    ],
)
def test_each_row_of_the_poster_learns_to_translate(request, tmp_path, units, compose, subwords):
    config = request.getfixturevalue(subwords)
    options = {"src_units": units, "src_compose": compose, "decoder_type": "stacked_gru"}
    toy.train(config, tmp_path, **options, train_steps=200, linear_decay=0.3)
    output = toy.translate(tmp_path / "model_step_200.pt", tmp_path, SOURCES)
    assert sum(map(str.__eq__, output, TARGETS)) >= 17


@pytest.mark.parametrize(
    "options",
    [
        {"decoder_type": "lmm"},
        {"decoder_type": "rnn", "rnn_type": "LSTM", "num_workers": 1},
        {"decoder_type": "rnn", "tgt_units": "char"},
        {"encoder_type": "transformer", "decoder_type": "hierarchical", **TRANSFORMER},
        {"encoder_type": "transformer", "decoder_type": "transformer", **TRANSFORMER},
    ],
    ids=lambda options: "-".join(map(str, options.values()))[:30],
)
def test_composition_trains_under_any_network_and_ignores_the_batch(bpe, tmp_path, options):
    toy.train(bpe, tmp_path, *TRIGRAMS.split(), **options, save_checkpoint_steps=1, train_steps=3)
    first, last = (toy.stored(tmp_path / f"model_step_{n}.pt")["model"] for n in (1, 3))
    composer = [name for name in first if "emb_luts" in name and name.startswith("encoder")]
    assert len(composer) > 9 and not any(torch.equal(first[n], last[n]) for n in composer)
    model, sources = api.load(tmp_path / "model_step_3.pt"), ["we wait.", *SOURCES[:3]]
    together = [score.log_prob for score in model.score(sources, TARGETS[:4])]
    apart = [model.score([s], [t])[0].log_prob for s, t in zip(sources, TARGETS)]
    assert together == pytest.approx(apart, abs=1e-3)
    assert len(model.translate(sources, beam_size=2)) == 4


def test_unseen_words_have_vectors_of_their_own_and_are_composed_once(bpe, tmp_path):
    toy.train(bpe, tmp_path, *TRIGRAMS.split())
    model = api.load(tmp_path / "model_step_2.pt")
    assert len({*model.score(["garde", "garda", "hous"], ["ev"] * 3)}) == 3
    text = model._translator.text
    lines = [TaggedLine("the lake, the city"), TaggedLine("the lake")]
    source = text.collate(text.codec.encode(lines))["src"]
    assert source.places[..., 0].tolist() == [[1, 2, 3, 1, 4], [1, 2, 0, 0, 0]]
    assert len(source.words.forward.ends) == 4


def test_the_inventory_has_the_commonest_units_up_to_its_cap(bpe, tmp_path):
    toy.train(bpe, tmp_path, *TRIGRAMS.split(), src_vocab_size=7)
    assert toy.stored(tmp_path / "model_step_2.pt")["vocab"]["src"][4:] == [" th", "the", "he "]


@pytest.mark.parametrize("units", ["trigram", "token"])
def test_a_length_filter_counts_composed_positions(bpe, tmp_path, units):
    """Every source is five words and a mark, in more subwords than that."""
    options = {"transforms": ["onmt_tokenize", "filtertoolong"], "src_units": units}
    assert "Filter" not in toy.train(bpe, tmp_path, **options, src_compose="word", src_seq_length=6)
    with pytest.raises(InputError, match="drop every"):
        toy.train(bpe, tmp_path, **options, src_compose="word", src_seq_length=5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"src_compose": "token"}, "needs -src_units char or trigram"),
        ({"src_compose": "word", "transforms": ["filtertoolong"]}, "needs a subword transform"),
        ({"src_units": "char", "transforms": ["switchout"]}, "switchout cannot be used"),
    ],
)
def test_what_cannot_be_composed_is_refused(bpe, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        toy.train(bpe, tmp_path, **options)


@pytest.mark.parametrize(
    ("tokens", "lmvr"),
    [
        ("İz￭ mir ￭'￭ de ev￭ ler ￭, 1 ￭.", False),
        ("İz@@ mir@@ '@@ de ev@@ ler@@ , 1@@ .", False),
        ("▁İz mir ' de ▁ev ler , ▁1 .", False),
        ("İz +mir +' +de ev +ler ￭, 1 ￭.", True),
    ],
)
def test_subwords_are_grouped_into_words_whatever_their_markers(tokens, lmvr):
    units = SourceUnits("token", "word")
    words = [units.of(position) for position in units.positions(tokens.split(), lmvr)]
    assert [*map(len, words)] == [4, 2, 1, 1, 1]
    assert [token for word in words for token in word] == tokens.split()


def test_trigrams_overlap_and_are_padded():
    assert SourceUnits("trigram", "word").of("evde") == [" ev", "evd", "vde", "de "]
    assert SourceUnits("trigram", "word").of("o") == [" o "]
