"""Cutting text into paragraphs and sentences, without a model."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_lmm.inference.sentences import (
    Splitter,
    TextStyle,
    has_words,
    join_sentences,
    split_paragraphs,
)
from onmt_lmm.inference.source_words import SourceWords, cost_of
from onmt_lmm.text.files import clean

LINES = {
    "en": [
        "Two dogs run.|A woman reads a book.|Children play in the park.",
        "Dr. Smith paid 3.50 at www.a.com/B.html.|Why?",
        "Keep ｟a. B｠ whole!|Yahoo! is big.",
        "A MAN RIDES.|MR. LEE RUNS.",
        "She was only 12.|Nobody knew that it was me.|Ask the man.|He was ill.|Go.",
        "They crowned Henry VIII.|Nobody came; Anne stayed at home.",
        'He said "Stop. Wait."|Then he left (at 5. Or so).|"Why?" Ann asked.',
        "<b>Press the key.</b>|J. R. Jones is in Fig. 3 of the book.",
        "We sold the phones.|iPhones are next.|45th is last.",
    ],
    "tr": [
        "Babam 3. Ordu için çalıştı.|Sonra IV. Mehmet tahta çıktı.",
        "Daha fazlası için bkz. Bölüm 4 ve Doç. Ayşe Kaya ile konuşun.",
        "Savaşın bittiği yıl 1945.|Herkes evine döndü.",
        "Şu kalemi de al.|Yarın okula gideceğiz.",
    ],
    "de": [
        "Wir kommen am 3. Oktober zurück.|Das weiß man.|Friedrich II. König von Preußen war da.",
        "Es gibt z. B. Äpfel bzw. Birnen, vgl. Abb. 4 auf der Seite.|„Gut.“|Wir gehen.",
    ],
    "cs": ["Přijel např. Ing. Novák a Karel IV. Lucemburský.|Bylo to 3. 5. 2020 ráno."],
    "hu": ["A 2. Magyar Hadsereg a Donnál harcolt.|Sokan nem tértek haza."],
    "fi": ["Hän syntyi 6. Joulukuuta eli itsenäisyyspäivänä.|Se oli kylmä päivä."],
    "ru": ["Он живёт в г. Москве на ул. Ленина.|Ему уже 20.|Мы знакомы."],
    "el": ["Τι ώρα είναι;|Δεν ξέρω.|Έχεις iPhone;|Ο κ. Παππάς έχει."],
    "hy": ["Ես տանն եմ:|Նա դպրոցում է։|Լավ:"],
    "ka": ["მე მაქვს TV და რადიო.|ის სახლშია."],
    "fr": ["« Je viens. »|Il est parti avec M. Dupont."],
    "ar": ["هل أنت هنا؟|نعم أنا مع د. سمير."],
    "hi": ["यह घर है।|वह स्कूल है।"],
    "ko": ["네.|집에 갑니다."],
    "zh": ["今天好。|明天也好！|他说「好。走。」就走了。"],
}


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("language", LINES)
def test_a_line_is_split_by_the_rules_of_its_language(language, recorded):
    lines = [line.split("|") for line in LINES[language]]
    sample = " ".join(LINES[language])
    split = Splitter(languages=[language]) if recorded else Splitter(sample=sample)
    assert [split(join_sentences(sentences)) for sentences in lines] == lines


def test_each_line_of_a_model_with_several_sources_has_its_own_language():
    german = "Die Schule beginnt nach den Ferien am 3. September wieder."
    english = "The youngest of the children was only 3. Nobody had told them."
    for split in (Splitter(languages=["eng", "deu_Latn"]), Splitter(sample="the of and to")):
        assert [len(split(german)), len(split(english))] == [1, 2]


def test_a_short_line_is_taken_to_be_in_the_models_language():
    assert Splitter(sample="bir ve bu için çok değil")("II. Murat") == ["II. Murat"]
    assert Splitter(["0", "doz"], ["xx"])("Na 5. Doz. Abu") == ["Na 5. Doz. Abu"]


def test_an_abbreviation_ends_a_sentence_before_a_word_that_often_opens_one():
    tokens = ["der", "er", "Er", "Mai", *map(str, range(96)), "mai"]
    words = SourceWords(tokens, lambda ws: [cost_of([*tokens, w].index(w)) for w in ws])
    split = Splitter(languages=["de"], opens=words.opens_sentences)
    assert split("Sie ist 25. Er kam am 3. Mai usw. Er blieb.") == [
        *("Sie ist 25.", "Er kam am 3. Mai usw.", "Er blieb.")
    ]


@given(st.text('aB.?!;" 。1α｟｠(', max_size=30).map(clean))
def test_splitting_loses_no_character(line):
    assert "".join(Splitter()(line)).replace(" ", "") == line.replace(" ", "")


@given(st.text("a \n\r\t\u2028", max_size=12))
def test_paragraphs_and_their_breaks_are_the_whole_text(text):
    parts = split_paragraphs(text)
    assert "".join(parts).strip() == text.strip()
    assert all(len(part.splitlines()) <= 1 for part in parts[::2])
    assert all(part.isspace() and part.splitlines() != [part] for part in parts[1::2])


def test_the_style_is_learnt_from_the_training_text():
    pairs = [("Byl tam např. Petr 3. Května.", "kız kapıyı")] * 5 + [("Ano. Byl.", "bir")]
    assert TextStyle.learn(pairs * 2 + pairs[:1] * 9, 21) == (False, ["0", "např"], True, False)
    assert TextStyle.learn([("It runs. He sits.", "IJs is koud")], 1) == (True, [], False, True)


def test_only_letters_outside_tags_and_addresses_are_words():
    without = [
        "42",
        "* * *",
        "3.5 %",
        "www.a.org/b",
        "a@b.org",
        "<br/> {name}: %s",
        "｟ph＃1｠",
        "🙂",
    ]
    assert not any(map(has_words, without))
    assert all(map(has_words, ["5 km", "<b>Hi</b>", "好", "See www.a.org", "I"]))
