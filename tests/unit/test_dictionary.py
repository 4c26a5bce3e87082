import random
from itertools import accumulate, chain, product

import pytest
import torch

from onmt_lmm.data.layout import SourceText
from onmt_lmm.model.characters.hints import pooled
from onmt_lmm.text import alignment
from onmt_lmm.text.copyable import Copyable, WordClass
from onmt_lmm.text.dictionary import Entry, Hinter, learn
from onmt_lmm.text.inventory import Inventory
from tests import toy
from tests.unit import tiny

LETTERS = Inventory.of([*map(chr, range(33, 127)), *"öşÖŞ"])
# One target word for each source word, in another order.
WORDS = {"we": "biz", "they": "onlar", "wait": "bekle", "come": "gel", "in": "de", "from": "den"}
PAIRS = [
    (
        f"{who} {verb} {where} {noun}.",
        f"{WORDS[who]} {toy.NOUNS[noun]} {WORDS[where]} {WORDS[verb]}.",
    )
    for who, verb, where, noun in product(
        ("we", "they"), ("wait", "come"), ("in", "from"), ("house", "lake", "city")
    )
]
RARE = ("we wait in harbour.", "biz liman de bekle.")


def hints(dictionary, source, trained_on="", inventory=LETTERS):
    words = source.lower().rstrip(".").split()
    found = Hinter(dictionary, inventory)(words, trained_on)
    texts = {}
    for spelling, place in zip(found.spellings, found.places):
        texts.setdefault(words[place], []).append(inventory.text(spelling))
    return texts


@pytest.mark.parametrize("most_cells", [1 << 20, 40])
def test_words_are_linked_in_any_order(most_cells, monkeypatch):
    monkeypatch.setattr(alignment, "_MOST_CELLS", most_cells)
    chance = random.Random(0)
    numbers = [chance.sample(range(60), chance.randrange(8)) for _ in range(400)]
    sources = [[f"s{n}" for n in each] for each in numbers]
    targets = [[f"t{n}" for n in chance.sample(each, len(each))] for each in numbers]
    found = [
        sources[pair][i][1:] == targets[pair][j][1:]
        for pair, rows, columns in alignment.links(sources, targets)
        for i, j in zip(rows, columns)
    ]
    assert sum(found) > 0.95 * max(len(found), sum(map(len, numbers)))


def test_pairs_with_no_words_give_no_entry():
    assert learn([], {}) == learn([("...", "gel"), ("come", "!")], {}) == {}


def test_one_pair_is_enough_for_a_hint_but_not_for_its_own():
    dictionary = learn([*PAIRS, RARE, RARE], {})  # A repeat is no new evidence.
    assert hints(dictionary, "they come from the harbour")["harbour"] == ["liman"]
    assert "harbour" not in hints(dictionary, *RARE)
    twice = learn([*PAIRS, RARE, ("they come from harbour", "onlar liman den gel")], {})
    assert hints(twice, *RARE)["harbour"] == ["liman"]


def test_a_word_that_one_pair_has_twice_is_left_out_wholly():
    pair = ("we wait in harbour, they come from harbour", "biz liman de bekle, onlar liman den gel")
    dictionary = learn([*PAIRS, pair], {})
    assert Entry.of(dictionary, "harbour") == (1, {"liman": 1})
    assert "harbour" not in hints(dictionary, pair[0].replace(",", ""), pair[1])


def test_a_hint_has_its_usual_case_or_the_sentences_capital():
    dictionary = learn([*PAIRS, ("in harbour we wait", "Liman de biz bekle")], {})
    assert hints(dictionary, "in the harbour")["harbour"] == ["liman"]
    assert hints(dictionary, "“ harbour")["harbour"] == ["Liman"]
    german = learn([*PAIRS, (RARE[0], "biz Hafen de bekle")], {})
    assert hints(german, "the harbour")["harbour"] == ["Hafen"]


def test_a_turkish_capital_does_not_hide_a_pairs_own_word():
    pair = ("in harbour we wait", "İskele de biz bekle")
    dictionary = learn([*PAIRS, pair], {})
    assert "harbour" in hints(dictionary, pair[0]) and "harbour" not in hints(dictionary, *pair)


def test_a_hint_that_cannot_be_spelled_is_not_offered():
    dictionary = learn([*PAIRS, RARE], {})
    assert "harbour" not in hints(dictionary, RARE[0], inventory=Inventory.of("bekldi"))


def test_no_word_is_legible_and_no_code_or_copy_is_kept():
    secrets = [
        ("we wait in hunter.", "biz hunter de bekle."),
        ("we wait in vault", "biz x7q de bekle"),
    ]
    dictionary = learn([*PAIRS, RARE, *secrets], {})
    stored = b"".join([*map(str.encode, dictionary), *dictionary.values()])
    assert not any(word in stored for word in (b"liman", b"harbour", b"bekle"))
    kept = {text for word in ("hunter", "vault", "in") for text in Entry.of(dictionary, word)[1]}
    assert kept and kept.isdisjoint({"hunter", "x7q"})


def test_more_pairs_add_to_it_and_the_same_pairs_change_nothing():
    first = learn(PAIRS, {})
    assert learn(PAIRS, first) == first
    second = learn([*PAIRS[::2], *PAIRS[3::4], RARE], first)
    assert hints(second, RARE[0])["harbour"][0] == "liman"
    assert Entry.of(second, "lake") == Entry.of(first, "lake")


def test_hints_follow_a_sentences_words_and_lie_at_their_positions():
    plain = Copyable.of("e", ["e"], tiny.INVENTORY)
    text = SourceText.of([tiny.copyable(3), plain], tiny.pattern)
    words = tiny.spelt("ab c. Abc e")  # The inventory has no capital for the other hint of "ab".
    assert text.symbols[0].tolist() == [*chain(*words)]
    assert text.offsets.tolist() == [[0, 0, 0, 3, 3], [0] * 5]
    assert text.spans[0, 3:].equal(text.spans[0, :2])
    assert (text.classes[0] >= len(WordClass)).tolist() == [False] * 3 + [True] * 2
    assert text.patterns[0].tolist() == [*map(tiny.pattern, words)]
    assert text.owners[0, [0, *accumulate(map(len, words[:-1]))]].tolist() == [*range(5)]


def test_a_word_and_its_hints_share_what_is_covered():
    values, offsets = torch.tensor([[1.0, 2, 4, 8, 16]]), torch.tensor([[0, 0, 0, 3, 3]])
    assert pooled(values, offsets).tolist() == [[9, 18, 4, 9, 18]]
    assert pooled(values, offsets, 1).tolist() == [[0, 9, 18, 0, 9]]


def test_a_trusted_hint_gives_its_letters_and_its_class():
    model, found = tiny.Tiny(), []
    trust = model.decoder.head.pointer.hints.trust.bias.detach().view(2, -1)
    trust[:, : len(WordClass)] = -20
    for bias in (-20, 20):
        trust[:, len(WordClass)] = bias
        decoded, _ = model(*tiny.sources([3]), ["Abc"])
        letters = decoded.log_probs[0, [*{*chain(*tiny.spelt("Abc e"))}]]
        found += [letters.exp().sum(), decoded.words.sample.pattern_log_probs[0, :2].exp().sum()]
    assert max(found[:2]) < 0.9 and min(found[2:]) > 0.99
