"""Every form of a corpus gives the same pairs, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
from pathlib import Path
from xml.sax.saxutils import escape
from zipfile import ZipFile

import pytest

from onmt_lmm.corpora import tmx as tmx_reader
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


def commas(rows, delimiter=",", **settings):
    return spreadsheet(rows, delimiter=delimiter, **settings)


def json_lines(record, **settings):
    return "".join(json.dumps(record(*pair), **settings) + "\n" for pair in PAIRS)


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
            Path(name).parent.mkdir(parents=True, exist_ok=True)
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
        {"a.txt": tsv("eng\ttur\t{0}\t{1}\n")},
        {"a.txt": tsv("tur\teng\t{1}\t{0}\neng\tdeu\t{0}\tNein\n")},
        {"a.tsv": tsv("en-GB\t{0}\ttr_Latn\t{1}\n", "From\tSource\tTo\tTarget\n")},
        {"a.tsv": tsv("doc1_s2\t{0}\t{1}\thttp://a.b/c\n")},
        {"tur.txt": tsv()},
        {"a.txt": tsv("{0} ||| {1}\n")},
        *(
            {"a.tsv": tsv("{1}\t{0}\n", heading + "\n")}
            for heading in (
                "Target text\tSource text",
                "targetSentence\tsourceSentence",
                "Translation\tOriginal",
                "text_tr\ttext_en",
                "Target (tr-TR)\tSource (en-US)",
                "Turkish (Turkey)\tEnglish (United States)",
                "Türkçe\tEnglish",
                "Translations\tEnglish sentences",
                "tgt\tsrc",
            )
        ),
        {"a.tsv": tsv(top="Sentence 1\tSentence 2\n")},
        {"a.tsv": tsv("7\t{0}\t{1}\n", "Sıra\tKaynak\tHedef\n")},
        {"a.csv": commas(PAIRS)},
        {"a.csv": commas([(0, 1), *PAIRS])},
        {"a.csv": "\ufeff" + commas([("id", "tr", "en"), *((7, b, a) for a, b in PAIRS)])},
        {"a.csv": "sep=;\n" + commas([("Source", "Target"), *PAIRS], ";")},
        {"a.csv": commas([("", "en", "tr"), *((0, *pair) for pair in PAIRS)], "|")},
        {"a.csv": commas([(a.replace(" ", "\r\n", 1), b) for a, b in PAIRS])},
        {"a.csv": commas([LANGUAGES, *PAIRS], quoting=csv.QUOTE_ALL).replace('","', '", "')},
        {"a.csv": tsv()},
        {"a.csv.gz": gzip.compress(commas(PAIRS, quoting=csv.QUOTE_ALL).encode())},
        {"unnamed": commas([LANGUAGES, *PAIRS])},
        {"a.jsonl": json_lines(lambda a, b: {"id": "1", "translation": {"tr": b, "en": a}})},
        {"a.json": json_lines(lambda a, b: {"trg": b, "src": a, "n": 1}, ensure_ascii=False)},
        {"a.jsonl": json_lines(lambda a, b: {"target": {"text": b}, "source": {"text": a}})},
        {"a.jsonl": json_lines(lambda a, b: {"sentence1": a, "sentence2": b, "score": None})},
        {"a.jsonl": json_lines(lambda a, b: {"sl": "tr", "src": b, "tl": "en", "tgt": a})},
        {"a.jsonl": json_lines(lambda a, b: {"eng_Latn": a + "\0\ud83d", "tur_Latn": b})},
        {"unnamed": "\ufeff" + json_lines(lambda a, b: [a, b]).replace("\n", "\r\n\r\n")},
        {"a.json": json.dumps([dict(zip(LANGUAGES, pair)) for pair in PAIRS], indent=1)},
        {"unnamed": json.dumps({"data": [dict(zip(LANGUAGES, pair)) for pair in PAIRS]})},
        {"a.json": json.dumps(dict(zip(LANGUAGES, zip(*PAIRS))))},
        {"a.json": json.dumps({k: dict(enumerate(v)) for k, v in zip(LANGUAGES, zip(*PAIRS))})},
        {"a.en": EN + "\n \n", "a.tr": TR},
        {"a.en_GB": EN, "a.tur": TR},
        {"tr/a.txt": TR, "en/a.txt": EN},
        {"tr/first.txt": EN, "tr/second.txt": TR},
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


@pytest.mark.parametrize("language", ["pt", "pt_br", "pt-BR", "por"])
def test_a_region_in_an_opus_name_is_that_language(read, language):
    files = {"opus/A.en-pt_br.pt_br": TR, "opus/A.en-pt_br.en": EN}
    for paths in (["opus"], ["opus/A.en-pt_br"], None):
        assert read(files, paths, languages=("en", language)) == PAIRS


def test_folders_inside_folders_give_their_corpora_and_nothing_else(read):
    files = {
        "all/opus/en-tr/a.en": EN,
        "all/opus/en-tr/a.tr": TR,
        "all/opus/de-en/a.en": "Other\n",
        "all/opus/de-en/a.de": "Andere\n",
        "all/opus/de-en/b.tsv": "Other\tAndere\n",
        "all/tr/b.en": "One\n",
        "all/tr/b.tr": "Bir\n",
        "all/web/2020/c.csv": "en,tr\nTwo,İki\n",
        "all/monolingual/news.tr": "Haber\n",
        "all/.git/d.tsv": "Hidden\tGizli\n",
        "all/prepared/train.tsv": "Again\tYine\n",
        "all/prepared/dropped.en-tr.tsv": "",
    }
    assert sorted(read(files, ["all"])) == sorted([*PAIRS, ("One", "Bir"), ("Two", "İki")])


@pytest.mark.parametrize("name", ["{}.csv", "{}.txt", "{}"])
def test_two_tables_of_equal_length_are_two_corpora(read, name):
    for content in (commas(PAIRS), json_lines(lambda a, b: {"en": a, "tr": b})):
        if name != "{}.csv" or content[0] != "{":
            assert read({name.format(n): content for n in "ab"}) == PAIRS * 2


def test_prose_with_a_comma_in_every_line_is_no_table(read):
    pairs = [(f"Yes, {n},000 came", f"Evet, {n},5 geldi") for n in range(1, 9)]
    assert read(dict(zip("ab", map("\n".join, zip(*pairs))))) == pairs


@pytest.mark.parametrize(
    "first",
    [
        ("No", "Hayır"),
        ("It", "O"),
        ("Source.", "Kaynak."),
        ("Translation", "Çeviri"),
        ("cat", "kedi"),
        ("Very good", "En iyisi"),
        ("At most", "En çoğu"),
        ("Least", "En az"),
    ],
)
def test_a_first_pair_is_not_taken_for_a_heading(read, first):
    assert read({"a.tsv": tsv(top="\t".join(first) + "\n")}) == [first, *PAIRS]


def test_a_column_of_topics_or_ids_is_no_side(read):
    pairs = [(f"{n} dogs", f"{n} anjing") for n in range(30)]
    rows = [("id", "source", "text", "translation"), *((7, "wiki", *pair) for pair in pairs)]
    assert read({"a.csv": commas(rows)}, languages=("en", "id")) == pairs


def test_a_language_column_may_name_a_member_of_a_macrolanguage(read):
    assert read({"a.txt": tsv("eng\tcmn_Hans\t{0}\t{1}\n")}, languages=("en", "zh")) == PAIRS


def test_columns_may_be_given_by_their_headings(read):
    assert read({"a.csv": commas([("Q", "A"), *(p[::-1] for p in PAIRS)])}, columns="AQ") == PAIRS
    assert read({"a.jsonl": json_lines(lambda a, b: {"Q": b, "A": a})}, columns="AQ") == PAIRS


def test_a_broken_json_line_spoils_only_itself(read):
    lines = '{"en": "Cut sh\n{"en": "Alone", "tr": null}\n'
    found = read({"a.jsonl": lines + json_lines(lambda a, b: {"en": a, "tr": b})})
    assert found == [None, ("Alone", ""), *PAIRS]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("chunk", [7, 65_536])
def test_control_characters_cost_a_memory_no_text(read, monkeypatch, encoding, chunk):
    monkeypatch.setattr(tmx_reader, "_CHUNK", chunk)
    text = "a&#xB;b\x0bc&#11;d\0e\uffff&#xFFFF;f&#x1E;g\x1fh &amp; &#287;&#x15F; ċ"
    memory = tmx(body=unit(("en", text), ("tr", "Bir &lt; ğ")) * 9)
    memory = memory.replace("?>", f' encoding="{encoding[:6]}"?>').encode(encoding)
    assert read({"a.tmx": memory}) == [("a b c d e f-gh & ğş ċ", "Bir < ğ")] * 9


@pytest.mark.parametrize(
    ("marked", "text"),
    [
        ("one<ph/><bpt/>two<ept/>", "one two"),
        ("<bpt/>one<ept/><ph/><ph/><hi>two</hi>", "one two"),
        ("<hi>One.<ph/></hi>Two", "One. Two"),
        ("<bpt/>one<ept/><bpt/>two<ept/>", "one two"),
        ("one<bpt>&lt;li></bpt>two", "one two"),
        ("one<ut>\\line</ut>two<ph>x<sub>note</sub></ph>", "one two"),
        ("<bpt>&lt;b></bpt>ev<ept>&lt;/b></ept>de", "evde"),
        ("<bpt/>W<ept>&lt;/cf></ept><bpt>&lt;cf size=9></bpt>ord<ept/>", "Word"),
        ("H<ph>&lt;sub></ph>2<ph>&lt;/sub></ph>O", "H2O"),
        ("(<ph/>one<ph/>), two<ph/>.", "(one), two."),
        ("今天<ph/>好", "今天好"),
    ],
)
def test_inline_codes_neither_glue_words_nor_cut_one(read, marked, text):
    assert read({"a.tmx": tmx(body=unit(("en", marked), ("tr", "Bir")))}) == [(text, "Bir")]


def test_several_corpora_pair_up_by_name(read):
    files = {"a.en": EN, "b.en": "One", "c.txt": "Two\tİki", "d.txt": "Six\tAltı"}
    found = read({**files, "a.tr": TR, "b.tr": "Bir"})
    assert sorted(found) == sorted([*PAIRS, ("One", "Bir"), ("Two", "İki"), ("Six", "Altı")])


def test_columns_choose_among_several_texts(read):
    assert read({"a.txt": tsv("{1}\t{0}\tCC-BY\n")}, columns=["2", "1"]) == PAIRS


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
        *(
            ({name: text.replace("\n", "\r\n").encode("utf-16")}, "line 1: not UTF-8 .*UTF-16")
            for name, text in (("a.txt", tsv()), ("a.tsv", tsv()), ("a.csv", commas(PAIRS)))
        ),
        ({"a.txt": tsv().replace("\n", "\r") + "\n"}, "a.txt: its lines end in CR alone"),
        ({"a.txt": tsv("eng\tdeu\t{0}\t{1}\n")}, "no row in en-tr, but eng-deu 3"),
        ({"a.txt": tsv("eng\t{0}\n")}, "a.txt does not have two columns of text"),
        ({"a.csv": commas([("en", "de"), *PAIRS])}, r"\(en, de\), and not both en and tr"),
        (
            {"en.csv": "Yes, please\nNo, thanks\n", "tr.csv": "Evet, bayım\n"},
            "en.csv .* no heading",
        ),
        ({"en.csv": "Yes\nNo\n"}, "en.csv is not CSV with a source and a target"),
        ({"a.csv": commas(PAIRS) + '"Open,Açık\n'}, "a.csv, line 4: .* not quoted"),
        ({"a.jsonl": json_lines(lambda a, b: {"text": a, "topic": b})}, r"\(text, topic\)"),
        ({f"a.{n}": json_lines(lambda a, b: {"text": a}) for n in LANGUAGES}, "two columns"),
        ({"a.json": '[{"en": "One",\n"tr"'}, "a.json is neither JSON nor JSON lines: .* line 2"),
        ({"a.jsonl": json_lines(lambda a, b: {"turns": [a, b]})}, "two columns of text"),
        ({"a.xlf": '<?xml version="1.0"?>\n<xliff/>'}, "a.xlf is XML other than TMX"),
        ({"a.xlsx": zipped({"xl/workbook.xml": ""})}, "a.xlsx is a spreadsheet. .* CSV"),
        ({"a.en": EN + "\nMore\n", "a.tr": TR}, "a.en has 5, a.tr has 3"),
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
