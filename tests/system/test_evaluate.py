"""`onmt_lmm evaluate` as a user runs it."""

import bz2
import gzip
import json
import lzma
import math
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from sacrebleu import corpus_bleu

from onmt_lmm import api
from onmt_lmm.cli import main

TEXTS = {
    "src": ["Tom came home at 5 today.", "The children are playing in the garden."],
    "ref": ["Tom bugün saat 5'te eve geldi.", "Çocuklar bahçede top oynuyor."],
    "good": ["Tom bugün saat 5'te eve gitti.", "Çocuklar bahçede top oynuyor."],
    "poor": ["O bugün saat 6'da eve geldi.", ""],
    "train": ["Tom eve geldi.", "O bugün eve gitti."],
    "short": ["Tom geldi."],
    "empty": [],
    "long": ["Tom geldi.", "ev " * 4000],
}
EVERYTHING = "-ref ref --hyp poor good -src src -train_tgt train"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in TEXTS.items():
        Path(name).write_bytes("".join(line + "\n" for line in lines).encode())


@pytest.fixture
def as_json(capsys):
    def run(options):
        main(["evaluate", *options.split(), "-json", "-"])
        return json.loads(capsys.readouterr().out)

    return run


def test_tables_and_json_without_torch():
    command = f"-X importtime -m onmt_lmm evaluate {EVERYTHING} -json out.json"
    done = subprocess.run(
        [sys.executable, *command.split()], capture_output=True, encoding="utf-8", check=True
    )
    assert "sacrebleu" in done.stderr
    assert " torch\n" not in done.stderr
    poor, good = json.loads(Path("out.json").read_bytes())["systems"]
    bleu = corpus_bleu(TEXTS["good"], [TEXTS["ref"]]).score
    assert good["scores"]["bleu"]["value"] == pytest.approx(bleu)
    assert f"good    {bleu:.2f}" in done.stdout
    assert "tok:13a" in done.stdout
    assert done.stdout.isascii()
    for key in ("numbers", "names"):
        assert (poor["scores"][key]["value"], good["scores"][key]["value"]) == (0, 100)


def test_files_saved_another_way_score_the_same(as_json):
    expected = as_json(EVERYTHING)
    for name in ("src", "ref", "good", "train"):
        text = unicodedata.normalize("NFD", "\r\n".join(TEXTS[name])).replace(" ", "\u00a0")
        Path(name).write_bytes((text + "\n \n" * (name == "ref")).encode("utf-8-sig"))
    assert as_json(EVERYTHING) == expected


def test_compressed_files_score_the_same(as_json):
    expected = as_json(EVERYTHING)
    Path("my.yaml").write_text("ref: ref.gz\nsrc: src.bz2\ntrain_tgt: train.xz")
    for module, name in (
        (gzip, "ref.gz"),
        (bz2, "src.bz2"),
        (lzma, "train.xz"),
        (gzip, "my.yaml.gz"),
    ):
        Path(name).write_bytes(module.compress(Path(Path(name).stem).read_bytes()))
    assert as_json("-config my.yaml.gz -hyp poor good") == expected


@pytest.mark.parametrize("flags", ["-ref good ref", "-ref ref -ref good", "-ref good --ref ref"])
def test_every_reference_counts(as_json, flags):
    scores = as_json(f"{flags} -hyp good")["systems"][0]["scores"]
    assert (scores["bleu"]["value"], scores["chrf3"]["value"]) == pytest.approx((100, 100))


def test_the_language_chooses_the_tokeniser(as_json):
    assert "tok:zh" in as_json("-ref ref -hyp good -tgt_lang zh-TW")["measures"][0]["signature"]


@pytest.mark.parametrize("name", ["ref", "good", "src", "train", "my.yaml", "link"])
def test_the_results_never_replace_an_input(name):
    Path("my.yaml").write_text("resamples: 100")
    Path("link").symlink_to("ref")
    before = Path(name).read_bytes()
    with pytest.raises(SystemExit, match="also an input"):
        main(["evaluate", *EVERYTHING.split(), "-config", "my.yaml", "-json", name])
    assert Path(name).read_bytes() == before


def test_replaced_results_keep_their_permissions():
    Path("out.json").touch(0o640)
    main(["evaluate", *EVERYTHING.split(), "-json", "out.json"])
    assert Path("out.json").stat().st_mode & 0o777 == 0o640
    assert json.loads(Path("out.json").read_bytes())["sentences"] == 2


def test_only_a_shared_name_makes_files_seeds_of_one_system(as_json):
    def runs(options):
        return {s["name"]: len(s["scores"]["bleu"]["runs"]) for s in as_json(options)["systems"]}

    assert runs("-ref ref -hyp poor good ref -names a b a") == {"a": 2, "b": 1}
    assert runs("-ref ref -hyp good good") == {"good": 1, "good (2)": 1}


def test_each_model_scores_the_reference_for_its_own_system(as_json, monkeypatch):
    class Model:
        """Gives every character, and the end, one chance in four."""

        def __init__(self, path, device):
            assert (path, device) == ("good.pt", "cuda:1")

        def score(self, sources, targets):
            assert (sources, targets) == (TEXTS["src"], TEXTS["ref"])
            return [api.Score(-math.log(4) * (len(target) + 1), 0) for target in targets]

    monkeypatch.setattr(api, "load", Model)
    poor, good = as_json(f"{EVERYTHING} -model none good.pt -device cuda:1")["systems"]
    assert good["scores"]["perplexity"]["value"] == pytest.approx(4)
    assert "perplexity" not in poor["scores"]


def test_outside_scores_join_the_table(as_json, capsys):
    Path("poor.comet").write_text("0.5\n0.3\n")
    Path("good.comet").write_text("0.9\n0.7\n")
    Path("good.errors").write_text("2\n0\n")
    flags = "-ref ref -hyp poor good -metrics COMET MetricX -lower_is_better MetricX"
    flags += " -scores poor.comet good.comet none good.errors"
    found = as_json(flags)
    poor, good = (system["scores"] for system in found["systems"])
    values = poor["outside:COMET"], good["outside:COMET"], good["outside:MetricX"]
    assert [each["value"] for each in values] == pytest.approx([0.4, 0.8, 1])
    assert "outside:MetricX" not in poor
    assert [m["better"] for m in found["measures"] if "outside" in m["key"]] == ["higher", "lower"]
    main(["evaluate", *flags.split()])
    assert "0.8000 (+)" in capsys.readouterr().out


def test_ter_can_be_left_out(as_json):
    keys = [
        set(as_json(f"-ref ref -hyp good {f}")["systems"][0]["scores"]) for f in ("", "-no_ter")
    ]
    assert keys[0] - keys[1] == {"ter"}


def test_options_from_a_config(as_json):
    Path("my.yaml").write_text("ref: ref\nhyp: [poor, good]\nsrc: src\ntrain_tgt: [train]\n")
    assert as_json("-config my.yaml") == as_json(EVERYTHING)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-ref ref -hyp good short", "ref has 2, good has 2, short has 1"),
        ("-ref ref -hyp absent", "absent: No such file"),
        ("-ref ref -hyp long", "long, line 2: it has more than 10,000 characters"),
        ("-ref empty -hyp empty", "empty has no text"),
        ("-ref ref -hyp good -train_tgt empty", "no words in empty"),
        ("-ref ref -hyp good poor -names one", "-names takes one for each -hyp: 2, not 1"),
        ("-ref ref -hyp good -conllu a", "-conllu takes one for each -ref and one for each -hyp"),
        ("-ref ref -hyp good -conllu ref good", "ref, line 1: not CoNLL-U"),
        ("-ref ref -hyp good -conllu a b -analyser zemberek", "not both"),
        ("-ref ref short -hyp good", "ref has 2, short has 1"),
        ("-ref - -hyp good -train_tgt -", "standard input .* twice"),
        ("-ref ref -hyp good -scores short", "-scores and -metrics go together"),
        ("-ref ref -hyp good poor -scores a -metrics m", "each of -metrics: 2, not 1"),
        ("-ref ref -hyp good -lower_is_better COMET", "COMET, which has no scores"),
        ("-ref ref -hyp good -model model.pt", "-model needs -src"),
    ],
)
def test_refusals_name_the_cause(as_json, options, message):
    with pytest.raises(SystemExit, match=message):
        as_json(options)
