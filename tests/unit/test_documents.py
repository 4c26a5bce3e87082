"""Only a document's text changes, whatever the model writes."""

import io
import random
import re
import zipfile
from collections import Counter

import docx
import lxml.html
import pysubs2
import pytest
from lxml import etree
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin
from translate.storage import pypo, xliff

from onmt_lmm.errors import InputError
from tests import documents
from tests.documents import LABEL, TEXTS, shout, translated

DOCX = documents.word_document()


def shouted(text, *phrases):
    for phrase in phrases:
        assert phrase in text
        text = text.replace(phrase, phrase.upper())
    return text


def test_text_keeps_its_lines_and_their_indentation():
    assert (
        translated(".txt", "  We go. I stay \n\n12\n\tno end") == "  WE GO. I STAY \n\n12\n\tNO END"
    )


def test_subrip():
    phrases = "We wait in", "the garden", "They", "come", "now"
    assert translated(".srt", documents.SRT, seen=(seen := [])) == shouted(documents.SRT, *phrases)
    assert sorted(seen) == ["They <a>come</a> now.", "We wait in the garden."]


def test_webvtt():
    phrases = "We wait", "they laugh", "here", "I come", "home"
    assert translated(".vtt", documents.VTT) == shouted(documents.VTT, *phrases)


def test_html():
    expected = documents.HTML.replace("run\n  ", "run ")
    phrases = ["The lake", ">Home", ">Lake<", "We <b>wait <i>in</i></b> the ", "garden", " run"]
    expected = shouted(expected, *phrases, "there", "See", "now", "Then go", "They call", "home")
    expected = re.sub("</?[BI]>", lambda tag: tag[0].lower(), expected)
    assert translated(".html", documents.HTML, seen=(seen := [])) == expected
    assert {"Home", "Lake", "See ｟a｠ now.", "They call ｟a｠ home."} < {*seen}


def test_html_keeps_the_charset_that_it_declares():
    page = '<meta charset="iso-8859-1"><p>Café</p>'.encode("latin-1")
    assert translated(".html", page, lambda text: text + " č") == page.replace(b"</", b" &#269;</")


def test_markdown():
    expected = documents.MARKDOWN.replace("txt`\n", "txt` ").replace("[Lake]", "[LAKE][Lake]")
    phrases = ["The *lake*", "We **wait in** the [garden]", " and ", "run", "there", "See", " or "]
    phrases += ["the map", "too", "They laugh", "at \\*us", "keys", "I come", "home", "now"]
    phrases += ["They wait at", "Name", "Use", "| we ", " go ", "We <", "come", "here", "A note"]
    assert translated(".md", documents.MARKDOWN) == shouted(expected, *phrases).replace(
        "&amp;", "&"
    )


def test_gettext():
    output = translated(".po", documents.PO)
    catalogue = pypo.pofile(output.encode())
    new, kept, fuzzy, plural = catalogue.unit_iter()
    assert new.target == "WE GIVE %s THE %-5lu KEYS, 100%% <b>SURE</b>.\n" and new.isfuzzy()
    assert new.getcontext() == "menu" and new.hastypecomment("c-format")
    assert all(str(unit) in documents.PO for unit in (kept, fuzzy, catalogue.units[-1]))
    assert catalogue.getheaderplural()[0] == "3" and catalogue.gettargetlanguage() == "cs"
    assert plural.target.strings == ["{name} HAS {count} HOUSE", *["{name} HAS {count} HOUSES"] * 2]
    assert plural.isfuzzy() and "# A translator's comment" in output and "#: main.c:1" in output


@pytest.mark.parametrize(
    ("flag", "directive", "signs"),
    [("c", "%<PRIu64>", "5%% {"), ("python-brace", "{0:>3}", "5% {{"), ("qt", "%1", "5% {")],
)
def test_a_format_string_stays_one(flag, directive, signs):
    entry = f'#, {flag}-format\r\nmsgid "We go {directive}"\nmsgstr ""\r\n'
    output = translated(".po", entry, lambda _: "5% { ｟a｠")
    assert output.endswith(f'msgstr "{signs} {directive}"\r\n') and "charset=UTF-8" in output


def test_each_plural_form_is_translated_with_a_number_that_takes_it():
    czech = {"1 file": "1 soubor", "2 files": "2 soubory", "5 files": "5 souborů"}
    entry = 'msgid "%d file"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    (unit,) = pypo.pofile(translated(".pot", entry, czech.get).encode()).unit_iter()
    assert unit.target.strings == ["%d soubor", "%d soubory", "%d souborů"]
    with pytest.raises(InputError, match="Plural-Forms or a Language"):
        translated(".po", entry, language=None)


def test_xliff():
    output = translated(".xlf", documents.XLIFF)
    units = {u.xmlelement.get("id"): u for u in xliff.xlifffile(output.encode()).units}
    assert [name for name, unit in units.items() if unit.isreview()] == ["new", "copy", "cut"]
    assert [units[name].target for name in ("done", "copy", "no")] == ["Čekají.", "I COME.", None]
    inline = 'WE <g id="1">WAIT</g> FOR <x id="2"/> IN <bpt id="3">&lt;b&gt;</bpt>THE GARDEN<ept'
    assert inline in output and 'mid="1">WE GO</mrk> <mrk mtype="seg" mid="2">AND THEY' in output
    assert units["copy"].getnotes() == "Confidence 0.50: I 0.25 | COME. 0.25"
    assert 'target-language="cs"' in output and "A note" in units["new"].getnotes()
    assert translated(".xlf", output, str.lower) == output


def test_word():
    output = translated(".docx", DOCX, seen=(seen := []))
    document = docx.Document(io.BytesIO(output))
    heading, paragraph = document.paragraphs
    assert (heading.text, heading.style.name) == ("THE LAKE", "Heading 1")
    assert paragraph.text == "WE WAIT IN THE BIG GARDEN BY THE LAKE ON PAGE iv.\tTHEY COME."
    assert [run.text for run in paragraph.runs if run.bold] == ["BIG GARDEN"]
    (link,) = paragraph.hyperlinks
    assert (link.fragment, link.text, link.runs[0].italic) == ("top", "LAKE", True)
    assert document.tables[0].cell(0, 0).text == "I LAUGH."
    assert document.sections[0].header.paragraphs[0].text == "THE CITY"
    assert any(each.startswith("We wait in the <a>big garden</a> by the <") for each in seen)
    before, after = (zipfile.ZipFile(io.BytesIO(data)) for data in (DOCX, output))
    changed = [name for name in before.namelist() if before.read(name) != after.read(name)]
    assert sorted(changed) == ["word/document.xml", "word/header1.xml"]


def tags(root):
    """Each element with its attributes and its parent, and whether it holds any text."""
    return Counter(
        (e.tag, str(e.attrib), e.getparent().tag, bool("".join(e.itertext()).strip()))
        for e in root.iterdescendants(etree.Element)
    )


def word_markup(data):
    body = docx.Document(io.BytesIO(data)).element.body
    names = [e.tag.partition("}")[2] + str([*e.attrib.values()]) for e in body.iter()]
    field = [name for name in names if name.startswith(("fldChar", "instrText", "bookmark"))]
    return {*names} - {"t[]", "t['preserve']"}, sorted(field), [n for n in field if n[0] != "b"]


def cues(text):
    found = [(cue.start, cue.end) for cue in pysubs2.SSAFile.from_string(text)]
    return found, re.findall(r".*\d --> .*|</?[icv][ .>]|{\\an8}|\n\n", text)


def directives(text):
    units = [*pypo.pofile(text.encode()).unit_iter()]
    plural = [Counter(re.findall("{name}|{count}", form)) for form in units[-1].target.strings]
    target = units[0].target.replace("%%", "")
    return re.findall(r"%.|\n", target), re.findall("</?b>", target), plural


COMMONMARK = MarkdownIt().enable(["table", "strikethrough"]).use(footnote_plugin)
MARKUP = {
    ".srt": cues,
    ".vtt": cues,
    ".html": lambda text: tags(lxml.html.fromstring(text)),
    ".md": lambda text: tags(lxml.html.fromstring(COMMONMARK.render(text))),
    ".po": directives,
    ".xlf": lambda text: tags(etree.fromstring(text.encode())),
    ".docx": word_markup,
}
NOISE = [
    *"<>&*_`[]()!#|\\%{}$~\"'-=.\x01",
    "x",
    "ž",
    " ",
    " ",
    "<z>",
    "｟z｠",
    "1. ",
    "-->",
    "</a>",
]


def unruly(seed):
    """A model that shuffles, drops, repeats and invents words, placeholders and signs."""

    def model(sentence):
        chance = random.Random(f"{seed} {sentence}")
        parts = re.findall(rf"{LABEL.pattern[1:-1]}|\w+|.", sentence)
        for _ in range(chance.choice((0, 1, 3, 12))):
            new = chance.choice([[], [chance.choice(parts or "x")], chance.choices(NOISE, k=3)])
            place = chance.randint(0, len(parts))
            parts[place : place + chance.randint(0, 1)] = new
        kind = chance.random()
        if kind < 0.2:
            chance.shuffle(parts)
        return " ".join("".join(parts if kind < 0.95 else []).split())

    return model


@pytest.mark.parametrize("suffix", MARKUP)
def test_no_model_can_damage_the_markup(suffix):
    content = TEXTS.get(suffix, DOCX)
    expected = MARKUP[suffix](translated(suffix, content))
    for seed in range(15 if suffix == ".docx" else 100):
        assert MARKUP[suffix](translated(suffix, content, unruly(seed))) == expected, seed


@pytest.mark.parametrize(
    ("source", "written", "expected"),
    [
        ("We see <b>a lake</b>.", "<a> Göl </a>gördük.", "<b>Göl</b> gördük."),
        ("In <code>x</code> we go.", "｟a｠'de gittik.", "<code>x</code>'de gittik."),
        ("We see <b>a lake</b> now.", "Teď vidíme jezero tam.", "Teď vidíme <b>jezero</b> tam."),
        ("We see <b>a lake</b>.", "Vidíme </a>jezero<a>.", "Vidíme <b>jezero</b>."),
        ("<b>We</b> see <i>it</i>.", "Vidíme.", "<b>We</b> see <i>it</i>."),
        ("<b>We see it.</b>", "a < b", "<b>a &lt; b</b>"),
    ],
)
def test_placeholders_come_back_in_their_places(source, written, expected):
    assert translated(".html", source, lambda _: written) == expected


def test_a_pair_may_enclose_parts_of_several_sentences():
    text = "We <b>go. They</b> stay. <i>I wait.</i>"
    assert translated(".html", text, seen=(seen := [])) == shout(text)
    assert sorted(seen) == ["I wait.", "They｟a｠ stay.", "We ｟a｠go."]


@pytest.mark.parametrize("suffix", [".txt", ".srt", ".vtt", ".html", ".md"])
def test_a_file_from_windows_comes_back_as_one(suffix):
    def saved(text):
        return "\ufeff" + text.replace("\n", "\r\n")

    content = TEXTS.get(suffix, "We go.\nI stay.\n")
    assert translated(suffix, saved(content)) == saved(translated(suffix, content))


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        (".txt", b"We go.\nCaf\xe9", "line 2 is not UTF-8"),
        (".md", "We go.".encode("utf-16-le"), "UTF-16"),
        (".txt", "a" * 3000, "has a word of more than"),
        (".srt", documents.SRT.replace("03,000 -->", "03,000 ->"), "line 6 does not begin"),
        (".srt", "We wait.\n", "line 1 does not begin"),
        (".vtt", documents.SRT, "does not begin with WEBVTT"),
        (".po", documents.PO.replace('msgstr "Č', "Č"), "not a gettext catalogue"),
        (".po", documents.PO + '\nmsgid "Cut"\n', "has no msgstr"),
        (".po", "", "has no entry"),
        (".xlf", documents.XLIFF[:-20], "not well-formed XML"),
        (".xlf", '<xliff version="2.0"/>', "not XLIFF 1.2"),
        (".docx", DOCX[:-100], "not a Word document"),
        (".docx", b"PK\x05\x06" + bytes(18), "not a Word document"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_damaged_file_is_refused_by_its_name(suffix, content, cause):
    with pytest.raises(InputError, match=rf"^a\{suffix}: .*{cause}"):
        translated(suffix, content)


def test_a_word_document_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("onmt_lmm.documents.docx.LARGEST_UNPACKED", 2 * len(DOCX))
    with pytest.raises(InputError, match="unpacks to more than"):
        translated(".docx", DOCX)


def test_an_entity_does_not_bring_another_file_into_xliff(tmp_path):
    (secret := tmp_path / "secret").write_text("hidden words")
    declared = f'<!DOCTYPE xliff [<!ENTITY e SYSTEM "{secret.as_uri()}">]><xliff '
    content = documents.XLIFF.replace("<xliff ", declared).replace("now.", "&e;.")
    output = translated(".xlf", content)
    assert output.count("&e;") == 2 and "hidden" not in output.lower()
