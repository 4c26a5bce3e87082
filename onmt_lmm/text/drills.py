"""An exercise in copying. Few corpora have enough placeholders, URLs or numbers to teach it."""

from __future__ import annotations

import random
import re
from string import ascii_lowercase

_NAME_OR_NUMBER = re.compile(r"(?<![^\s(\"])(?:[^\W\d_]{3,}|\d+)(?![^\s.,!?:;)\"'’])(?![.,]\d)")
_SPANS = (
    "{{{number}}}",
    "{{{word}}}",
    "%s",
    "%d",
    "<{word}/>",
    "｟{word}｠",
    "https://{word}.org/{number}",
    "www.{word}.com",
    "{word}@{word}.net",
)
_UNSEEN = range(0xA500, 0xA600)  # Vai syllables, which hardly a corpus has


def with_copying(source: str, target: str, chance: random.Random) -> tuple[str, str]:
    """A clean pair, with the same made-up text on both sides.

    That takes the place of a name or a number that they share, or else it is put in.
    """
    if "￨" in source:  # each word has source features
        return source, target
    sides = [_NAME_OR_NUMBER.findall(side) for side in (source, target)]
    shared = [w for w in sides[0] if not w.islower() and sides[0].count(w) == sides[1].count(w)]
    if shared and chance.random() < 0.7:
        old = chance.choice(shared)
        new = _changed(old, chance)

        def replaced(text: str) -> str:
            return _NAME_OR_NUMBER.sub(lambda found: new if found[0] == old else found[0], text)

        return replaced(source), replaced(target)
    for _ in range(chance.choice((1, 1, 2))):
        new, place = _made_up(chance), chance.random()
        source, target = _inserted(source, new, place), _inserted(target, new, place)
    return source, target


def _made_up(chance: random.Random) -> str:
    word = "".join(chance.choices(ascii_lowercase, k=chance.randint(1, 7)))
    number = chance.randrange(10 ** chance.randint(1, 7))
    if chance.random() < 0.4:
        return str(number)
    span = chance.choice((*_SPANS, chr(chance.choice(_UNSEEN))))
    return span.format(word=word, number=number)


def _changed(word: str, chance: random.Random) -> str:
    kind, place = chance.random(), chance.randrange(len(word))
    if kind < 0.15:
        tag = chance.choice(ascii_lowercase)
        return f"<{tag}>{word}</{tag}>"
    if kind < 0.45 and not word.isdigit():
        return word[:place] + chr(chance.choice(_UNSEEN)) + word[place + 1 :]
    return _made_up(chance)


def _inserted(text: str, new: str, place: float) -> str:
    """At a share of the way through the words, but before a sentence's last mark."""
    body = text.rstrip(" .!?؟。") or text
    words = body.split(" ")
    words.insert(int(place * (len(words) + 1)), new)
    return " ".join(words) + text[len(body) :]
