"""The synthetic grammar's words. Each Turkish one follows `harmony.attach` with no exception."""

import random
from typing import NamedTuple

_ONSETS, _VOWELS, _CODAS = "bdfghklmnprstvyz", "aeiou", ["", "", *"lmnrtz"]


class Noun(NamedTuple):
    english: str  # its plural adds s
    turkish: str


class Verb(NamedTuple):
    english: str
    past: str
    progressive: str
    turkish: str


def made_up(rng: random.Random) -> str:
    """A word that both languages spell alike, out of millions. No ending changes it."""
    syllables = (rng.choice(_ONSETS) + rng.choice(_VOWELS) for _ in range(rng.randint(2, 3)))
    return "".join(syllables) + rng.choice(_CODAS)


def _nouns(entries: str) -> list[Noun]:
    return [Noun(*entry.split()) for entry in entries.split(",")]


def _verbs(entries: str) -> list[Verb]:
    return [Verb(*entry.split()) for entry in entries.split(",")]


PLACES = _nouns("""
    house ev, school okul, village köy, room oda, street sokak, garden bahçe, lake göl,
    forest orman, island ada, sea deniz, market pazar, hotel otel, museum müze, hospital hastane,
    kitchen mutfak, park park, castle kale, tower kule, field tarla, farm çiftlik, office ofis,
    station istasyon, harbour liman, desert çöl, valley vadi, cave mağara, theatre tiyatro,
    classroom sınıf, restaurant lokanta, square meydan, building bina, palace saray, tent çadır,
    tunnel tünel, workshop atölye, town kasaba, region bölge, courtyard avlu, ship gemi, train tren
""")
THINGS = _nouns("""
    book kitap, apple elma, door kapı, table masa, letter mektup, cat kedi, dog köpek, bird kuş,
    flower çiçek, pencil kalem, car araba, bag çanta, key anahtar, ball top, ring yüzük, hat şapka,
    shirt gömlek, plate tabak, spoon kaşık, fork çatal, chair sandalye, mirror ayna, lamp lamba,
    map harita, ticket bilet, newspaper gazete, phone telefon, bicycle bisiklet, tree ağaç,
    stone taş, egg yumurta, lemon limon, rose gül, notebook defter, basket sepet, carpet halı,
    grape üzüm, candle mum, pillow yastık, towel havlu
""")
MOTIONS = _verbs("""
    come came coming gel, run ran running koş, walk walked walking yürü,
    return returned returning dön, escape escaped escaping kaç, fly flew flying uç,
    move moved moving taşın, swim swam swimming yüz
""")
ACTIVITIES = _verbs("""
    work worked working çalış, wait waited waiting bekle, sleep slept sleeping uyu,
    sit sat sitting otur, stay stayed staying kal, play played playing oyna, live lived living yaşa,
    read read reading oku, speak spoke speaking konuş, rest rested resting dinlen,
    cry cried crying ağla, stop stopped stopping dur, think thought thinking düşün,
    write wrote writing yaz
""")
ACTIONS = _verbs("""
    see saw seeing gör, find found finding bul, buy bought buying al, sell sold selling sat,
    wash washed washing yıka, forget forgot forgetting unut, choose chose choosing seç,
    hold held holding tut, show showed showing göster, draw drew drawing çiz,
    count counted counting say, clean cleaned cleaning temizle, protect protected protecting koru,
    break broke breaking kır, hide hid hiding sakla, paint painted painting boya,
    measure measured measuring ölç, examine examined examining incele
""")
