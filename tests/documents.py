"""A small document of each format, and stand-ins for a model."""

import io
import re

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from onmt_lmm.documents.formats import translate_document
from onmt_lmm.documents.translator import SegmentTranslator
from onmt_lmm.inference.confidence import Rated, RatedWord

LABEL = re.compile(r"(</?[a-z]\d*>|｟[^｠]*｠)")


def shout(sentence):
    """A translation into capitals, which copies every placeholder."""
    return "".join(p if LABEL.fullmatch(p) else p.upper() for p in LABEL.split(sentence))


def translator(model=shout, language="cs", seen=None):
    def translate(sentences, rate):
        if seen is not None:
            seen.extend(sentences)
        texts = [*map(model, sentences)]
        words = [[RatedWord(f" {word}", 0.25) for word in text.split()] for text in texts]
        return [Rated(s, text, 0.5, own) for s, text, own in zip(sentences, texts, words)]

    return SegmentTranslator(lambda line: re.split(r"(?<=[.!?]) ", line), translate, language)


def translated(suffix, content, *arguments, **options):
    data = content.encode() if isinstance(content, str) else content
    found = translate_document(f"a{suffix}", suffix, data, translator(*arguments, **options))
    return found.decode() if isinstance(content, str) else found


SRT = """\
7
00:00:01,000 --> 00:00:02,500 X1:40 X2:600
{\\an8}<i>We wait in
the garden.</i>

9
00:00:03,000 --> 00:00:04,000
- They <font color="#ff0000">come</font> now.
- 42!

10
00:00:05,000 --> 00:00:06,000

"""

VTT = """\
WEBVTT - some title
Kind: captions

STYLE
::cue { color: lime }

NOTE do not touch

opening
00:01.000 --> 00:02.000 line:0 align:start
<v Ada>We wait &amp; <c.loud>they laugh</c> here.

01:00:03.000 --> 01:00:04.000
I come <01:00:03.500>home.
"""

HTML = """\
<!DOCTYPE html>
<html><head><meta charset=utf-8><title>The lake</title>
<style>p > a { color: red }</style><script>if (a < b) say("We wait.")</script></head>
<body><nav><a href="/">Home</a> | <a href='/x?a=1&amp;b=2'>Lake</a></nav>
<p class=lead title="We wait">We <b>wait <i>in</i></b> the <a href="g.html">garden</a> &amp; run
  <code>ls <b>-l</b></code> there<sup>[1]</sup>. See https://example.org/a_b now.<br>Then go.
<p><img src="a.png" alt="A lake"> They call <span translate="no">Blue Lake</span> home.<!-- why -->
<pre>we wait</pre><p>&copy;&nbsp;2020</p>
</body></html>
"""

MARKDOWN = """\
---
title: The lake
---

# The *lake* #

We **wait in** the [garden](g.md "Its title") and run `ls *.txt`
there.[^1] See <https://example.org> or [the map][map], [Lake] and $x_1$ too.

> They laugh\\
> at \\*us\\* &amp; <kbd>Ctrl</kbd> keys.

- [x] I come ![a lake](l.png) home
  1. They wait at https://example.org/~a/_b now

| Name | Use |
|---|--:|
| we `a\\|b` go | we |

```python
print("We wait.")
```

    we wait

<p align="center">We <b>come</b> here</p>

[^1]: A note.

[map]: https://example.org/map
[lake]: l.md
"""

PO = r"""# A translator's comment
msgid ""
msgstr ""
"Content-Type: text/plain; charset=UTF-8\n"

#. For the translator
#: main.c:1
#, c-format
msgctxt "menu"
msgid "We give %s the %-5lu keys, 100%% <b>sure</b>.\n"
msgstr ""

msgid "They wait."
msgstr "Čekají."

#, fuzzy
msgid "I laugh."
msgstr "Směju se?"

#, python-brace-format
msgid "{name} has {count} house"
msgid_plural "{name} has {count} houses"
msgstr[0] ""
msgstr[1] ""

#~ msgid "Old"
#~ msgstr ""
"""

XLIFF = """\
<?xml version="1.0" encoding="UTF-8"?>
<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file original="a" datatype="html" source-language="en"><body>
  <trans-unit id="new">
    <source>We <g id="1">wait</g> for <x id="2"/> in <bpt id="3">&lt;b&gt;</bpt>the garden<ept \
id="3">&lt;/b&gt;</ept> now.</source>
    <note>A note</note>
  </trans-unit>
  <trans-unit id="done"><source>They wait.</source><target state="final">Čekají.</target>\
</trans-unit>
  <trans-unit id="copy"><source>I come.</source><target state="new">I come.</target></trans-unit>
  <group translate="no"><trans-unit id="no"><source>Blue Lake</source></trans-unit></group>
  <trans-unit id="cut"><source>We go and they stay</source><seg-source><mrk mtype="seg" \
mid="1">We go</mrk> <mrk mtype="seg" mid="2">and they stay</mrk></seg-source><target/></trans-unit>
</body></file></xliff>
"""


def word_document():
    document = docx.Document()
    document.add_heading("The lake", 1)
    paragraph = document.add_paragraph("We wa")
    paragraph.add_run("it in the ")
    paragraph.add_run("big garden").bold = True
    for xml in (
        '<w:proofErr {} w:type="spellStart"/>',
        '<w:r {}><w:t xml:space="preserve"> by the </w:t></w:r>',
        '<w:hyperlink {} w:anchor="top"><w:r><w:rPr><w:i/></w:rPr><w:t>lake</w:t></w:r>'
        "</w:hyperlink>",
        '<w:r {}><w:t xml:space="preserve"> on page </w:t></w:r>',
        '<w:r {}><w:fldChar w:fldCharType="begin"/></w:r>',
        "<w:r {}><w:instrText>PAGE</w:instrText></w:r>",
        '<w:r {}><w:fldChar w:fldCharType="separate"/><w:t>iv</w:t></w:r>',
        '<w:r {}><w:fldChar w:fldCharType="end"/></w:r>',
        '<w:bookmarkStart {} w:id="1" w:name="top"/>',
        "<w:r {}><w:t>.</w:t><w:tab/><w:t>They come.</w:t></w:r>",
        '<w:bookmarkEnd {} w:id="1"/>',
    ):
        paragraph._p.append(parse_xml(xml.format(nsdecls("w"))))
    document.add_table(1, 1).cell(0, 0).text = "I laugh."
    document.sections[0].header.paragraphs[0].text = "The city"
    document.save(data := io.BytesIO())
    return data.getvalue()


TEXTS = {".srt": SRT, ".vtt": VTT, ".html": HTML, ".md": MARKDOWN, ".po": PO, ".xlf": XLIFF}
