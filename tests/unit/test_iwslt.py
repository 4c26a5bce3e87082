import gzip
from pathlib import Path

import pytest

from onmt_lmm.cli import main
from onmt_lmm.corpora.iwslt import read_set, read_training
from onmt_lmm.errors import InputError
from tests.iwslt_release import write_parallel, write_set, write_training

LANGUAGES = ("en", "tr")
SHARED = Path(__file__).parents[3] / "shared/data/iwslt16-de-en"


def edit(path, old, new):
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode(), 1))


def test_training_keeps_the_sentences_and_drops_what_is_about_the_talk(tmp_path):
    pairs = [("R&D is <10% & falling", "Ar&Ge"), ("<laughs> Yes.", "Evet."), ("", "Boş")]
    write_training(tmp_path, LANGUAGES, pairs)
    assert read_training(tmp_path, LANGUAGES) == pairs


def test_segments_decode_entities_once_and_keep_bare_markup(tmp_path):
    given = [("R&amp;D &amp;lt; &#304;&#x131; &quot;a&quot;", "AT&T &notes 1 < 2 <i>x</i>")]
    write_set(tmp_path, "tst2010", LANGUAGES, given)
    assert read_set(tmp_path, "tst2010", LANGUAGES) == [
        ('R&D &lt; İı "a"', "AT&T &notes 1 < 2 <i>x</i>")
    ]


def test_a_release_saved_on_windows_reads_the_same(tmp_path):
    pairs = [("One\ntwo", "Bir\u00a0iki"), ("Three", "U\u0308c\u0327")]
    write_set(tmp_path, "tst2010", LANGUAGES, pairs)
    for path in tmp_path.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().rstrip().replace(b"\n", b"\r\n"))
    assert read_set(tmp_path, "tst2010", LANGUAGES) == [("One two", "Bir iki"), ("Three", "Üç")]


def test_a_release_of_the_other_direction_serves_from_a_subfolder(tmp_path):
    write_training(tmp_path / "texts/tr-en", ("tr", "en"), [("Evet", "Yes")])
    assert read_training(tmp_path, LANGUAGES) == [("Yes", "Evet")]


def test_two_releases_of_one_file_are_refused(tmp_path):
    for year in ("2014", "2016"):
        write_training(tmp_path / year, LANGUAGES, [("Yes", "Evet")])
    with pytest.raises(InputError, match=r"2014.*2016"):
        read_training(tmp_path, LANGUAGES)


def test_a_missing_set_is_named(tmp_path):
    with pytest.raises(InputError, match=r"TED\.tst2012\.en-tr\.tr\.xml"):
        read_set(tmp_path, "tst2012", LANGUAGES)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('<seg id="2"> B </seg>', "", "has segment 2 of talk 7 where .* has no more segments"),
        ('<seg id="1"> A </seg>', "", "has segment 1 of talk 7 where .* has segment 2"),
        ("A </seg>", "A", r"tr\.xml, line 6: the segment has no </seg>"),
        ("B </seg>", "B", r"tr\.xml, line 7: the segment has no </seg>"),
    ],
)
def test_segments_that_do_not_pair_up_are_refused(tmp_path, old, new, message):
    write_set(tmp_path, "tst2010", LANGUAGES, [("a", "A"), ("b", "B")])
    edit(next(tmp_path.glob("*.tr.xml")), old, new)
    with pytest.raises(InputError, match=message):
        read_set(tmp_path, "tst2010", LANGUAGES)


def test_training_files_out_of_step_are_refused(tmp_path):
    write_training(tmp_path, LANGUAGES, [("Yes", "Evet")])
    edit(tmp_path / "train.tags.en-tr.tr", "<talkid>7</talkid>", "Hayır")
    with pytest.raises(InputError, match="out of step at line 3"):
        read_training(tmp_path, LANGUAGES)


@pytest.mark.skipif(not SHARED.exists(), reason="the IWSLT sets are not part of the project")
def test_the_real_sets_have_their_published_sizes():
    sets = [read_set(SHARED, name, ("de", "en")) for name in ("dev2010", "tst2010")]
    assert [len(pairs) for pairs in sets] == [887, 1565]
    assert any("R&D" in english for _, english in sets[1])


def prepare(folder, *more):
    flags = ["-src_lang", "en", "-tgt_lang", "tr", "-dev", "dev2010", "tst2010", "-test", "tst2011"]
    main(["prepare", "-iwslt", str(folder), "-out", str(folder / "out"), *flags, *map(str, more)])
    return {path.name: path.read_text("utf-8").splitlines() for path in (folder / "out").iterdir()}


@pytest.fixture
def release(tmp_path):
    write_training(tmp_path, LANGUAGES, [("talk", "konuşma")])
    for name in ("dev2010", "tst2010", "tst2011"):
        write_set(tmp_path, name, LANGUAGES, [(name, name.upper())])
    return tmp_path


def test_prepare_joins_the_years_in_order(release):
    assert prepare(release) == {
        "train.en": ["talk"],
        "train.tr": ["konuşma"],
        "dev.en": ["dev2010", "tst2010"],
        "dev.tr": ["DEV2010", "TST2010"],
        "test.en": ["tst2011"],
        "test.tr": ["TST2011"],
        "dropped.en-tr.tsv": ["reason\tcorpus\tline\tsource\ttarget"],
    }


def test_a_tedx_set_is_chosen_by_its_name(release):
    write_set(release / "x", "tst2011", LANGUAGES, [("tedx", "yerel")])
    for path in list((release / "x").iterdir()):
        path.rename(release / path.name.replace(".TED.", ".TEDX."))
    (release / "x").rmdir()
    assert prepare(release, "-test", "TEDX.tst2011")["test.en"] == ["tst2011", "tedx"]


def test_a_compressed_release_reads_the_same(release):
    for path in list(release.iterdir()):
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
        if "dev2010" not in path.name:
            path.unlink()
    made = prepare(release)
    assert (made["train.tr"], made["dev.tr"]) == (["konuşma"], ["DEV2010", "TST2010"])


def test_extra_corpora_share_the_room_and_bring_no_repeat_or_test_sentence(release):
    small = [("s1", "S1x"), ("s1", "S1x"), ("s2", "S2x"), ("talk", "konuşma"), ("tst2011", "x")]
    write_parallel(release / "small", LANGUAGES, small)
    write_parallel(release / "big", LANGUAGES, [(f"b{n}", f"B{n}x") for n in range(500)])
    made = prepare(release, "-extra", release / "big", release / "small", "-size", 8)
    assert sorted(line[0] for line in set(made["train.en"])) == list("bbbbbsst")
    assert made["train.tr"][1:] == [line.upper() + "x" for line in made["train.en"][1:]]


def test_prepare_overwrites_nothing(release):
    write_parallel(release / "out/test", LANGUAGES, [("mine", "benim")])
    with pytest.raises(SystemExit, match=r"test\.en exists"):
        prepare(release)
    assert not (release / "out/train.en").exists()


def test_a_set_cannot_be_both_dev_and_test(release):
    with pytest.raises(SystemExit, match="tst2010 more than once"):
        prepare(release, "-test", "tst2010")


def test_no_in_a_config_is_norwegian(tmp_path):
    write_training(tmp_path, ("en", "no"), [("Yes", "Ja")])
    for name in ("dev2010", "tst2010"):
        write_set(tmp_path, name, ("en", "no"), [(name, name.upper())])
    (config := tmp_path / "c.yaml").write_text(
        "src_lang: en\ntgt_lang: no\ndev: dev2010\ntest: tst2010"
    )
    main(["prepare", "-config", str(config), "-iwslt", str(tmp_path), "-out", str(tmp_path)])
    assert (tmp_path / "train.no").read_text() == "Ja\n"
