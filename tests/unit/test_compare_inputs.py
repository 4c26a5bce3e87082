"""What `compare` reads, and what it makes of it before anything trains."""

import bz2
import gzip
import importlib
import lzma
import re
import runpy
import shlex
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import pytest
from onmt.utils.optimizers import make_learning_rate_decay_fn

from onmt_lmm.cli import main
from onmt_lmm.compare.experiment import Experiment
from onmt_lmm.compare.folder import open_folder
from onmt_lmm.compare.hyperparameters import choose_hyperparameters, with_warm_up
from onmt_lmm.compare.inputs import (
    TrainDevTest,
    overlap,
    read_inputs,
    refuse_raw_corpora,
    store_training_pairs,
)
from onmt_lmm.compare.planning import match_width
from onmt_lmm.corpora.bitext import Bitext, read_bitext
from onmt_lmm.errors import InputError
from tests import toy
from tests.iwslt_release import write_parallel

LANGUAGES = ("en", "tr")


def choose(pairs, words, gpu=True, **flags):
    experiment = Experiment(Path(), *LANGUAGES, Path(), **flags)
    return choose_hyperparameters(experiment, pairs, words, gpu)


def test_a_cpu_gets_a_narrower_model_unless_it_is_given_a_width():
    assert [choose(124_000, 2_000_000, gpu).width for gpu in (False, True)] == [256, 512]
    assert choose(124_000, 2_000_000, gpu=False, sizes={"width": 512}).width == 512


def test_files_as_users_save_them_are_the_same_data(tmp_path):
    write_parallel(tmp_path / "clean", LANGUAGES, [("a b", "üç"), ("c", "d")])
    (tmp_path / "saved.en").write_bytes("\ufeffa\u00a0 b\r\n\r\nc".encode())
    (tmp_path / "saved.tr").write_bytes("u\u0308c\u0327\t\r\n \r\nd".encode())
    clean, saved = (read_bitext(tmp_path / name, LANGUAGES) for name in ("clean", "saved"))
    assert saved == clean
    assert saved.digest == clean.digest != Bitext(("a b", "c"), ("üç", "e")).digest


def test_pairs_that_some_system_cannot_take_are_left_out_and_told_of(tmp_path, caplog):
    pairs = [("a b c", "d"), ("\x01", "e"), ("f", "g </s>"), ("h￨i", "j"), ("k", "l m n o")]
    write_parallel(tmp_path / "train", LANGUAGES, pairs)
    assert read_bitext(tmp_path / "train", LANGUAGES, max_words=3) == Bitext.of(pairs[:1])
    for line, (message, cause) in enumerate(zip(caplog.messages, ["blank", "</s>", "￨", "3 w"]), 2):
        assert cause in message and message.endswith(f"line {line}")
    assert len(caplog.messages) == 4


def test_compressed_files_are_found_and_two_forms_of_one_are_refused(tmp_path):
    (tmp_path / "a.en.gz").write_bytes(gzip.compress(b"three\n"))
    (tmp_path / "a.tr.xz").write_bytes(lzma.compress("üç\n".encode()))
    assert read_bitext(tmp_path / "a", LANGUAGES) == Bitext.of([("three", "üç")])
    (tmp_path / "a.en.bz2").write_bytes(bz2.compress(b"four\n"))
    with pytest.raises(InputError, match=r"a\.en\.gz and .*a\.en\.bz2 both exist"):
        read_bitext(tmp_path / "a", LANGUAGES)
    (tmp_path / "a.en").write_text("five")
    assert read_bitext(tmp_path / "a", LANGUAGES).sources == ("five",)


def test_a_pair_is_left_out_for_either_side_and_for_any_reference(tmp_path):
    given = Bitext.of(zip("abcde", "12345"))
    dev, test = Bitext.of([("a", "9")]), Bitext.of([("x", "2", "3"), ("y", "8", "")])
    assert overlap(test, given) == {0}

    def store(**tests):
        return store_training_pairs(folder, TrainDevTest(given, dev, tests), overwrite=False).train

    with open_folder(tmp_path) as folder:
        assert sorted(store().sources) == list("bcde")
        assert sorted(store(test=test).sources) == list("de")
        assert sorted((folder / "data/train.tgt").read_text().split()) == list("45")
        with pytest.raises(InputError, match="every training pair"):
            store(test=given)


NEAR = TrainDevTest(
    train=Bitext.of([("IT'S OK !", "a"), ("b", "iyi"), ("Evet", "c"), ("...", "d"), ("e", "f")]),
    dev=Bitext.of([("Yes", "Evet."), ("?", "!")]),
    tests={"test": Bitext.of([("It’s ok.", "İyi.")])},
)


def test_a_new_folder_leaves_out_a_sentence_whatever_its_case_punctuation_or_side(tmp_path):
    with open_folder(tmp_path) as folder:
        assert sorted(store_training_pairs(folder, NEAR, False).train.targets) == ["d", "f"]
        folder.write("runs/lmm/seed1/model_step_1.pt", "")
        later = replace(NEAR, tests={**NEAR.tests, "later": Bitext.of([("E!", "g")])})
        data = store_training_pairs(folder, later, False)
    assert [data.train.sources[row] for row in data.leaked_rows()] == ["e"]


def test_a_folder_that_was_trained_by_exact_matches_opens_as_it_was(tmp_path):
    with open_folder(tmp_path) as folder:
        NEAR.train.write(folder / "data/train")
        digests = {"train": NEAR.train.digest, "dev": NEAR.dev.digest}
        folder.record("data", digests, NEAR.train.digest)
        folder.write("runs/lmm/seed1/model_step_1.pt", "")
        for _ in range(2):
            data = store_training_pairs(folder, NEAR, overwrite=False)
            assert data.train == NEAR.train and not data.leaked_rows()


@pytest.mark.parametrize("place", ["out/data", "out/runs/mine", "link"])
def test_inputs_that_the_comparison_would_delete_are_refused(tmp_path, place):
    with open_folder(tmp_path / "out"):
        (tmp_path / "link").symlink_to("out/data")
    for name in ("data", "runs/mine"):
        for split in ("train", "dev", "test"):
            write_parallel(tmp_path / "out" / name / split, LANGUAGES, [(split, split)])
    flags = ["-src_lang", "en", "-tgt_lang", "tr", "-gpus", "0", "-overwrite"]
    with pytest.raises(SystemExit, match="which compare overwrites"):
        main(["compare", "-data", str(tmp_path / place), "-out", str(tmp_path / "out"), *flags])
    assert (tmp_path / place / "train.en").exists()


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_windows_imports_the_commands_and_is_told_where_they_run(tmp_path, monkeypatch):
    importlib.import_module("onmt_lmm.cli.bench")  # Its libraries load while they still can.
    for name in ("fcntl", "resource"):
        monkeypatch.setitem(sys.modules, name, None)
    for name in ("compare.folder", "compare.tether", "bench.worker"):
        runpy.run_module(f"onmt_lmm.{name}")
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(InputError, match="Linux and macOS"), open_folder(tmp_path):
        pass


def test_a_sample_comes_from_all_over_the_text():
    text = Bitext("abcdefghi", "ABCDEFGHI")
    assert text.sample(3) == Bitext(tuple("adg"), tuple("ADG"))
    assert text.sample(100).sources == tuple("abcdefghi")


@pytest.mark.parametrize("schedule", ["linear", "plateau"])
@pytest.mark.parametrize("pairs", [1_500, 16_441, 136_000, 434_000])
def test_default_sizes_pass_over_the_data_and_spend_little_on_dev(pairs, schedule):
    sizes = choose(pairs, 14 * pairs, schedule=schedule)
    trained = sizes.steps * sizes.batch_size
    assert 10 <= trained / pairs < 31
    assert sizes.dev_size * sizes.steps / sizes.valid_steps < trained / 10
    assert 500 < sizes.merges <= 16_000


def test_sizes_follow_from_those_that_are_asked_for():
    asked = {"batch_size": 100, "epochs": 3, "width": 512, "dropout": 0}
    sizes = choose(1_000, 9_000, sizes=asked, schedule="plateau")
    assert (sizes.steps, sizes.valid_steps, sizes.dropout) == (30, 10, 0)
    assert sizes.learning_rate < choose(1_000, 9_000).learning_rate


def test_the_papers_preset_brings_the_papers_learning_rate():
    assert choose(1_000, 9_000, lmm_preset="paper").learning_rate == 0.0004


@pytest.mark.parametrize("target", [1, 40_000, 900_000, 30_000_000])
@pytest.mark.parametrize("count", [lambda w: 30 * w * w + 99, lambda w: 5 * w * w + 9_000 * w])
def test_the_matched_width_is_the_nearest_there_is(count, target):
    nearest = min(range(8, 4_000, 8), key=lambda width: abs(count(width) - target))
    assert match_width(count, target, start=256) == nearest


@pytest.mark.parametrize(
    ("given", "peak", "rate"),
    [
        ({}, 200, 0.004),
        ({"warmup_steps": 30}, 30, 0.004),
        ({"hidden_size": 256}, 200, 0.002),
        ({"train_steps": 50_000, "hidden_size": 512, "learning_rate": 0.001}, 4000, 0.001),
    ],
)
def test_only_a_narrow_transformers_rate_peaks_above_the_shared_one(given, peak, rate):
    shared = {"learning_rate": 0.002, "train_steps": 1000, "hidden_size": 96}
    opt = Namespace(**with_warm_up({**shared, **given}))
    factor = make_learning_rate_decay_fn(opt)
    rates = [opt.learning_rate * factor(step) for step in (peak // 2, peak, 4 * peak)]
    assert rates == pytest.approx([rate / 2, rate, rate / 2], rel=1e-4)


def test_matching_ends_when_the_width_changes_nothing():
    assert match_width(lambda width: 10, 1_000, start=64) == 64


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-tgt_lang", "cs"], r"train\.cs: No such file"),
        (["-tgt_lang", "en"], "both en"),
        (["-tests", "news={data}/short"], r"short\.en has 2, .*short\.tr has 1"),
        (["-tests", "news={data}/blank"], "no pair of sentences"),
        (["-tests", "{data}/dev"], "NAME=PATH"),
        (["-tests", "Test={data}/dev"], "two test sets are named test"),
        (["-tests", "../up={data}/dev"], "cannot be a name"),
        (["-references", "news={data}/dev.tr"], "no test set is named news, but test"),
        (["-outside", "x:news={data}/dev.tr"], "no test set is named news"),
        (["-outside", "x={data}/short.en"], r"test\.tr has 1, .*short\.en has 2"),
        (["-outside", "lmm={data}/dev.tr"], "two systems are named lmm"),
        (["-outside", "x={data}/dev.tr", "x:test={data}/dev.en"], "two systems are named x"),
        (["-scores", "comet=all.txt"], "needs {system}"),
        (["-scores", "comet={system}", "-seeds", "2"], "needs {seed}"),
        (["-scores", "comet={system}", "-lower_is_better", "x"], "names x"),
        (["-references", "test={data}/short.en"], r"test\.tr has 1, .*short\.en has 2"),
        (["-systems"], "no system"),
        (["-variants", "lmm: {system: lmm}"], "two systems are named lmm"),
        (["-variants", "x: {lmm_rho: 0}"], "x needs `system:`"),
        (["-variants", "x: {system: lmm, merges: 9}"], "not in subwords"),
        (["-variants", "x: {system: bpe, seed: 9}"], "x cannot set seed"),
        (["-train_options", "{batch_size: 9}"], "batch_size.*own flag"),
        (["-width", "30"], "no multiple of 4"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, capsys, arguments, message):
    for split in ("train", "dev", "test"):
        write_parallel(tmp_path / split, LANGUAGES, [("yes", "evet")])
    write_parallel(tmp_path / "blank", LANGUAGES, [("yes", "")])
    write_parallel(tmp_path / "short", LANGUAGES, [("yes\nno", "evet")])
    flags = ["-src_lang", "en", "-gpus", "0", *["-tgt_lang", "tr"] * ("-tgt_lang" not in arguments)]
    flags += [argument.replace("{data}", str(tmp_path)) for argument in arguments]
    with pytest.raises(SystemExit) as refusal:
        main(["compare", "-data", str(tmp_path), "-out", str(tmp_path / "out"), *flags])
    assert re.search(message, f"{refusal.value}{capsys.readouterr().err}")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "data",
    ["all.tsv", "my corpus", "my corpus.en|my corpus.tr", "only train", "raw", "deep", "no test"],
)
def test_a_raw_corpus_is_met_with_a_command_that_prepares_it(tmp_path, monkeypatch, data):
    monkeypatch.chdir(tmp_path)
    pairs = toy.TRAIN[:100]
    for prefix in (
        "my corpus",
        "only train/train",
        "raw/Tatoeba.en-tr",
        "deep/a/b",
        "no test/train",
    ):
        write_parallel(Path(prefix), LANGUAGES, pairs)
    write_parallel(Path("no test/dev"), LANGUAGES, toy.DEV[:3])
    toy.write_lines("all.tsv", map("\t".join, [LANGUAGES, *pairs]))
    with pytest.raises(SystemExit) as refusal:
        main(["compare", "-data", *data.split("|"), "-src_lang=en", "-tgt_lang=tr", "-out=o"])
    main(shlex.split(re.search("onmt_lmm (prepare .*)", str(refusal.value))[1]))
    folder = Path(str(refusal.value).rpartition("-data ")[2])
    refuse_raw_corpora([folder], *LANGUAGES)
    found = read_inputs(Experiment(folder, *LANGUAGES, Path("o")))
    assert len(found.train) > 50 and set(found.train.sources) < set(dict(pairs))
    assert (found.dev == Bitext.of(toy.DEV[:3])) == (data == "no test")


def test_a_folder_of_the_users_own_files_is_refused(tmp_path):
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(InputError, match="other files"), open_folder(tmp_path):
        pass


@pytest.mark.parametrize(
    ("marker", "message"), [('{"format": 4}', "format 4"), ("[]", "damaged"), ('{"for', "damaged")]
)
def test_a_later_format_and_a_damaged_record_are_refused(tmp_path, marker, message):
    (tmp_path / "comparison.json").write_text(marker)
    with pytest.raises(InputError, match=message), open_folder(tmp_path):
        pass


def test_a_step_is_done_again_only_for_other_inputs(tmp_path):
    values = iter(range(9))
    with open_folder(tmp_path) as folder:
        found = [
            folder.cached("step", inputs, int, values.__next__) for inputs in [(1,), (1,), (2,)]
        ]
    assert found == [0, 0, 1]
