"""`onmt_translate`'s options count words, whichever way a model spells them."""

import pytest
import torch

from onmt_lmm import api
from onmt_lmm.errors import InputError
from onmt_lmm.search.loops import most_in_a_row
from tests import toy

SOURCES, TARGETS = map(list, zip(*toy.DEV[:6]))
CHARACTERS = "-decoder_type stacked_gru -tgt_units char"
each_system = pytest.mark.parametrize("system", ["-decoder_type lmm", CHARACTERS])


@each_system
def test_sampling_follows_its_seed(trained, tmp_path, system):
    def sampled(seed, top_k, temperature=4):
        options = f"-random_sampling_topk {top_k} -random_sampling_temp {temperature} -seed {seed}"
        options += " -beam_size 2 -n_best 2 -max_length 4"
        return toy.translate(trained(system), tmp_path, SOURCES, *options.split())

    first = sampled(1, -1)
    assert first == sampled(1, -1) != sampled(2, -1)
    assert len(first) == 12 and all(len(line.split()) <= 4 for line in first)
    assert sampled(1, 1)[::2] == TARGETS


@each_system
def test_no_word_is_repeated_unless_it_may_be(trained, system):
    translator = api.load(trained(system))._translator.with_options(min_length=20, attn_debug=True)

    def repeated(**options):
        found = translator.with_options(**options).text.translate(SOURCES)
        lines = [best.attention.words[:-1] for (best,) in found]
        assert all(len(words) >= 20 for words in lines)
        return {word.strip("￭") for words in lines for word in words if words.count(word) > 1}

    commonly = repeated()
    assert commonly and not repeated(block_ngram_repeat=1)
    assert set() < repeated(block_ngram_repeat=1, ignore_when_blocking=[*commonly]) <= commonly


@pytest.mark.parametrize("system", [CHARACTERS, "-decoder_type stacked_gru"])
def test_flat_search_breaks_off_loops_but_for_one_that_it_is_given(trained, system):
    translator = api.load(trained(system))._translator.with_options(min_length=20, attn_debug=True)

    def most(extra):
        found = translator.with_options(extra_repeats=extra).text.translate(SOURCES)
        return max(most_in_a_row(best.attention.words[1:]) for (best,) in found)

    assert most(1000) > 2 and most(1) == 2 and most(0) == 1
    ((best,),) = translator.text.translate(SOURCES[:1], ["evde " * 6])
    assert best.text.startswith("evde " * 6) and best.score > -100


def test_flat_search_breaks_off_a_loop_inside_a_word(trained):
    model = api.load(trained(CHARACTERS))
    translator = model._translator
    translator.model.generator.bias.data[translator.codec.tokens.index("e")] += 60
    (found,) = model.translate(SOURCES[:1], max_length=2, beam_size=2)
    assert "e" * 12 in found and "e" * 13 not in found


@each_system
def test_a_translation_begins_as_it_is_told(trained, tmp_path, system):
    starts = toy.write_lines(tmp_path / "starts", ["evden", "", "gölжde", "evde güldüm ya ev ev"])
    arguments = "-tgt", starts, "-tgt_file_prefix"
    output = toy.translate(trained(system), tmp_path, ["we wait in the lake."] * 4, *arguments)
    assert output[:3] == ["evden bekledik.", "gölde bekledik.", "gölжde bekledik."]
    assert output[3].startswith("evde güldüm ya ev ev")


@each_system
def test_attention_has_a_row_for_each_word(trained, tmp_path, system):
    source = toy.write_lines(tmp_path / "in", ["we wait in the lake.", "I come."])
    files = "-model", trained(system), "-src", source, "-output", tmp_path / "out"
    log = toy.call("translate", *files, "-attn_debug").splitlines()
    top = next(n for n, line in enumerate(log) if line.split()[:1] == ["gölde"])
    rows = [line.split() for line in log[top : top + 4]]
    assert [row[0] for row in rows] == ["gölde", "bekledik", "￭.", "</s>"]
    assert "".join(log[top - 1].split()).replace("￭", "") == "wewaitinthelake."
    assert {len(row) - 1 for row in rows} == {len(log[top - 1].split())}
    assert [sum(map(float, row[1:])) for row in rows] == pytest.approx([1] * 4, abs=1e-4)


@each_system
def test_a_coverage_penalty_lowers_scores(trained, tmp_path, system):
    def scores(*arguments):
        lines = toy.translate(trained(system), tmp_path, SOURCES[:1], "-with_score", *arguments)
        return float(lines[0].split("\t")[1])

    assert scores("-coverage_penalty", "wu", "-beta", 0.5) < scores()


@each_system
@pytest.mark.parametrize("raw", [[], ["-avg_raw_probs"]])
def test_an_ensemble_is_between_its_models(bpe, trained, tmp_path, system, raw):
    toy.train(bpe, tmp_path, *system.split(), hidden_size=32, seed=2)
    good, bad = trained(system), tmp_path / "model_step_2.pt"

    def best(*models):
        files = "-src", toy.write_lines(tmp_path / "in", SOURCES), "-output", tmp_path / "out"
        references = "-tgt", toy.write_lines(tmp_path / "references", TARGETS)
        log = toy.call("translate", "-model", *models, *files, *references, "-max_length", 3, *raw)
        return float(log.split("GOLD SCORE: ")[1].split(",")[0]), toy.lines_of(tmp_path / "out")

    worst, mixed, alone = best(bad), best(bad, good), best(good)
    assert best(good, good) == (pytest.approx(alone[0], abs=2e-4), alone[1])
    assert worst[0] < mixed[0] < alone[0]
    right = [sum(map(str.__eq__, lines, TARGETS)) for _, lines in (worst, mixed, alone)]
    assert right[0] < right[1] <= right[2]


def test_models_that_spell_differently_are_no_ensemble(trained, tmp_path):
    other = toy.stored(trained())
    other["vocab"]["tgt"][-2:] = other["vocab"]["tgt"][:-3:-1]
    torch.save(other, tmp_path / "other.pt")
    for model, cause in ((tmp_path / "other.pt", "characters"), (trained(CHARACTERS), "units")):
        with pytest.raises(InputError, match=f"cannot be an ensemble: their {cause} differ"):
            toy.call(
                "translate", "-model", trained(), model, "-src", "x", "-output", tmp_path / "o"
            )


@pytest.mark.parametrize("tied", [False, True])
def test_averaging_gives_the_mean(bpe, tmp_path, tied):
    options = {"decoder_type": "stacked_gru", "share_decoder_embeddings": True} if tied else {}
    toy.train(bpe, tmp_path, **{"decoder_type": "lmm", **options}, save_checkpoint_steps=1)
    paths = [tmp_path / f"model_step_{step}.pt" for step in (1, 2)]
    toy.call("average_models", "-models", *paths, "-output", tmp_path / "mean.pt")
    first, second, mean = map(toy.stored, [*paths, tmp_path / "mean.pt"])
    for part in ("model", "generator"):
        expected = {name: (weight + second[part][name]) / 2 for name, weight in first[part].items()}
        torch.testing.assert_close(mean[part], expected)
    assert len(toy.translate(tmp_path / "mean.pt", tmp_path, SOURCES, "-max_length", 1)) == 6


def test_a_released_model_is_smaller_and_still_translates_and_trains(bpe, trained, tmp_path):
    released = tmp_path / "released.pt"
    toy.call("release_model", "--model", trained(), "--output", released)
    assert released.stat().st_size < trained().stat().st_size / 2
    assert api.load(released).translate(SOURCES) == TARGETS
    assert "schedules start again" in toy.train(bpe, tmp_path, "-train_from", released)
    with pytest.raises(InputError, match="CTranslate2 runs only the stock Transformer"):
        toy.call("release_model", "-m", trained(), "-o", tmp_path / "c", "--format", "ctranslate2")


def test_fifty_thousand_lines_keep_their_places(trained, tmp_path):
    rows = [n % 6 if n % 97 == 0 else None for n in range(50_000)]
    sources = ["" if row is None else SOURCES[row] for row in rows]
    expected = ["" if row is None else TARGETS[row] for row in rows]
    assert toy.translate(trained(), tmp_path, sources, "-beam_size", 1) == expected
