"""What a language puts before a stem's first three letters, its *root*, and between them.

A *frame* is written as the start of the word, with `_` for a letter of the root. Swahili
*walisoma* has the frame `wali`, and Arabic *kataba* has `_a_a`. A digit repeats that many letters
of the rest of the word, its *base*, and `*` repeats all of it: Tagalog *susulat* has the frame `2`.

Forms that translate the same source word have a common subsequence, and leave frames over.
A language that has only suffixes gets no frames.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

import numpy as np
import regex

_ROOT, _LONGEST_CORE, _LONGEST_PREFIX, _LONGEST_INFIX = 3, 5, 8, 2
_SURPRISE = 8.0  # the nats from which a core that words share is no chance
_FRAME_LETTER = 0.93  # what is left of that for each letter of the frame
# A frame is kept if it alternates with another on this many roots, and on this share of all roots.
_FEWEST_ROOTS, _SMALLEST_SHARE = 5, 0.004
_FRAMED_SHARE = 0.2  # A language in which fewer of the roots have any frame gets none.
_LONGER_MATCH = 6  # how much more a known base counts for matching a fifth letter
_LETTERS = regex.compile(r"[\p{L}\p{M}]*")
_DOUBLED = regex.compile(r"([\p{L}\p{M}]{3,})(-?)\1")
# The lengths of a frame's prefix and of its two infixes.
_SHAPES = [*product(range(_LONGEST_PREFIX + 1), *[range(_LONGEST_INFIX + 1)] * 2)]

Framing = tuple[str, str]  # a frame and a base


def _letters(word: str) -> int:
    return len(word if word.isalpha() else _LETTERS.match(word)[0])


def _framing(word: str, lead: int, first: int, second: int) -> Framing:
    prefix, rest = word[:lead], word[lead:]
    if not (first or second):
        size = 3 if prefix[-3:] == rest[:3] else 2 if prefix[-2:] == rest[:2] else 0
        return f"{prefix[:-size]}{size}" if size else prefix, rest
    middle, last = 1 + first, 2 + first + second
    frame = f"{prefix}_{rest[1:middle]}_{rest[middle + 1 : last]}"
    return frame.rstrip("_"), rest[0] + rest[middle] + rest[last:]


class Frames:
    """The frames of a language."""

    def __init__(self, frames: Iterable[str]) -> None:
        self._frames = {*frames} - {""}
        self._doubles = any("*" in frame for frame in self._frames)
        # A frame fits only words with its *lead*, the letters before any sign.
        shapes = {(regex.split("[_23]", f)[0], _shape(f)) for f in self._frames if "*" not in f}
        leads = sorted({"", *(lead for lead, _ in shapes)}, key=len, reverse=True)
        self._longest_lead = regex.compile("|".join(map(regex.escape, leads)))
        self._shapes = {
            lead: sorted({(*shape, sum(shape)) for own, shape in shapes if lead.startswith(own)})
            for lead in leads
        }

    def of(self, word: str) -> list[Framing]:
        """Those that fit the word, each with its base. The first is no frame."""
        found = [("", word)]
        if self._doubles:
            found += (each for each in _doubled(word) if each[0] in self._frames)
        if shapes := self._shapes[self._longest_lead.match(word)[0]]:
            room = _letters(word) - _ROOT
            for lead, first, second, size in shapes:
                if (
                    size <= room
                    and (each := _framing(word, lead, first, second))[0] in self._frames
                ):
                    found.append(each)
        return found


def _shape(frame: str) -> tuple[int, int, int]:
    prefix, first, second = [*frame.split("_"), "", ""][:3]
    return sum(int(each) if each in "23" else 1 for each in prefix), len(first), len(second)


def _doubled(word: str) -> list[Framing]:
    found = _DOUBLED.fullmatch(word)
    return [("*" + found[2], found[1])] if found else []


def framed(frame: str, base: str) -> str:
    """The word that has this frame and this base."""
    if frame.isalpha():
        return frame + base
    prefix, *infixes = frame.split("_")
    prefix = regex.sub(r"[*23]", lambda n: base if n[0] == "*" else base[: int(n[0])], prefix)
    return prefix + "".join(map(str.__add__, base, infixes)) + base[len(infixes) :]


def find_frames(words: Sequence[str], senses: Mapping[str, Sequence[int]]) -> dict[str, Framing]:
    """The frame and base of each of the target's words, given the senses of the commonest."""
    attested, roots = _attested({w: s for w, s in senses.items() if _letters(w) >= _ROOT})
    every = len({base[:_ROOT] for _, base in attested.values()})
    fewest = max(_FEWEST_ROOTS, _SMALLEST_SHARE * every)
    roots = {frame: own for frame, own in roots.items() if frame and len(own) >= fewest}
    if len(set().union(*roots.values())) <= _FRAMED_SHARE * every:
        return {word: ("", word) for word in words}
    priors = {"": 0.0, **{frame: math.log(len(own) / every) for frame, own in roots.items()}}
    bases = {word: base for word, (frame, base) in attested.items() if frame in priors}
    known = Counter(start for base in bases.values() for start in _starts(base))
    letters = Counter("".join(words))
    total = sum(letters.values())
    costs = {letter: math.log(total / count) for letter, count in letters.items()}

    def best(word: str) -> Framing:
        """A frame saves spelling its letters. A base is likelier if other words start like it."""
        own = _starts(bases[word]) if word in bases else ()

        def log_prob(framing: Framing) -> float:
            frame, base = framing
            short, long = _starts(base)
            others = known.get(short, 0) - (short in own), known.get(long, 0) - (long in own)
            familiar = math.log1p(others[0] + _LONGER_MATCH * others[1])
            return priors[frame] + familiar - sum(map(costs.__getitem__, base))

        found = frames.of(word)
        return max(found, key=log_prob) if len(found) > 1 else found[0]

    frames = Frames(priors)
    return {word: best(word) for word in words}


def _starts(base: str) -> tuple[str, str]:
    padded = base.ljust(_LONGEST_CORE)
    return padded[: _LONGEST_CORE - 1], padded[:_LONGEST_CORE]


def _attested(
    meanings: Mapping[str, Sequence[int]],
) -> tuple[dict[str, Framing], dict[str, set[str]]]:
    """The framings of the words that share a *core*, the start of a base, with others of their
    sense. And for each frame, the roots on which it alternates with another."""
    words = [*meanings]
    owner, shape, core = _cores(words)
    spread = np.bincount(core)  # how many words have each core
    owner, shape, core = (each[spread[core] > 1] for each in (owner, shape, core))
    members = defaultdict(list)
    for number, each in enumerate(meanings.values()):
        for sense in each:
            members[sense].append(number)
    rows = np.split(np.arange(len(owner)), owner.searchsorted(np.arange(1, len(words))))
    in_group, found = np.zeros_like(spread), [np.empty((3, 0))]
    for sense, group in members.items():
        if len(group) > 1:
            own = np.concatenate([rows[number] for number in group])
            cores = core[own]
            np.add.at(in_group, cores, 1)
            kin, in_group[cores] = in_group[cores] - 1, 0
            own, kin = own[kin > 0], kin[kin > 0]
            by_chance = (len(group) - 1) * (spread[core[own]] - kin) / len(words)
            surprise = kin * np.log(kin / by_chance)
            table = np.stack([own, np.full_like(own, sense), surprise])
            found.append(table[:, surprise > _SURPRISE])
    *numbers, surprise = np.hstack(found)
    row, senses = np.array(numbers, int)
    merit = surprise * (_FRAME_LETTER ** np.sum(_SHAPES, 1))[shape[row]]
    order = np.lexsort((-senses, row, -merit, owner[row]))
    best = order[np.diff(owner[row[order]], prepend=-1) > 0]  # each word's
    attested, families = {}, defaultdict(set)
    for number, its_shape, sense in zip(owner[row[best]], shape[row[best]], senses[best].tolist()):
        word = words[number]
        frame, base = [*_doubled(word), _framing(word, *_SHAPES[its_shape])][0]
        attested[word] = frame, base
        families[sense, base[:_ROOT]].add(frame)
    roots = defaultdict(set)
    for (_, root), frames in families.items():
        for frame in sorted(frames) if len(frames) > 1 else ():
            roots[frame].add(root)
    return attested, roots


def _cores(words: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each core that each word may have, once: the word, the frame's shape and a number for it."""
    width = sum(_SHAPES[-1]) + _LONGEST_CORE
    starts = np.array([_LETTERS.match(word)[0] for word in words], f"U{width}")
    letters = starts.view(np.uint32).reshape(len(words), width).astype(np.uint64)
    # Of two shapes with one core, the first is kept: the shorter frame, and then the prefix.
    order = sorted(range(len(_SHAPES)), key=lambda n: (sum(_SHAPES[n]), -_SHAPES[n][0]))
    found = []
    for number in order:
        lead, first, second = _SHAPES[number]
        third = lead + first + second + 2
        hashes = np.zeros(len(words), np.uint64)
        for size, place in enumerate([lead, lead + first + 1, *range(third, third + 3)], 1):
            hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + letters[:, place]
            if size >= _ROOT:
                (fits,) = letters[:, place].nonzero()
                found.append((fits, np.full(len(fits), number), hashes[fits]))
    owner, shape, hashes = map(np.concatenate, zip(*found))
    core = np.unique(hashes, return_inverse=True)[1]
    once = np.unique(owner * len(core) + core, return_index=True)[1]
    return owner[once], shape[once], core[once]
