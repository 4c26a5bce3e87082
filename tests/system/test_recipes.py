"""Every recipe runs, from files in the IWSLT format to a report, at a toy size."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest
import yaml

from onmt_lmm.cli import main
from tests import toy
from tests.iwslt_release import write_parallel, write_set, write_training
from tests.system.comparing import read_results, run_in_process, shorten, skip_report, toy_pairs

ROOT = Path(__file__).parents[2]
RECIPES = ROOT / "recipes/lmm"
TINY = ["-width", "8", "-steps", "2", "-beam_size", "2", "-length_penalties", "none", "-gpus", "0"]
PAPER = {
    "lmm_preset": "paper",
    "batch_size": 100,
    "dropout": [0.2],
    "optim": "adam",
    "learning_rate": 0.0004,
    "plateau_decay": 0.8,
    "src_subword_model": "subwords/bpe-16000.src",
    "tgt_subword_model": "subwords/bpe-16000.tgt",
}


def load(path):
    return yaml.safe_load(path.read_bytes())


def download(preparation):
    """Stands in for the files that the recipe asks the user to fetch."""
    folder, source = Path(preparation["iwslt"]), preparation["src_lang"]
    languages = source, preparation["tgt_lang"]

    def pairs(count, seed):
        return [pair if source == "en" else pair[::-1] for pair in toy_pairs(count, seed)]

    write_training(folder, languages, pairs(120, seed=0))
    for name in preparation["dev"] + preparation["test"]:
        write_set(folder, name, languages, pairs(2, seed=name))
    for prefix in preparation.get("extra", []):
        write_parallel(Path(prefix), languages, pairs(5, seed=prefix))


@pytest.fixture
def in_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_in_process(monkeypatch)
    skip_report(monkeypatch)


@pytest.mark.parametrize("name", ["en-ar", "en-cs", "en-tr"])
def test_the_papers_tables_differ_in_their_data_alone(name, in_process):
    recipe = load(RECIPES / f"{name}.yaml")
    own = {"data": f"data/{name}", "out": f"runs/{name}", "tgt_lang": name[3:]}
    assert recipe == load(RECIPES / "en-tr-multi-domain.yaml") | own
    download(load(preparation := RECIPES / f"data/{name}.yaml"))
    main(["prepare", "-config", str(preparation)])
    assert len(toy.lines_of(f"data/{name}/test.{name[3:]}")) == 4


@pytest.mark.parametrize("name", ["en-tr-multi-domain", "feature-counts", "lemma-sizes"])
def test_recipe(name, in_process):
    recipe = load(path := RECIPES / f"{name}.yaml")
    preparation = RECIPES / f"{recipe['data']}.yaml"
    download(load(preparation))

    main(["prepare", "-config", str(preparation)])
    main(["compare", "-config", str(path), *TINY])

    out, variants = Path(recipe["out"]), recipe.get("variants", {})
    results = read_results(out)
    assert [system.name for system in results.systems] == [*recipe["systems"], *variants]
    assert (results.settings["train_pairs"] + results.overlap.left_out > 120) == (
        "multi-domain" in path.stem
    )
    assert recipe["width"] == 512
    for system in results.systems:
        assert PAPER.items() <= load(out / system.runs[0].config).items()
        assert system.width == 8
        own = {k: v for k, v in variants.get(system.name, {}).items() if k != "system"}
        assert own.items() <= load(out / system.runs[0].config).items()
        assert len(results.tests[0].translations[system.name]) == 4
    # No two are the same model, so each variant's option has reached it.
    assert len({system.parameters for system in results.systems}) == len(results.systems)


def test_the_posters_nine_rows(in_process):
    folder = RECIPES.with_name("compositional")
    download(load(folder / "data/tr-en.yaml"))
    main(["prepare", "-config", str(folder / "data/tr-en.yaml")])
    sources = toy.lines_of("data/tr-en/test.tr")
    toy.write_lines("data/tr-en/test.tr", [*sources[:3], unseen := "gölde yüzdük."])
    main(["compare", "-config", str(folder / "tr-en.yaml"), *TINY, "-merges", "24"])

    results = read_results("runs/tr-en")
    configs = [load(Path("runs/tr-en", system.runs[0].config)) for system in results.systems]
    rows = {(c.get("src_units"), c.get("src_compose"), "lmvr" in c["transforms"]) for c in configs}
    assert len(rows) == 9 and results.systems[0].name == "bpe"
    assert {(c["optim"], c["learning_rate"]) for c in configs} == {("adagrad", 0.01)}
    whole, part = results.tests
    assert part.sources == [unseen] and part.evaluation.sentences == 1
    assert part.translations == {name: all_[3:] for name, all_ in whole.translations.items()}


@pytest.mark.parametrize("language", ["ar", "cs", "de", "it"])
@pytest.mark.parametrize("kind", ["compositional", "compositional/data"])
def test_the_posters_recipes_differ_in_their_language_alone(kind, language):
    turkish = load(RECIPES.parent / kind / "tr-en.yaml")
    paths = {k: v.replace("tr-en", f"{language}-en") for k, v in turkish.items() if "/" in str(v)}
    expected = {**turkish, **paths, "src_lang": language}
    assert load(RECIPES.parent / kind / f"{language}-en.yaml") == expected


@pytest.mark.parametrize("path", sorted(RECIPES.parent.glob("results/*")), ids=lambda p: p.stem)
def test_each_config_of_the_results_is_named_there_and_runs(path, in_process):
    assert re.search(rf"{path.stem}(`|\.yaml)", (ROOT / "docs/results.md").read_text("utf-8"))
    recipe = shorten(path, "brief.yaml")
    variants = recipe.get("variants", {})
    for split, count in (("train", 120), ("dev", 2), ("test", 2)):
        languages = recipe["src_lang"], recipe["tgt_lang"]
        for language, lines in zip(languages, zip(*toy_pairs(count, seed=split))):
            toy.write_lines(f"{split}.{language}", lines)

    main(["compare", "-config", "brief.yaml", "-data", ".", "-out", "out", "-merges", "24", *TINY])

    configs = {s.name: load(Path("out", s.runs[0].config)) for s in read_results("out").systems}
    assert {*recipe["systems"], *variants} <= {*configs}
    for name, options in variants.items():
        assert options.items() <= {**configs[name], "system": options["system"]}.items()


def test_the_benchmarks_models_are_trained_and_timed(tmp_path):
    toy.write_corpus(tmp_path)
    for side, line in zip(("src", "tgt"), toy.DEV[0]):
        for split in ("dev", "test"):
            toy.write_lines(tmp_path / f"{split}.{side}", [line])
    script = RECIPES.parent / "speed/run.sh"
    arguments = tmp_path, "src", "tgt", tmp_path / "out dir", "-parts", "translation"
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "STEPS": "2", "OMP_NUM_THREADS": "1"}
    said = subprocess.check_output(["sh", script, *arguments, "-rounds", "1"], env=env, text=True)
    peers = re.findall(r"^(\w+) +[\d,]+ +[\d.]+ \([\d.]+ to ", said, re.M)
    assert peers == ["char", "transformer", "stock", "ctranslate2", "bpe"]


@pytest.mark.parametrize("decoder", ["transformer", "lmm"])
def test_the_transformer_for_a_gpu_trains_and_translates(decoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    toy.bpe_config(Path("data"))
    toy.call(
        "build_vocab", "-config", path := RECIPES.parent / "transformer-gpu.yaml", "-n_sample", -1
    )
    config = load(path)
    assert config.pop("gpu_ranks") == [0]
    narrow = {"hidden_size": 16, "word_vec_size": 16, "transformer_ff": 16, "batch_size": 64}
    toy.train(config, tmp_path, "-decoder_type", decoder, **narrow, num_workers=0, train_steps=2)
    names = toy.stored(model := tmp_path / "model_best.pt")["model"]
    assert any(re.match(r"decoder\..*layers\.5\.", name) for name in names)
    assert len(toy.translate(model, tmp_path, ["we wait in the house."], "-max_length", 3)) == 1
