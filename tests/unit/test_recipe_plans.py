"""What `onmt_lmm train` chooses for a text, a device and a time."""

import os
import time
from types import SimpleNamespace

import pytest

from onmt_lmm.compare.folder import open_folder
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.errors import InputError
from onmt_lmm.recipe import recipes, texts, translating
from onmt_lmm.recipe.budget import Budget
from onmt_lmm.recipe.texts import Corpus, Splits
from tests import toy


def candidates(pairs, gpu, **given):
    """For sentences of ten words."""
    text = Bitext(["x"] * pairs, [" ".join("abcdefghij")] * pairs)
    return recipes.from_scratch({"train": Corpus(text)}, gpu, given)


def chosen(pairs, gpu, minutes, slowness=1):
    def steps_of(recipe):
        return 60 * minutes / recipe.step_seconds / slowness

    options = recipes.choose(candidates(pairs, gpu), steps_of).options
    return options["encoder_type"], options["hidden_size"]


def test_the_size_follows_the_text_the_time_and_the_machine():
    widths = [chosen(124_000, False, minutes)[1] for minutes in (1, 25, 600, 100_000)]
    assert widths == [128, 192, 256, 256]
    assert chosen(124_000, False, 25, slowness=4) == ("brnn", 128)
    assert chosen(2_000, False, 600) == chosen(2_000, True, 600) == ("brnn", 128)
    assert chosen(124_000, True, 600) == chosen(600_000, True, 2) == ("transformer", 256)
    assert chosen(600_000, True, 600) == ("transformer", 512)


def test_a_short_run_is_regularised_less_and_the_penalty_follows_its_steps():
    recipe = candidates(6400, False)[-1]
    short, long = (recipes.for_steps(recipe, steps, {}) for steps in (200, 2000))
    assert (short["dropout"], short["lmm_rho_start"]) == ([0.1], 15)
    assert (long["dropout"], long["lmm_rho_ramp"]) == ([0.2], 150)
    assert [recipes.validation(recipe, n)["best_checkpoint"] for n in (200, 2000)] == [
        "ppl",
        "chrf",
    ]
    assert [recipes.subwords_for(recipe, steps).src_dropout for steps in (200, 2000)] == [0, 0.1]


def test_the_users_options_win():
    given = {"dropout": [0.4], "hidden_size": 64, "lmm_rho_start": 3, "best_checkpoint": "chrf"}
    for gpu in (False, True):
        options = recipes.for_steps(candidates(30_000, gpu, **given)[-1], 10, given)
        assert options.items() >= given.items()


def test_a_transformer_warms_up_to_the_usual_rate():
    options = recipes.for_steps(candidates(30_000, True)[-1], 4000, {})
    peak = options["learning_rate"] / (options["hidden_size"] * options["warmup_steps"]) ** 0.5
    assert (options["warmup_steps"], options["lmm_rho_start"]) == (400, 700)
    assert peak == pytest.approx(0.002)


def test_a_tenth_of_few_pairs_is_held_out_but_a_given_set_stays():
    train, dev, test = (Bitext.of(toy.sentences()[a:b]) for a, b in ((9, 180), (0, 4), (4, 9)))
    splits = Splits(train, dev, test).with_enough_held_out(["test"])
    assert [len(splits.train), splits.dev, len(splits.test)] == [158, dev, 18]
    assert sorted(texts.joined(vars(splits).values()).pairs()) == sorted(toy.sentences())


def test_monolingual_text_loses_what_is_held_out_or_unfit(tmp_path):
    held_out = [Bitext(["We came."], ["Biz geldik."])]
    lines = ["Ev güzel.", "", "biz geldik", "Ev  güzel.", "söz " * 101, "a" * 3000, "a ￨ b", "Göl."]
    path = toy.write_lines(tmp_path / "mono", lines)
    assert sorted(texts.read_monolingual([path], held_out)) == ["Ev güzel.", "Göl."]
    with pytest.raises(InputError, match="has no text"):
        texts.read_monolingual([toy.write_lines(path, ["Biz geldik!"])], held_out)


@pytest.mark.parametrize(("seconds", "count"), [(None, 5000), (450, 450), (-3, 100)])
def test_translating_stops_when_its_time_is_up(monkeypatch, seconds, count):
    now = [0]

    def translate(sources, **_):
        now[0] += len(sources) if now[0] else 1000  # The first call compiles.
        return sources

    monkeypatch.setattr(translating, "time", SimpleNamespace(monotonic=lambda: now[0]))
    sources, model = [*map(str, range(5000))], SimpleNamespace(translate=translate)
    assert [*translating.translate_within(model, sources, seconds)] == sources[:count]


def test_a_budget_counts_earlier_calls_and_a_killed_one_up_to_its_checkpoint(tmp_path):
    with open_folder(tmp_path) as folder:
        Budget(folder, 1000, time.monotonic() - 6000, resumed=False).save()
        folder.write("runs/training/model_step_5.pt", "")
        os.utime(tmp_path / "runs/training/model_step_5.pt", (0, time.time() + 9000))
        budget = Budget(folder, 1000, time.monotonic(), resumed=True)
        assert budget.until(0.5) == pytest.approx(15_000, abs=500)
        assert Budget(folder, None, time.monotonic(), resumed=True).until(0.5) is None
