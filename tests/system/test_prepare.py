"""`onmt_lmm prepare` as a user runs it."""

import csv
import gzip
import os
import subprocess
import sys
from pathlib import Path

import pytest

from onmt_lmm.cli import main
from onmt_lmm.corpora import data_folder
from tests.iwslt_release import write_parallel
from tests.parallel_text import PAIRS

LANGUAGES = ("en", "tr")


@pytest.fixture(autouse=True)
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tsv("all.tsv", PAIRS)


def write_tsv(name, pairs):
    Path(name).write_text("".join("\t".join(pair) + "\n" for pair in pairs), "utf-8")


def splits(out):
    def lines(name):
        return Path(out, name).read_text("utf-8").splitlines()

    return {s: [*zip(lines(f"{s}.en"), lines(f"{s}.tr"))] for s in ("train", "dev", "test")}


def prepare(flags, out="out"):
    main(["prepare", *flags.split(), "-src_lang", "en", "-tgt_lang", "tr", "-out", out])
    return splits(out)


def dropped():
    with open("out/dropped.en-tr.tsv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, dialect="excel-tab"))


def test_a_clean_corpus_is_split_whole():
    made = prepare("-corpus all.tsv")
    assert [len(pairs) for pairs in made.values()] == [900, 50, 50]
    assert sorted(made["train"] + made["dev"] + made["test"]) == sorted(PAIRS)
    assert dropped() == []
    assert len(list(Path("out").iterdir())) == 7


def test_the_seed_decides_the_draw():
    first, again, other = (
        prepare(f"-corpus all.tsv -dev 7 -test 9 -seed {seed}", out)
        for out, seed in (("a", 3), ("b", 3), ("c", 4))
    )
    assert (len(first["dev"]), len(first["test"])) == (7, 9)
    assert first == again != other


def test_no_sentence_is_in_two_splits_whatever_its_case_or_punctuation():
    write_tsv("loud.tsv", [(a.upper()[:-1] + " !", "Dün " + b) for a, b in PAIRS[::2]])
    write_tsv("quiet.tsv", [("Then " + a, f"“{b[:-1].lower()}”") for a, b in PAIRS[1::2]])
    made = prepare("-corpus all.tsv loud.tsv quiet.tsv -dev 100 -test 100")
    train, dev, test = (
        {"".join(filter(str.isalpha, side.lower())) for pair in pairs for side in pair}
        for pairs in made.values()
    )
    assert not (train & dev or train & test or dev & test)
    assert [row["reason"] for row in dropped()] == ["held-out"] * 200


def test_each_dropped_pair_is_counted_and_written_out(capsys):
    write_tsv("more.tsv", [PAIRS[0], ("Hello", ""), ("=1+2", "=1+2"), ("Yes", "Evet")])
    made = prepare("-corpus all.tsv more.tsv")
    assert [list(row.values()) for row in dropped()] == [
        ["repeat", "more.tsv", "1", *PAIRS[0]],
        ["blank", "more.tsv", "2", "Hello", ""],
        ["untranslated", "more.tsv", "3", "'=1+2", "'=1+2"],
    ]
    assert sum(map(len, made.values())) == 1001
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    counts = dict(zip(lines[2], lines[5]))
    assert [counts[key] for key in ("read", "blank", "untranslated", "repeat")] == list("4111")


def test_keep_turns_filters_off():
    write_tsv("more.tsv", [PAIRS[0], ("OK", "OK")])
    made = prepare("-corpus all.tsv more.tsv -keep repeat untranslated -dev 1 -test 1")
    assert made["train"][-2:] == [PAIRS[0], ("OK", "OK")]


def test_given_sets_are_kept_whole_and_leave_train():
    test = [(PAIRS[0][0].upper(), "Başka"), ("Same", "Same"), ("Same", "Same"), ("", "")]
    write_parallel(Path("mine"), LANGUAGES, test)
    made = prepare("-corpus all.tsv -test mine.tr mine.en -dev 1")
    assert made["test"] == test
    assert [(row["reason"], row["source"]) for row in dropped()] == [("held-out", PAIRS[0][0])]


def test_a_corpus_that_comes_split_keeps_its_split():
    Path("given").mkdir()
    for name, pairs in (("train", PAIRS[:50]), ("valid", PAIRS[48:52]), ("test", PAIRS[60:63])):
        write_parallel(Path("given", name), LANGUAGES, pairs)
    assert prepare("-corpus given") == {
        "train": PAIRS[:48],
        "dev": PAIRS[48:52],
        "test": PAIRS[60:63],
    }


def test_folders_may_name_the_splits():
    for name, pairs in (("train/a", PAIRS[:50]), ("dev/a", PAIRS[50:52]), ("test/a", PAIRS[60:63])):
        Path("test/given", name).mkdir(parents=True)
        write_tsv(f"test/given/{name}/part.tsv", pairs)
    made = prepare("-corpus test/given", "test/given/out")
    assert made == {"train": PAIRS[:50], "dev": PAIRS[50:52], "test": PAIRS[60:63]}
    assert prepare("-corpus test/given", "test/given/again") == made


def test_files_with_no_pairs_are_named_and_stop_no_other(capsys):
    Path("many").mkdir()
    write_tsv("many/all.tsv", PAIRS)
    others = {
        "blank.tmx": "",
        "empty.tmx": "<tmx><header/><body/></tmx>",
        "german.tmx": '<tmx><tu><tuv xml:lang="de"><seg>Ja</seg></tuv></tu></tmx>',
        "dataset_info.json": '{\n"description": "Some text",\n"licence": "Free to use"\n}',
        "authors.csv": "Ann Lee,First draft\nCan Öz,Second draft\n",
    }
    for name, text in others.items():
        Path("many", name).write_text(text, "utf-8")
    assert prepare("-corpus many") == prepare("-corpus all.tsv", "alone")
    printed = capsys.readouterr().out
    assert all(f"Left out: many/{name} " in printed for name in others)


def test_a_corpus_with_the_target_first_is_turned_round():
    write_tsv("other.tsv", [pair[::-1] for pair in PAIRS])
    assert prepare("-corpus other.tsv", "other") == prepare("-corpus all.tsv")


def test_blocks_lose_no_pair(monkeypatch):
    whole = prepare("-corpus all.tsv", "whole")
    monkeypatch.setattr(data_folder, "_BLOCK_CHARACTERS", 9000)
    assert prepare("-corpus all.tsv") == whole


def test_a_compressed_pipe_gives_the_same_folder_in_any_process():
    command = "-m onmt_lmm prepare -corpus - -src_lang en -tgt_lang tr -out piped"
    content = gzip.compress(Path("all.tsv").read_bytes())
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    subprocess.run([sys.executable, *command.split()], input=content, env=environment, check=True)
    assert splits("piped") == prepare("-corpus all.tsv")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give -corpus or -iwslt"),
        ("-corpus absent", "neither absent nor absent.en exists"),
        ("-corpus empty.tsv", "empty.tsv is empty"),
        ("-corpus all.tsv -test empty.tsv", "empty.tsv is empty"),
        ("-corpus all.tsv -dev 2000", "1,000 pairs are too few to draw 2,000 for dev"),
        ("-corpus all.tsv -dev 0", "-dev takes a number above 0"),
        ("-corpus all.tsv -test all.tsv -dev ragged.tsv", "ragged.tsv, line 3: .* more columns"),
        ("-corpus all.tsv -columns 1 3", "column 3, and all.tsv has 2"),
        ("-corpus all.tsv -columns 1", "two different numbers"),
        ("-corpus - -test -", "standard input .* twice"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_file(flags, message):
    write_tsv("empty.tsv", [])
    write_tsv("ragged.tsv", [*PAIRS[:2], ("a", "b", "c")])
    with pytest.raises(SystemExit, match=message):
        prepare(flags)
    assert list(Path().glob("out/*")) == []
