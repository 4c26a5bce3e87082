"""Tables of forms, what follows from them by analogy, and the glossaries' formats. No model."""

import gzip
from functools import partial

import pytest

from onmt_lmm.errors import InputError
from onmt_lmm.inference.forms import Forms
from onmt_lmm.inference.glossary import Glossary
from onmt_lmm.inference.lexicon import Lexicon
from onmt_lmm.inference.term_files import Languages, read_terms
from onmt_lmm.text.allomorphs import Allomorphs
from onmt_lmm.text.analogy import Analogy
from onmt_lmm.text.form_table import FormTable, Row, read_table
from onmt_lmm.text.paradigms import Paradigms
from onmt_lmm.text.tags import parse_tags

ENDINGS = dict.fromkeys(["", "a", "s", "as", "t", "stis"], "1")
PARADIGMS = Paradigms({}, ENDINGS, {}, dict.fromkeys(ENDINGS, 50))
HAND = [Row("giehta", "giehta", ("N", "NOM", "SG")), Row("giehta", "gieđas", ("N", "LOC", "SG"))]


def saved(folder, text, name="table.tsv"):
    (path := folder / name).write_bytes(text.encode())
    return path


def unimorph(*paradigms, cells="N;NOM;SG N;LOC;SG N;NOM;PL"):
    """Each paradigm starts with its lemma, and has a dash for a form that it lacks."""
    rows = (
        (own[0], *cell) for own in map(str.split, paradigms) for cell in zip(own, cells.split())
    )
    return "".join("\t".join(row) + "\n" for row in rows)


def conllu(*words):
    lines = (f"{n}\t{word}\t_\t_\t_\t_".replace(" ", "\t") for n, word in enumerate(words, 1))
    return "# text = x\n" + "\n".join(lines) + "\n\n"


@pytest.mark.parametrize(
    "text",
    [
        "giehta\tgiehta\tN;NOM;SG\ngiehta\tgieđas\tN;LOC;SG\n",
        '\ufeffLemma\tForm\tTags\r\ngiehta\tgiehta\t"N;NOM;SG"\r\n\r\ngiehta \tgieđas\tN; LOC;SG\t',
        "# hand\ngiehta\tGiehta\tN;NOM;SG\tgiehta\ngiehta\tgieđas\tN;LOC;SG\ngiehta\t—\tN;ESS",
        conllu(
            "Giehta giehta NOUN _ Case=Nom|Number=Sing",
            "gieđas giehta NOUN _ Case=Loc|Number=Sing",
            "giedas giehta NOUN _ Case=Loc|Number=Sing|Typo=Yes",
            "gieđain _ NOUN _ Case=Com|Number=Sing",
            ". . PUNCT _ _",
        ),
    ],
)
def test_a_table_is_the_same_however_it_was_saved(tmp_path, text):
    assert [*read_table(saved(tmp_path, text)).rows()] == HAND
    (packed := tmp_path / "table.gz").write_bytes(gzip.compress(text.encode()))
    assert [*read_table(packed).rows()] == HAND


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\tas\tN\nhand\tgiehta\n", "line 2: not a lemma, a form and its tags"),
        ("giehta,gieđas,N;LOC;SG", "line 1: .* with tabs"),
        ("\n", "has no form"),
        ("giehta\tN;LOC;SG\tgieđas", "line 1: not a lemma, a form and its tags"),
        ("as\ta\tN;LOC\nat\ta\tN;PL\nain\ta\tN;COM", "the form first"),
        ("1\ta\ta\tNOUN\t_\t_\n", "line 1: not CoNLL-U"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(tmp_path, text))


def test_a_table_that_has_changed_is_read_again(tmp_path):
    assert read_table(saved(tmp_path, "a\tas\tN")).lemmas("as") == ["a"]
    assert read_table(saved(tmp_path, "bo\tas\tN")).lemmas("as") == ["bo"]


def test_tags_find_the_plainest_cells_that_have_them(tmp_path):
    cells = "N;NOM;SG;{0} N;LOC;SG;{0} N;LOC;SG;{0};PSS1S"
    text = unimorph("a ab abm", cells=cells.format("FEM"))
    table = read_table(saved(tmp_path, text + unimorph("o ob obm", cells=cells.format("MASC"))))
    plain = [("N", "LOC", "SG", "FEM"), ("N", "LOC", "SG", "MASC")]
    assert table.cells_for(parse_tags("sg;n;loc")) == plain
    owned = parse_tags("NOUN|Case=Loc|Gender=Fem|Number[psor]=Sing|Person[psor]=1")
    assert table.cells_for(owned) == [("N", "LOC", "SG", "FEM", "PSS1S")]
    with pytest.raises(InputError, match=r"the tags N;LOC;PL\. Its nearest are N;LOC;SG;FEM"):
        table.cells_for(parse_tags("N;LOC;PL"))


@pytest.mark.parametrize(
    ("pairs", "lemma", "form"),
    [
        ("giehta:gieđas dállu:dálus guolli:guolis", "lahta", "lađas"),
        ("kitabu:vitabu kiti:viti mtu:watu", "kisu", "visu"),
        ("machen:gemacht sagen:gesagt studieren:studiert", "lachen", "gelacht"),
        ("matka:matce ryba:rybě žena:ženě", "babička", "babičce"),
    ],
)
def test_a_new_lemma_changes_as_those_that_are_most_like_it(pairs, lemma, form):
    table = FormTable(Row(*pair.split(":"), ("X",)) for pair in pairs.split())
    assert [*Analogy(table).forms(lemma, [("X",)], 1)] == [form]


def test_a_rare_cell_takes_the_harmony_of_the_others():
    endings = {"dal": "lar dan", "yaz": "lar dan", "ev": "ler den", "el": "ler den"}
    rows = [Row(k, k + e, ("N", e[0])) for k, own in endings.items() for e in own.split()]
    analogy = Analogy(FormTable([*rows, Row("dal", "dalca", ("EQ",))]))
    assert [*analogy.forms("sel", [("EQ",)], 1)] == ["selce"]


def forms_with(folder, *paradigms):
    return Forms(
        PARADIGMS, Lexicon(saved(folder, unimorph(*paradigms)), PARADIGMS, lambda word: False)
    )


def test_a_terms_forms_are_the_tables_and_no_other_lemmas(tmp_path):
    forms = forms_with(tmp_path, "giehta gieđas gieđat", "gietta giettas giettat")
    assert forms.regular("giehta") == forms.regular("gieđat") == {"giehta", "gieđas", "gieđat"}
    assert forms.regular("Giehta") == {"Giehta", "Gieđas", "Gieđat"}
    words = ["gieđastis", "giehtas", "giettat"]  # of a cell that it lacks, misspelt, another's
    assert all(Forms(PARADIGMS).plausible(word, "giehta") for word in words)
    assert [word for word in words if forms.plausible(word, "giehta")] == ["gieđastis"]


def test_gaps_in_a_table_are_filled_with_changes_of_stem(tmp_path):
    forms = forms_with(tmp_path, "giehta gieđas gieđat", "luohta luođas luođat", "lahta - lađat")
    assert "lađas" in forms.regular("lahta") and {"mađas", "mađat"} <= forms.regular("mahta")


def test_a_table_of_the_source_gives_the_target_no_forms(tmp_path):
    english = [f"{word} {word}s" for word in ("park", "hand", "lake", "town")]
    source = saved(tmp_path, unimorph(*english), "en.tsv")
    tables = [source, saved(tmp_path, unimorph("park parkas"))]
    lexicon = Lexicon(tables, PARADIGMS, " ".join(english).split().__contains__)
    assert Forms(PARADIGMS, lexicon).regular("park") == {"park", "parkas"}
    assert lexicon.source_lemmas("Towns", []) == {"town"}


@pytest.mark.parametrize(
    ("table", "languages"), [("kommune kommunen kommuner", ["unknown"]), ("a as", ["nob"])]
)
def test_a_source_term_matches_its_forms_and_no_compound(tmp_path, table, languages):
    lexicon = Lexicon(saved(tmp_path, unimorph(table)), PARADIGMS, lambda word: False)
    terms = {"kommune": "a", "samisk kommune": "b", "kommuner": "c"}
    glossary = Glossary.of(terms, lemmatise=partial(lexicon.source_lemmas, languages=languages))
    source = "Kommunen, kommunestyret, samisk kommunen og kommuner."
    found = [(source[start:end], lemma[0].text) for start, end, lemma in glossary.matches(source)]
    assert found == [("Kommunen", "a"), ("samisk kommunen", "b"), ("kommuner", "c")]


@pytest.mark.parametrize(
    "text",
    [
        '# Glossary in tab-separated format\n#to do: "ask\n\ncat\tkat\t"puss" is wrong\n#a\t#b\n',
        '# cats; dogs; birds\n"# saved, by a spreadsheet",,\ncat,kat,"a pet, mostly"\n#a,#b\n',
        "#\tSource\tTarget\tComment\n1\tcat\tkat\t\n2\t#a\t#b\ta hashtag",
    ],
)
def test_comments_are_no_terms_but_hashtags_are(tmp_path, text):
    assert [entry[1:] for entry in read_terms(saved(tmp_path, text))] == [
        ("cat", "kat"),
        ("#a", "#b"),
    ]


def termbase(*concepts, names=("termEntry", "langSet", "tig")):
    entry, section, group = names

    def term(text, status="admittedTerm"):
        note = f'<termNote type="administrativeStatus">{status}-admn-sts</termNote>'
        return f"<{group}><term>{text}</term>{note}</{group}>"

    def language(tag, terms):
        own = "".join(term(*each.split(":")) for each in terms.split())
        return f'<{section} xml:lang="{tag}">{own}</{section}>'

    entries = (f"<{entry}>{''.join(map(language, c, c.values()))}</{entry}>" for c in concepts)
    return f'<tbx xmlns="urn:iso:std:iso:30042:ed-2"><body>{"".join(entries)}</body></tbx>'


@pytest.mark.parametrize(
    "names", [("termEntry", "langSet", "tig"), ("conceptEntry", "langSec", "termSec")]
)
def test_a_termbase_gives_each_synonym_the_preferred_term(tmp_path, caplog, names):
    dog = {"cs": "čokl:deprecatedTerm hafan pes:preferredTerm", "de": "Hund", "en-GB": "dog hound"}
    text = termbase(dog, {"en": "cat"}, {"en": "dog", "cs": "svěrka"}, names=names)
    (path := tmp_path / "terms.TBX").write_bytes(text.encode("utf-16"))
    found = read_terms(path, lambda: Languages(["eng"], ["cs"]))
    assert [entry[1:] for entry in found] == [("dog", "pes"), ("hound", "pes")]
    assert "the lemma of its first: dog" in caplog.text
    for languages in (Languages(["en"]), Languages(["en"], ["tr"])):
        with pytest.raises(InputError, match="has terms in cs, de, en-gb, en, and the model"):
            [*read_terms(path, lambda own=languages: own)]


def test_a_termbase_of_two_languages_needs_no_name_for_the_target(tmp_path):
    text = termbase({"cs": "pes", "en": "dog"})
    path = saved(tmp_path, text, "terms.tbx")
    assert [entry[1:] for entry in read_terms(path, lambda: Languages(["en"]))] == [("dog", "pes")]
    with pytest.raises(InputError, match="cannot be read as TBX"):
        [*read_terms(saved(tmp_path, text[:-9], "terms.tbx"))]


def test_a_stem_that_changes_before_vowels_is_one_stem():
    stems = {"git": ["", "ti", "tim", "mek", "se", "ar"], "gid": ["er", "iyor"], "at": ["", "ar"]}
    endings = dict.fromkeys(["", "ti", "tim", "mek", "se", "ar", "er", "iyor", "di"], "1")
    allomorphs = Allomorphs(Paradigms(stems, endings, {}, dict.fromkeys(endings, 50)))
    forms = [allomorphs.inflected("git", affix) for affix in allomorphs.listed("git")]
    assert forms == ["git", "gitti", "gittim", "gitmek", "gitse", "gider", "gidiyor"]
    assert [allomorphs.inflected("at", affix) for affix in allomorphs.listed("at")] == [
        "at",
        "atar",
    ]
