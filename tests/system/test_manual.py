"""The manual's commands and Python run, on toy files with the names that it gives them.

Other files test what is left out here: the server, the shell recipes and installing.
"""

import importlib
import json
import os
import re
import shlex
import shutil
import zipfile
from importlib.metadata import requires
from pathlib import Path
from unittest import mock

import pytest
from onmt.decoders import str2dec
from packaging.requirements import Requirement

from onmt_lmm.cli import main
from onmt_lmm.errors import InputError
from tests import documents, toy
from tests.serving import call, served
from tests.system.comparing import run_in_process, shorten

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("[pr]*/README.md"))]
COMMAND = re.compile(r"^    ((?:cd|onmt_(?:lmm|train|translate|build_vocab)) (?:.*\\\n)*.*)", re.M)
PYTHON = re.compile(r"^```python\n(.*?)^```", re.M | re.S)
BRIEFLY = {
    "onmt_train": "-train_steps 2",
    "compare": "-width 8 -steps 2 -beam_size 2 -length_penalties none -merges 24 -gpus 0",
    "bench": "-pairs 20 -sentences 2 -rounds 1 -threads 1",
    "demo": "-steps 1",
    "train": "-steps 2 -device cpu",
}
CORPORA = (
    ". my-corpus multi30k news-en-cs mafand-en-sw ntrex "
    "tatoeba-en-ar tatoeba-en-tr tatoeba-en-tr-small"
)
LANGUAGES = ("en", "tr", "cs", "ar", "sw")
IN_TOY_TERMS = {"zemberek": "simplemma:tr", "aramorph": "simplemma:tr", "gitti": "1", "7000": "30"}


def text(page):
    return page.read_text("utf-8")


def commands(page):
    found = (shlex.split(line.replace("\\\n", "")) for line in COMMAND.findall(text(page)))
    return [[IN_TOY_TERMS.get(word, word) for word in words] for words in found]


def write_corpus(folder):
    folder.mkdir(exist_ok=True)
    for split, pairs in (("train", toy.TRAIN), ("dev", toy.DEV[:10]), ("test", toy.DEV[10:])):
        english, other = zip(*pairs)
        for language in LANGUAGES:
            toy.write_lines(folder / f"{split}.{language}", english if language == "en" else other)


def write_treebank(path):
    lines = []
    for source, target in toy.DEV:
        lines += [f"# text = {target}", f"# text_en = {source}"]
        for number, form in enumerate([*target[:-1].split(), target[-1]], 1):
            lines.append("\t".join([str(number), form, form[:2], "X", *"______"]))
        lines.append("")
    toy.write_lines(path, lines)


@pytest.fixture
def furnish(bpe, trained, tmp_path, monkeypatch):
    """Goes to a folder, and gives a function that puts there the files that some text names."""
    monkeypatch.chdir(tmp_path)
    run_in_process(monkeypatch)
    shutil.copytree(ROOT / "recipes", "recipes")
    for path in Path("recipes/results").iterdir():
        shorten(path, path)
    for name in CORPORA.split():
        write_corpus(Path(name))
    toy.write_config("my.yaml", {**bpe, "src_vocab": "vocab.en", "tgt_vocab": "vocab.tr"})
    toy.write_config("new.yaml", {"data": bpe["data"], "num_workers": 0})  # as the manual says
    for side, language in (("src", "en"), ("tgt", "tr")):
        shutil.copy(bpe[f"{side}_vocab"], f"vocab.{language}")
    for name in ("bpe.tr", "lmm.tr"):
        shutil.copy("test.tr", name)
    toy.write_lines("terms.tsv", ["house\tgölde"])
    toy.write_lines("monolingual.tr", [f"Dün {target}" for _, target in toy.TRAIN[:20]])
    toy.write_lines("manuals.tsv", map("\t".join, toy.TRAIN))
    Path("film.en.srt").write_text(documents.SRT, "utf-8")
    Path("messages.pot").write_text(documents.PO, "utf-8")
    for name in ("bpe", "lmm"):
        toy.write_lines(f"{name}.comet", ["0.5"] * 10)
    with zipfile.ZipFile("en-tr.txt.zip", "w") as download:
        for language in ("en", "tr"):
            download.write(f"train.{language}", f"Tatoeba.en-tr.{language}")
    write_treebank("tr_pud-ud-test.conllu")

    def checkpoints(mentioned):
        for path in map(Path, re.findall(r"[\w/]+\.pt", mentioned)):
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(trained(), path)

    return checkpoints


@pytest.mark.parametrize(
    "page", [p for p in PAGES if commands(p) and p.parent.name != "recipes"], ids=lambda p: p.stem
)
def test_commands(page, furnish):
    for program, *arguments in commands(page):
        furnish(" ".join(arguments))
        if program == "cd":
            os.chdir(*arguments)
        elif arguments[0] == "serve":
            with served(*arguments[1:]) as url:
                assert call(f"{url}/languages")[0] == 200
        elif program == "onmt_lmm":
            main([*arguments, *BRIEFLY.get(arguments[0], "").split()])
        else:
            toy.call(program[len("onmt_") :], *arguments, *BRIEFLY.get(program, "").split())
        if "-dry_run" not in arguments:
            check_outputs(arguments[0], dict(zip(arguments, arguments[1:])))


# A file that each command's folder has once its work is done.
LAST_FILES = {
    "compare": "report.html",
    "demo": "report.html",
    "features": "features.html",
    "prepare": "test.*",
    "train": "scores.json",
}


def check_outputs(command, given):
    if "-out" in given:
        assert text(next(Path(given["-out"]).glob(LAST_FILES[command]))).strip()
    if "-json" in given:
        assert json.loads(text(Path(given["-json"])))
    if "-output" in given:
        written = toy.lines_of(given["-output"])
        assert any(written)
        if Path(given["-output"]).suffix[1:] in LANGUAGES and "-src" in given:
            assert len(written) == len(toy.lines_of(given["-src"]))


def forced_by_the_command(source, target):
    files = "-src", toy.write_lines("source", [source]), "-tgt", toy.write_lines("target", [target])
    options = "-model run/model_step_5000.pt -output out -verbose -length_penalty none"
    log = toy.call("translate", *files, *options.split())
    return pytest.approx(float(re.search(r"GOLD SCORE: (\S+)", log)[1]), abs=1e-3)


# What the last line of each page's Python has to give.
RESULTS = {
    "evaluate": lambda p_value, scope: p_value == 1,  # The systems' lines are the same.
    "features": lambda stems, scope: [*map(type, stems), scope["gitti"].text] == [str, "gitti"],
    "translating": lambda log_prob, scope: (
        log_prob == forced_by_the_command("He went home.", "Eve gitti.")
    ),
}


@pytest.mark.parametrize("name", RESULTS)
def test_python(name, furnish):
    assert {page.stem for page in PAGES if PYTHON.search(text(page))} == {*RESULTS, "development"}
    given = ("reference", "bpe_lines", "seed_1", "seed_2", "seed_3")
    names = dict.fromkeys(given, (*toy.lines_of("test.tr"), "Seyrek bir söz."))
    (code,) = PYTHON.findall(text(ROOT / f"docs/{name}.md"))
    furnish(code)
    *steps, last = code.strip().split("\n")
    exec("\n".join(steps), scope := {**names, "training_lines": toy.lines_of("train.tr")})
    assert RESULTS[name](eval(last, scope), scope)


def test_a_subclass_is_registered_trained_and_translated_with(bpe, tmp_path):
    (code,) = PYTHON.findall(text(ROOT / "docs/development.md"))
    assert code.count("\n") < 30
    exec(code, scope := {"__name__": "tied"})
    try:
        with mock.patch.object(scope["SmallStates"], "report", return_value={"own_loss": 1}):
            options = {"train_steps": 250, "linear_decay": 0.3}
            log = toy.train(bpe, tmp_path, "-decoder_type", "tied_lmm", **options)
        sources, targets = zip(*toy.DEV)
        output = toy.translate(model := tmp_path / "model_step_250.pt", tmp_path, sources)
    finally:
        del str2dec["tied_lmm"]
    saved = toy.stored(model)
    assert saved["generator"]["weight"].equal(saved["model"]["decoder.network.characters.weight"])
    assert "own_loss: 1" in log and sum(map(str.__eq__, output, targets)) >= 10
    with pytest.raises(InputError, match="tied_lmm, is not registered"):
        toy.translate(model, tmp_path, sources)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_public_names_are_those_listed():
    rows = re.findall(r"^\| `(onmt_lmm[\w.]*)` \| (.*) \|", text(ROOT / "docs/formats.md"), re.M)
    assert len(rows) == 6
    for name, listed in rows:
        assert sorted(importlib.import_module(name).__all__) == sorted(re.findall(r"\w+", listed))


def test_the_version_is_that_of_the_changelogs_first_section():
    releases = re.findall(r"^## (.*)", text(ROOT / "CHANGELOG.md"), re.M)
    major = int(re.search(r'version="(\d+)\.', text(ROOT / "setup.py"))[1])
    assert releases == [f"Release {number}" for number in range(major, 0, -1)]


def dependencies(python):
    machine = {"python_version": python, "extra": ""}
    lines = map(Requirement, requires("onmt-lmm"))
    return [line.name.lower() for line in lines if not line.marker or line.marker.evaluate(machine)]


def test_the_steps_for_current_torch_install_every_dependency():
    steps = re.findall(r"^    pip install ((?:.*\\\n)*.*)", text(ROOT / "docs/toolkit.md"), re.M)
    named = {re.split("[<=]", word)[0].lower() for word in " ".join(steps).replace("'", "").split()}
    needed = {*dependencies("3.12")}
    assert needed - named == {"numpy"}  # The others bring it, and its cap is for the old torch.


@pytest.mark.parametrize("python", ["3.9", "3.12"])
def test_each_dependency_is_asked_for_once(python):
    """Given two lines for a package, pip may try to build what only the looser one allows."""
    names = dependencies(python)
    assert "spacy" in names and len(names) == len({*names})
