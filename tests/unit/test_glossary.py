"""Reading a glossary, finding its terms, and the forms of its lemmas, without a model."""

import pytest

from onmt_lmm.errors import InputError
from onmt_lmm.inference.forms import Forms
from onmt_lmm.inference.glossary import Glossary
from onmt_lmm.text.paradigms import Paradigms
from onmt_lmm.text.words import join_words


def matched(terms, sentence):
    found = Glossary.of(terms).matches(sentence)
    return [f"{sentence[start:end]}={join_words(lemma)}" for start, end, lemma in found]


def saved(folder, text):
    (path := folder / "terms.tsv").write_bytes(text.encode())
    return path


def test_a_glossary_as_it_is_saved_matches_the_longest_term(tmp_path):
    text = '\ufeffwine\tvíno\r\n\r\n"red  wine"\tčervené víno\t\r\ndog*\tpes'
    found = matched(saved(tmp_path, text), "Red wine, dogs, wines, red-wine and wine.")
    assert found == ["Red wine=červené víno", "dogs=pes", "wine=víno"]


@pytest.mark.parametrize(
    "text",
    [
        "Source\tTarget\ncat\tkat",
        "Term\tLemma\tNotes\ncat\tkat\ta pet\n",
        'My glossary\n\nID\tEnglish (UK)\tPart of speech\tDutch\n1\tcat\t"noun\nonly"\tkat',
        "en\tnl\ncat\tkat",
        "EN\tNL\ncat\tkat",
        "eng_Latn\tnld_Latn\ncat\tkat",
        "English\tNederlands\ncat\tkat",
        "Target term\tSource term\nkat\tcat",
        "Begriff;Übersetzung\ncat;kat",
        "term, translation\ncat, kat",
        "cat\tkat",
        "\tcat\tkat\ta pet\n\t\t\t",
        "1\tcat\tkat",
    ],
)
def test_headings_numbers_and_notes_are_no_terms(tmp_path, text):
    sentence = "Source term: 1 English cat, en EN eng_Latn ID Begriff target"
    assert matched(saved(tmp_path, text), sentence) == ["cat=kat"]


@pytest.mark.parametrize("row", ["source\tkaynak", "Turkish\tTürkçe", "EU\tAB", "term\tdönem"])
def test_a_first_row_that_only_looks_like_a_heading_is_a_term(tmp_path, row):
    assert matched(saved(tmp_path, row), row.split()[0]) == [row.replace("\t", "=")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\tb\nwine,víno", "line 2: not a term, a tab"),
        ("a\tb\nA\tc", "line 2: A has another"),
        ("dog\t\task the client", "line 1: .* Column 2 is empty"),
        ("a\tb\n\tpes\tfrom the old list", "line 2: .* Column 1 is empty"),
        ('a\tb\n"dog\tpes\ncat\tkočka', "line 2: a quotation mark"),
        ('dog\tpes\t"see\ncat\tkočka', "line 1: a quotation mark"),
        ("English\tCzech\tGerman\ndog\tpes\tHund", "which two of English, Czech, German"),
    ],
)
def test_a_glossary_that_is_ambiguous_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        Glossary.of(saved(tmp_path, text))


def test_a_later_glossary_overrules_an_earlier_one(tmp_path):
    layers = [saved(tmp_path, "dog\tpes\ncat\tkočka"), {"dog": "hafan"}]
    assert matched(layers, "dog cat") == ["dog=hafan", "cat=kočka"]


def test_an_acronym_or_a_name_does_not_match_the_ordinary_word():
    terms = {"IT": "BT", "it": "o", "AIDS*": "AIDS", "LaTeX": "LaTeX", "March": "Mart"}
    sentence = "It aids IT, Aids AIDS-related latex Latex march in March"
    assert matched(terms, sentence) == [
        *("It=o", "IT=BT", "AIDS-related=AIDS", "Latex=LaTeX", "March=Mart")
    ]
    assert matched({"Nurse": "Hemşire", "IT": "BT"}, "it is a nurse") == ["nurse=Hemşire"]


@pytest.mark.parametrize(
    ("terms", "sentence", "expected"),
    [
        ({"电脑": "a", "电脑桌": "b"}, "我的电脑在电脑桌上。", ["电脑=a", "电脑桌=b"]),
        ({"コーヒー": "a", "EU": "b"}, "EUでコーヒーを飲む", ["EU=b", "コーヒー=a"]),
        ({"แมว": "a", "มว": "b", "กน": "c"}, "แมวกินปลา", ["แมว=a"]),
        ({"Ann": "a", "can": "b", "l'eau": "c"}, "Ann's can't l’eau", ["Ann=a", "l’eau=c"]),
        ({"name": "a", "b": "c"}, "{name} <b>name</b> www.a.org/name", ["name=a"]),
    ],
)
def test_a_term_is_found_without_spaces_but_not_inside_code(terms, sentence, expected):
    assert matched(terms, sentence) == expected


def test_a_new_lemma_has_the_endings_that_go_with_its_own():
    stems = {"žen": ["a", "y", "ou"], "ryb": ["a", "y", "ou", "ář"], "hrad": ["", "em"]}
    endings = dict.fromkeys(["", "a", "y", "ou", "ář", "em"], "1")
    forms = Forms(Paradigms(stems, endings, {"kočk": 9}, dict.fromkeys(endings, 50)))
    assert forms.regular("kočka") == {"kočka", "kočky", "kočkou"}
    assert forms.plausible("psem", "pes") and not forms.plausible("psem", "kočka")


def test_a_lemma_has_its_stems_known_forms_and_is_never_chopped():
    stems = {"běž": ["í"], "žen": ["a", ""], "ryb": ["a", ""], "me": ["ch"]}
    stems |= {"hrad": ["", "em"], "les": ["", "em"]}
    endings = dict.fromkeys(["", "a", "í", "et", "ch", "em"], "1")
    forms = Forms(Paradigms(stems, endings, {"běž": 9, "lát": 9}, dict.fromkeys(endings, 50)))
    assert forms.regular("běžet") == {"běžet", "běží"} and forms.regular("mech") == {
        "mech",
        "mecha",
        "mechem",
    }
    assert forms.regular("Salem") == {"Salem", "Salema", "Salemem"}
    assert "žen" in forms.regular("žena") and "lát" not in forms.regular("láta")


def language(endings, stems=None):
    endings = dict.fromkeys(["", *endings.split()], "1")
    return Forms(Paradigms(stems or {}, endings, {}, dict.fromkeys(endings, 50)))


@pytest.mark.parametrize(
    ("endings", "forms", "others"),
    [
        ("u s in id", "viessodoallu viessodoalus viessodoaluin", "viessu guolli"),
        ("a as in", "giehta gieđa gieđas gieđain", "giella"),
        ("ssa lla n", "kaupunki kaupungissa Kaupungin", "kauppa kylä"),
        ("ı lar ımız dan", "kitap kitabı kitaplarımızdan", "katil defter"),
        ("er n", "Bruder Brüder Brüdern", "Brücke"),
        ("a e y ou", "matka matce matek matkou", "máslo"),
        ("а е и ой", "ручка ручек ручкой", "речь"),
        ("", "kitabu vitabu", "kiti"),
        ("", "كتاب كتب الكتاب", "قلم"),
        ("", "NATO NATO'nun NATO:n", "NATOX NASA"),
        ("s", "organisation organisations", "organization"),
    ],
)
def test_a_changed_stem_is_a_plausible_form_and_another_word_is_not(endings, forms, others):
    (lemma, *own), known = forms.split(), language(endings)
    assert [word for word in (*own, *others.split()) if known.plausible(word, lemma)] == own


def test_a_form_stays_plausible_though_the_unchanged_stem_has_its_ending_too():
    forms = language("u us di", {"doall": ["u", "us"], "doal": ["u", "us"], "kal": ["", "di"]})
    assert forms.plausible("doalus", "doallu") and not forms.plausible("kuldi", "kal")


def test_a_short_or_changing_stem_has_the_forms_that_training_saw():
    after_consonants = ["mek", "ti", "tim", "tik", "se", "sin", "me", "meli"]
    stems = {"iç": [*after_consonants, "iyor"], "gel": ["mek", "iyor"], "git": after_consonants}
    stems |= {"gid": ["iyor"], "iste": ["mek"], "ist": ["iyor"]}
    forms = language(" ".join([*after_consonants, "iyor", "elim", "di"]), stems)
    assert {"içti", "içiyor"} <= forms.regular("içmek") and forms.plausible("içelim", "içmek")
    assert "gidiyor" in forms.regular("gitmek") and "istiyor" in forms.regular("istemek")
