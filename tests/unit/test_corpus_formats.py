"""Every form of a corpus gives the same pairs, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
from pathlib import Path
from xml.sax.saxutils import escape
from zipfile import ZipFile

import pytest

from onmt_lmm.corpora.formats import CorpusFinder
from onmt_lmm.errors import InputError

LANGUAGES = ("en", "tr")
PAIRS = [('"Wait, Tom & I said', '"Bekle" dedik'), ("It is 1 < 2.", "İyi."), ('"Yes"', '"Evet"')]
EN, TR = ("".join(pair[side] + "\n" for pair in PAIRS) for side in (0, 1))


def tsv(layout="{0}\t{1}\n", top=""):
    return top + "".join(layout.format(*pair) for pair in PAIRS)


def spreadsheet(rows, **settings):
    csv.writer(file := io.StringIO(), "excel-tab", **settings).writerows(rows)
    return file.getvalue()


def unit(*variants):
    parts = (f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in variants)
    return f"<tu>{''.join(parts)}</tu>\n"


def tmx(en="en", tr="tr", body=None):
    body = body or "".join(unit((tr, escape(b)), (en, escape(a))) for a, b in PAIRS)
    return f'<?xml version="1.0"?>\n<tmx version="1.4"><header/><body>\n{body}</body></tmx>'


def zipped(files):
    with ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (scratch := tmp_path / "scratch").mkdir()

    def run(files, paths=None, columns=None, languages=LANGUAGES):
        for name, content in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        found = CorpusFinder(languages, columns, scratch).find(map(Path, paths or files))
        return [None if r.malformed else (r.source, r.target) for s in found for r in s.rows]

    return run


OPUS = {"A.en-tr.en": EN, "A.en-tr.tr": TR, "A.en-tr.ids": "a\tb\n", "README": "OPUS"}


@pytest.mark.parametrize(
    "files",
    [
        {"a.en": EN, "a.tr": TR},
        {"a.tr": TR, "a.en": EN},
        {"a_TR.txt": TR, "a_EN.txt": EN},
        {"first": EN, "second": TR},
        {"a.en.gz": gzip.compress(EN.encode()), "a.tr.xz": lzma.compress(TR.encode())},
        {"a.tsv": tsv()},
        {"a.tsv.bz2": bz2.compress(tsv().encode())},
        {"tr-en.txt": tsv("{1}\t{0}\n")},
        {"a.tsv": "\ufeff" + tsv("{0}\t {1}\t\t\r\n\t\t\r\n")},
        {"a.tsv": tsv("7\t{0}\t8\t{1}\n")},
        {"a.tsv": tsv("{1}\tnote\t{0}\n", "My corpus\t2020\n\nTurkish\tNotes\tEN-us\n")},
        {"a.tsv": tsv("{1}\t{0}\n", "Target\tSource\n")},
        {"a.tsv": spreadsheet(PAIRS)},
        {"a.tsv": spreadsheet([("en", "tr"), *PAIRS], quoting=csv.QUOTE_ALL)},
        {"a.tsv": spreadsheet([(a.replace(" ", "\n", 1), b) for a, b in PAIRS])},
        {"a.tmx": tmx()},
        {"a.xml": tmx("EN-GB", "tur").replace("xml:lang", "lang")},
        {"a.tmx": tmx().replace("<tmx ", '<tmx xmlns="http://www.lisa.org/tmx14" ')},
        {"a.tmx": tmx().replace("?>", ' encoding="UTF-16"?>').encode("utf-16")},
        {"a.tmx.gz": gzip.compress(tmx().encode())},
        {"en-tr.txt.zip": zipped({**OPUS, "__MACOSX/._A.en-tr.en": "\0"})},
        {"a.zip": zipped({"inside/a.tmx": tmx(), "about.txt": "Terms"})},
    ],
    ids=" ".join,
)
def test_every_form_gives_the_same_pairs(read, files):
    assert read(files) == PAIRS


def test_a_prefix_or_a_folder_names_its_files(read):
    files = {f"opus/{name}": text for name, text in OPUS.items()}
    assert read(files, ["opus"]) == read(files, ["opus/A.en-tr"]) == PAIRS


def test_several_corpora_pair_up_by_name(read):
    files = {"a.en": EN, "b.en": "One", "c.txt": "Two\tİki", "d.txt": "Six\tAltı"}
    found = read({**files, "a.tr": TR, "b.tr": "Bir"})
    assert sorted(found) == sorted([*PAIRS, ("One", "Bir"), ("Two", "İki"), ("Six", "Altı")])


def test_columns_choose_among_several_texts(read):
    assert read({"a.txt": tsv("{1}\t{0}\tCC-BY\n")}, columns=[2, 1]) == PAIRS


def test_a_stray_or_missing_tab_spoils_only_its_row(read):
    assert read({"a.tsv": tsv(top="A\tb\tC\nAlone\n")}) == [None, ("Alone", ""), *PAIRS]


def test_a_memory_loses_its_formatting_codes_and_other_languages(read):
    marked = '<bpt i="1">&lt;b></bpt>Big<ept i="1">&lt;/b></ept> <hi>red</hi><ph>br</ph>door'
    body = unit(("de", "Tür"), ("en", marked), ("tr", "Kapı")) + unit(("en", "Alone"))
    assert read({"a.tmx": tmx(body=body)}) == [("Big red door", "Kapı"), ("Alone", "")]


def test_two_varieties_of_a_language_stay_apart(read):
    body = unit(("pt-BR", "ônibus"), ("pt-PT", "autocarro")) + unit(("pt-BR", "trem"))
    found = read({"a.tmx": tmx(body=body)}, languages=("pt", "pt_BR"))
    assert found == [("autocarro", "ônibus"), ("", "trem")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.en": EN, "a.tr": "Bir\n"}, "a.en has 3, a.tr has 1"),
        ({"a.en": EN, "b.en": EN}, "a.en and b.en are both en"),
        ({"a.en": EN}, "a.en: .* needs the other's file"),
        ({"a.tsv": tsv("7\t{1}\n")}, "a.tsv does not have two columns of text"),
        ({"a.tsv": "One,Bir\n"}, "a.tsv has no tab"),
        ({"a.tsv": tsv("{0}\t{1}\tCC-BY\n")}, "3 columns .* -columns 1 2"),
        ({"a.tsv": tsv().encode("cp1254")}, "a.tsv, line 2: not UTF-8"),
        ({"a.tsv.gz": tsv()}, "a.tsv.gz cannot be read"),
        ({"a.tmx": tmx(tr="de")}, "no unit in both en and tr. Its languages: de, en"),
        ({"a.tmx": tmx()[:-30]}, "a.tmx cannot be read as TMX"),
        ({"a.zip": zipped(OPUS)[:-30]}, "a.zip cannot be unpacked"),
        ({"a.zip": zipped({"1.xml": "<s/>"})}, "^a.zip holds no .* but 1.xml"),
        ({"train.tags.en-tr.en": EN, "train.tags.en-tr.tr": TR}, "as -iwslt"),
    ],
)
def test_refusals_name_the_cause(read, files, message):
    with pytest.raises(InputError, match=message):
        read(files)
