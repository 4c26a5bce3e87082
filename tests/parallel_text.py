"""A thousand English sentences with their Turkish, in which every word has one translation."""

from itertools import product


def _words(english, turkish):
    return list(zip(english.split(), turkish.split()))


_SUBJECTS = _words(
    "teacher doctor child neighbour student farmer driver baker soldier painter",
    "Öğretmen Doktor Çocuk Komşu Talebe Çiftçi Şoför Fırıncı Asker Ressam",
)
_OBJECTS = _words(
    "book window letter table flower picture basket mirror carpet bottle",
    "kitabı pencereyi mektubu masayı çiçeği resmi sepeti aynayı halıyı şişeyi",
)
_VERBS = _words(
    "saw sold found brought wanted cleaned carried forgot painted hid",
    "gördü sattı buldu getirdi istedi temizledi taşıdı unuttu boyadı sakladı",
)
PAIRS = [
    (f"The {who[0]} {did[0]} the {what[0]}.", f"{who[1]} {what[1]} {did[1]}.")
    for who, what, did in product(_SUBJECTS, _OBJECTS, _VERBS)
]
