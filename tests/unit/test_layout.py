"""The arrays of a batch, read back one item at a time."""

from hypothesis import given, settings
from hypothesis import strategies as st

from onmt_lmm.data.layout import FIRST_WORD, LAST_WORD, STEM_PATTERN, Targets, WordList
from onmt_lmm.text.inventory import END_OF_WORD, PAD, START

words = st.lists(st.integers(7, 9), min_size=1, max_size=12).map(lambda ids: (*ids, END_OF_WORD))


def unpacked(packing, items):
    sequences = [[] for _ in packing.order]
    for owner, item in zip(packing.owner.tolist(), items.tolist()):
        sequences[owner].append(item)
    return [*map(tuple, sequences)]


def read_back(listed, trie):
    starts = [sum(trie.sizes[:depth]) for depth in range(len(trie.sizes))]

    def word(node):
        depth = sum(start <= node for start in starts) - 1
        before = word(starts[depth - 1] + int(trie.parents[node])) if depth else ()
        return (*before, int(listed.units[trie.symbols[node]]))

    return [*map(word, trie.ends.tolist())]


def swap(word):
    return (word[0], 10, END_OF_WORD) if word[0] == 7 else None


@settings(max_examples=30)
@given(st.lists(st.lists(words, min_size=1, max_size=4), min_size=1, max_size=4))
def test_targets_hold_each_word_with_its_swap_and_its_rival(sentences):
    def stemmed(sentence):
        return sentence[:1] if len(sentence) == 2 else None

    found = Targets.of(sentences, len, swap, stemmed, lambda w: w[0] == 8 and (0, -1.0), True)
    spellings, size = unpacked(found.symbols, found.outputs), len(found.previous)
    every = [(*each, LAST_WORD) for each in (*sentences, *filter(None, map(stemmed, sentences)))]
    places = unpacked(found.words, found.positions[:size])
    assert [(*(spellings[place] for place in own),) for own in places] == every
    distinct = read_back(found.distinct, found.distinct.forward)
    before = [[distinct[n] for n in own] for own in unpacked(found.words, found.previous)]
    assert before == [[FIRST_WORD, *each[:-1]] for each in every]
    assert unpacked(found.symbols, found.inputs) == [(START, *w[:-1]) for w in spellings]

    real = sorted(sum(places[: len(sentences)], ()))
    swaps, rivals = ([p for p in real if spellings[p][0] == first] for first in (7, 8))
    assert found.counted.nonzero()[:, 0].tolist() == real
    assert found.size == sum(len(spellings[place]) for place in real)
    assert found.positions[size:].tolist() == swaps + rivals
    assert spellings[size:] == [swap(spellings[p]) for p in swaps] + [spellings[p] for p in rivals]
    own = [len(spellings[p]) if p in real else STEM_PATTERN for p in range(size)]
    assert found.patterns.tolist() == own + [3] * len(swaps) + [0] * len(rivals)
    hidden = {n: w for n, w in enumerate(unpacked(found.symbols, found.unlisted)) if {*w} != {PAD}}
    assert hidden == {size + n: (PAD, 10, END_OF_WORD) for n in range(len(swaps))}


def test_a_word_list_holds_words_of_any_number_of_symbols():
    for symbols in (127, 128, 129, 33_000):
        every = [(n, n + 1) for n in range(symbols - 1)]
        listed = WordList.of(every[::-1])
        assert listed.units[listed.forward.symbols[listed.forward.ends]].tolist() == [
            word[-1] for word in every[::-1]
        ]
        assert listed.backward.sizes == [symbols - 1] * 2
