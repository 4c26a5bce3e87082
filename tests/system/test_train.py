"""`onmt_lmm train`, with its stock commands run in this process."""

import gzip
import json
import shlex
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from onmt_lmm.api import load
from onmt_lmm.cli import main
from onmt_lmm.compare import scheduler
from onmt_lmm.hosts.opennmt.train.trainer import Trainer
from onmt_lmm.recipe import recipes
from tests import toy
from tests.system.comparing import call_in, run_in_process

SMALL = "{hidden_size: 32, word_vec_size: 32, lmm_mlp_size: 32, lmm_lemma_size: 16, batch_size: 16}"
# Another domain: the same grammar, with a letter and a word that the toy model has never seen.
RIVERS = [
    (
        f"{source[:-1].replace('lake', 'river')} at {hour}.",
        f"{hour} {target.replace('göl', 'ırmak')}",
    )
    for source, target in toy.sentences()
    for hour in ("noon", "dawn", "dusk")
    if "lake" in source and source.endswith(".")
]


def write_folder(folder, pairs):
    folder.mkdir()
    for split, some in (("train", pairs[16:]), ("dev", pairs[:8]), ("test", pairs[8:16])):
        for language, lines in zip(("en", "tr"), zip(*some)):
            toy.write_lines(folder / f"{split}.{language}", lines)


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """Goes to a folder with `toy` in it, and gives the names of the stock commands that run."""
    monkeypatch.chdir(tmp_path)
    write_folder(Path("toy"), [pair for pair in toy.sentences() if pair[0].endswith(".")])
    return run_in_process(monkeypatch)


def train(*arguments, data="toy", out="run", options=SMALL, device="cpu"):
    languages = ["-src_lang", "en", "-tgt_lang", "tr", "-device", device]
    given = ["-train_options", options] if options else []
    main(["train", "-data", data, *languages, "-out", out, *given, *map(str, arguments)])


def config(folder="run"):
    return yaml.safe_load(Path(folder, "train.yaml").read_bytes())


def last_step(folder="run"):
    (path,) = Path(folder).glob("runs/training/model_step_*.pt")
    return int(path.stem.split("_")[-1])


def scores(name, folder="run"):
    systems = json.loads(Path(folder, "scores.json").read_bytes())[name]["systems"]
    return {system["name"]: system["scores"]["chrf3"]["value"] for system in systems}


@pytest.fixture
def slow_steps(monkeypatch):
    """Time stands still, but for two seconds in each training step."""
    now, step = SimpleNamespace(seconds=0.0, a_step=2), Trainer._gradient_accumulation

    def slowly(*arguments):
        now.seconds += now.a_step
        step(*arguments)

    def monotonic():
        now.seconds += 1e-6
        return now.seconds

    monkeypatch.setattr(Trainer, "_gradient_accumulation", slowly)
    monkeypatch.setattr(time, "monotonic", monotonic)
    return now


def test_a_raw_corpus_gives_a_model_and_a_plain_config(commands, capsys):
    rows = "".join(f"{source}\t{target}\r\n" for source, target in toy.sentences())
    Path("corpora").mkdir()
    Path("corpora/pairs.tsv.gz").write_bytes(gzip.compress(rows.encode("utf-8-sig")))
    train(
        "-steps",
        150,
        data="corpora",
        out="corpora/run",
        options=SMALL[:-1] + ", learning_rate: 0.01}",
    )
    assert "held-out pairs of -data" in capsys.readouterr().out
    run = Path("corpora/run")
    model, held_out = load(run / "model.pt"), toy.lines_of(run / "tests/test.src")
    assert model.info.languages == [("en", "tr")] and toy.stored(run / "model.pt")["optim"] is None
    assert model.translate(held_out) == toy.lines_of(run / "tests/test.txt")
    assert scores("test", run)["model"] > 60
    assert {s[:-1] for s in held_out}.isdisjoint(
        s[:-1] for s in toy.lines_of(run / "data/train.src")
    )

    before = [*commands]  # The run's own files, inside the corpus's folder, are no new data.
    train("-steps", 150, data="corpora", out="corpora/run")
    assert commands == before and "has finished" in capsys.readouterr().out
    call_in(run, "train", "-config", "train.yaml", "-train_steps", 1, "-save_model", "again")
    assert toy.stored(run / "again_step_1.pt")["opt"].optim == "muon"


def test_it_ends_with_its_minutes_on_a_machine_that_slows_down_and_then_goes_on(
    commands, slow_steps, monkeypatch
):
    launch = scheduler.launch

    def after_the_trial(command, *rest):
        slow_steps.a_step = 5 if command.name == "train" else 2
        return launch(command, *rest)

    monkeypatch.setattr(scheduler, "launch", after_the_trial)
    train("-minutes", 2)
    first = last_step()
    assert 0.9 * 120 < slow_steps.seconds <= 120 and first == 18  # The trial took 24 seconds.
    train("-minutes", 2)
    train("-minutes", 1)
    train()
    assert commands.count("train") == 1
    model = Path("run/model.pt").read_bytes()
    train("-minutes", 3)
    assert Path("run/model.pt").read_bytes() != model and not [*Path("run").glob("**/*replaced*")]
    assert 0.9 * 180 < slow_steps.seconds <= 180 and last_step() == first + 12
    assert commands.count("runs/trial/train") == 1


def test_a_dry_run_measures_and_leaves_nothing(commands, slow_steps, capsys):
    train("-steps", 900, "-dry_run")
    said = capsys.readouterr().out
    assert "900 steps of 16" in said and "about 32 min on the CPU, at 2.000 s a step" in said
    assert "train" not in commands and not Path("run").exists()
    train("-minutes", 10, "-dry_run", "-mono", toy.write_lines("mono.tr", ["Göl güzel."]))
    said = capsys.readouterr().out
    assert said.index("tr to en") < said.index("en to tr") < said.index("takes about 9 min")


def test_an_interrupted_run_resumes_to_the_same_weights(commands, monkeypatch):
    train("-steps", 6, out="whole")
    with monkeypatch.context() as patch:
        step = Trainer._gradient_accumulation

        def stopping(self, *arguments):
            self._signal = 2 * (self.optim.training_step == 3)
            step(self, *arguments)

        patch.setattr(Trainer, "_gradient_accumulation", stopping)
        with pytest.raises(SystemExit, match="130"):
            train("-steps", 6)
    assert last_step() == 3 and not Path("run/model.pt").exists()
    train()
    whole, resumed = (toy.stored(f"{run}/model.pt")["model"] for run in ("whole", "run"))
    assert last_step() == 6 and all(whole[name].equal(resumed[name]) for name in whole)

    kept = Path("run/model.pt").read_bytes()
    toy.write_lines("toy/test.tr", reversed(toy.lines_of("toy/test.tr")))
    with pytest.raises(SystemExit, match="began with another -data"):
        train("-steps", 9)
    assert Path("run/model.pt").read_bytes() == kept


def test_monolingual_text_is_back_translated_by_a_reverse_model(commands):
    lines = [target for _, target in RIVERS[:20]]
    mono = toy.write_lines("mono text", ["", *lines, *lines, *toy.lines_of("toy/test.tr")])
    train("-steps", 40, "-mono", mono)
    reverse = load("run/reverse/runs/training/model_best.pt")
    sources, targets = (toy.lines_of(f"run/data/synthetic.{side}") for side in ("src", "tgt"))
    assert reverse.info.languages == [("tr", "en")] and sorted(targets) == sorted(lines)
    assert sources == reverse.translate(targets, beam_size=1)
    weights = {name: corpus["weight"] for name, corpus in config()["data"].items()}
    assert (weights["train"], weights["synthetic"]) == (4, 1)  # 74 pairs and 20
    assert "ı" in toy.stored("run/model.pt")["vocab"]["tgt"]
    train("-steps", 42, "-mono", mono)
    assert (last_step("run/reverse"), last_step()) == (40, 42)


def test_fine_tuning_learns_a_new_domain_and_with_mix_keeps_the_old(commands, trained):
    write_folder(Path("rivers"), RIVERS)
    shutil.copy(trained(), "base.pt")
    tuning = {"data": "rivers", "options": "{learning_rate: 0.005, batch_size: 16}"}
    train("-from", "base.pt", "-steps", 60, **tuning, out="alone")
    train("-from", "base.pt", "-steps", 60, "-mix", "toy", **tuning)
    for run in ("alone", "run"):
        assert scores("test", run)["after"] > scores("test", run)["before"] + 8
    sources, targets = (toy.lines_of(f"toy/test.{language}") for language in ("en", "tr"))
    alone, mixed = (
        sum(map(str.__eq__, load(f"{run}/model.pt").translate(sources), targets))
        for run in ("alone", "run")
    )
    assert alone < mixed and scores("mix-test")["after"] > scores("mix-test")["before"] - 10
    train("-from", "base.pt", "-steps", 62, "-mix", "toy", **tuning)
    assert last_step() == 62 and "reset_optim" not in config()


@pytest.mark.parametrize("stored", ["format-1.pt", "format-2-transformer.pt"])
def test_an_earlier_releases_model_is_fine_tuned_on_a_tmx(commands, stored):
    unit = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="tr"><seg>{}</seg></tuv></tu>'
    units = "".join(unit.format(*pair) for pair in RIVERS)
    Path("new.tmx").write_text(f'<tmx version="1.4"><body>{units}</body></tmx>', "utf-8")
    train("-from", toy.FORMAT_1.with_name(stored), "-steps", 2, data="new.tmx", options=None)
    assert len(toy.lines_of("run/tests/test.txt")) == 5 and [*scores("test")] == ["before", "after"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-mix toy", "-mix is for -from"),
        ("-train_options '{train_minutes: 3}'", "give -steps or -minutes"),
        ("-train_options '{save_model: x}'", "cannot set save_model"),
        ("-train_options '{dropuot: 0}'", "no option dropuot"),
        ("-train_options '{heads: many}'", "invalid int value"),
        ("-mono run/text", "which train writes to"),
        ("-mono absent", "absent: No such file"),
        ("-from absent.pt", "absent.pt"),
    ],
)
def test_refusals_come_before_any_work(commands, arguments, message):
    with pytest.raises(SystemExit, match=message):
        train(*shlex.split(arguments))
    assert not commands


@pytest.mark.parametrize("dry", [[], ["-dry_run"]])
def test_a_folder_with_other_files_is_left_alone(commands, dry):
    Path("run/data").mkdir(parents=True)
    with pytest.raises(SystemExit, match="holds other files"):
        train(*dry)
    assert Path("run/data").exists()


def train_on_a_gpu(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run_in_process(patch)
        patch.setattr(recipes, "_TRANSFORMER_WORDS", 1)
        train("-steps", 3, device="cuda", options=SMALL[:-1] + ", layers: 1, num_workers: 0}")


def test_a_gpu_trains_a_transformer(commands, on_cuda, tmp_path):
    on_cuda(train_on_a_gpu, tmp_path)
    assert config()["gpu_ranks"] == [0]
    assert load("run/model.pt").info.options["lmm_backbone"] == "transformer"
