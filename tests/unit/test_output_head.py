import math
import random
from collections import Counter

import pytest
import torch

from onmt_lmm.data.layout import LAST_WORD, Targets
from onmt_lmm.model import hashing
from onmt_lmm.model.characters.copying import Pointer
from onmt_lmm.model.characters.lexicon import OFF_TRIE, Lexicon
from onmt_lmm.model.characters.term import Term
from onmt_lmm.model.loss import sentence_log_probs
from onmt_lmm.model.state import select_rows
from onmt_lmm.search.goals import Beam
from onmt_lmm.text.beginnings import MOST_FOLLOWERS, common_beginnings
from onmt_lmm.text.copyable import Copyable, WordClass, split_around
from onmt_lmm.text.drills import with_copying
from onmt_lmm.text.inventory import END_OF_WORD, JOIN_LEFT, UNKNOWN, Inventory
from onmt_lmm.text.words import join_words
from tests.unit.test_decoder import gradients
from tests.unit.tiny import (
    BEGINNINGS,
    HIDDEN,
    INVENTORY,
    TEXTS,
    Tiny,
    copyable,
    searched,
    sources,
    spelt,
)

ASCII = Inventory.of(map(chr, range(33, 127)))


def test_the_lexicon_holds_nothing_that_was_seen_under_five_times():
    found = common_beginnings({"cat": 5, "cats": 4, "cow": 1, "hunter2": 4})
    assert found == {"": 14, "c": 10, "ca": 9, "cat": 9, "cat ": 5}


def test_a_beginning_keeps_its_commonest_followers():
    found = common_beginnings({f"a{chr(0x4E00 + n)}": 5 + n for n in range(100)})
    assert Counter(map(len, found)) == {0: 1, 1: 1, 2: MOST_FOLLOWERS, 3: MOST_FOLLOWERS}
    assert f"a{chr(0x4E00 + 99)} " in found


def test_the_trie_has_a_node_for_each_beginning_whatever_the_case_of_its_first_letter():
    head = Tiny().decoder.head

    def node(text):
        symbols = [END_OF_WORD if x == " " else INVENTORY.symbols.index(x) for x in text]
        said = head.symbols.with_lower_initial(torch.tensor([symbols]))
        return head.lexicon.nodes(hashing.of_reversed(said.flip(1))).item()

    nodes = {text: node(text) for text in BEGINNINGS if text}
    assert len({OFF_TRIE, *nodes.values()}) == len(BEGINNINGS)
    assert node("Abc") == nodes["abc"]
    assert {node(text) for text in ("b", "ba", "a ", "abca", "aA")} == {OFF_TRIE}
    children = head.lexicon.padded_children[0, [nodes["ab"], OFF_TRIE, nodes["c"]], :3].tolist()
    assert children == [[nodes["ab "], nodes["abc"], 0], [0] * 3, [nodes["c "], 0, 0]]


def test_partial_words_are_the_same_in_closed_form_and_a_symbol_at_a_time():
    symbols, targets = Tiny().decoder.head.symbols, Targets.of([spelt(text) for text in TEXTS])
    partial, steps = symbols.begin(rows := targets.symbols.order * 3), []
    for number, inputs in enumerate(targets.inputs.split(targets.symbols.sizes)):
        partial = select_rows(partial, slice(len(inputs)))
        steps.append(partial := symbols.extend(partial, inputs) if number else partial)
    whole = symbols.before_each(rows, targets.inputs, targets.symbols)
    assert whole.table.equal(torch.cat([step.table for step in steps]))
    assert whole.starting == steps[0].starting > steps[1].starting == 0


class Stutter(Term):
    """Favours a word's length as its next symbol."""

    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Linear(HIDDEN, 1)

    projection = property(lambda self: self.gain)

    def forward(self, logits, gains, own, partial, symbols):
        return logits.scatter_add(1, partial.lengths[:, None] % logits.size(1), 3 + gains)


def test_a_term_of_ones_own_acts_alike_in_forcing_and_in_search():
    model, batch = Tiny("hierarchical"), sources()
    before = searched(model, *batch, Beam(3, min_words=2))
    model.decoder.head.stutter = Stutter()
    found = [best for (best,) in searched(model, *batch, Beam(3, min_words=2))]
    assert [best.words for best in found] != [best.words for (best,) in before]
    targets = Targets.of([best.words for best in found])
    forced = sentence_log_probs(model.force(*batch, targets), targets)
    assert forced.tolist() == pytest.approx([best.log_prob for best in found], abs=1e-4)


def test_a_hidden_swap_gains_nothing_from_the_lexicon_once_it_leaves_its_word():
    model, batch = Tiny(), (*sources([3]), ["ae"])
    swap = {spelt("ae")[0]: spelt("abc")[0]}.get
    (shown, targets), (hidden, _) = (model(*batch, swap=swap, hide_swaps=h) for h in (False, True))
    changed = ((shown.log_probs - hidden.log_probs).abs() > 1e-5).any(1)
    assert targets.outputs[changed].tolist() == [*spelt("abc")[0][1:]]
    assert not targets.counted[targets.symbols.owner[changed]].any()


def test_the_cpus_sums_equal_the_gpus(monkeypatch):
    model, batch = Tiny(), (*sources(), TEXTS)
    swaps = {"swap": {spelt("ab")[0]: spelt("abc")[0]}.get, "hide_swaps": True}
    fast = model.loss(*batch, **swaps).total
    monkeypatch.setattr(Lexicon, "add_ragged", Lexicon.add_padded)
    monkeypatch.setattr(Pointer, "add_sparse", Pointer.add_dense)
    plain = model.loss(*batch, **swaps).total
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(gradients(x, model.parameters()) for x in (fast, plain)))


def plain_match(source, place, written):
    """The kind of match of a source's symbol, after some symbols of a word."""
    before = [END_OF_WORD, *source[:place]]
    length = 0
    while length < len(written) and before[-1 - length] == written[-1 - length]:
        length += 1
    whole = length == len(written) and before[-1 - length] in (END_OF_WORD, JOIN_LEFT)
    return 5 * whole + min(length, 4)


def test_the_head_equals_its_description_one_symbol_at_a_time():
    model, words = Tiny("hierarchical"), spelt("Ab dddeabc ab abc.")
    head, seen = model.decoder.head, []
    model.generator.register_forward_hook(lambda _, given, __: seen.append(given[0]))
    targets = Targets.of([words])
    decoded = model.force(*sources([5]), targets)
    around, order = decoded.words.surroundings, targets.symbols.source.argsort()
    rows, lower = iter(zip(seen[0][order], decoded.log_probs[order])), head.symbols.lower.tolist()
    source = [s for word in (*copyable(5).spellings, *copyable(5).hints.spellings) for s in word]
    texts = sorted(filter(None, BEGINNINGS), key=lambda text: (len(text), text))

    def folded(symbols):
        return (*(lower[symbol] for symbol in symbols[:1]), *symbols[1:])

    def log_probs(number, written, output):
        logits = model.generator(output).clone()
        for symbol in range(len(logits)):
            longer = (INVENTORY.symbols[s] for s in folded((*written, symbol)))
            if (text := "".join(longer).replace("</w>", " ")) in texts:
                row, prior = head.lexicon.node_rows(torch.tensor([texts.index(text) + 2]))
                logits[symbol] += row[0] @ head.lexicon.query(output) + prior[0]
        mass, bonuses = (
            logits.exp(),
            (head.pointer.bonus(output) + head.pointer.first_bonuses).exp(),
        )
        for place, symbol in enumerate(source):
            match = plain_match(source, place, [lower[s] for s in written])
            bonus = bonuses[0] + bonuses[match] * (match > 0)
            mass[symbol] += around["pointer"].weights[number, place] * bonus
        (pushes,) = head.memory.pushes(
            head.memory.push(output[None]), around["memory"].weights[number]
        )
        for push, earlier in zip(pushes, reversed(words[:number])):
            for symbol in range(len(mass)):
                if folded((*written, symbol)) == folded(earlier)[: len(written) + 1]:
                    mass[symbol] *= push.exp()
        return (mass / mass.sum()).log()

    with torch.no_grad():
        for number, word in enumerate([*words, LAST_WORD]):
            for length in range(len(word)):
                output, found = next(rows)
                expected = log_probs(number, word[:length], output)
                torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_only_a_sentence_that_has_an_extra_symbol_can_write_it():
    inventory = INVENTORY.extended(copyable(4).extra)
    words = [*map(inventory.spell, split_around("{0} abx", copyable(4).extra))]
    targets = Targets.of([words, words])
    has, lacks = sentence_log_probs(Tiny().force(*sources([4, 3]), targets), targets).tolist()
    assert UNKNOWN not in sum(words, ()) and has > -40 and lacks < -120


@pytest.mark.parametrize(
    "span",
    [
        "https://a.b/c?d=1&e=%20#f",
        "www.example.org/",
        "ann.lee+x@example.co.uk",
        "｟ph 1：x｠",
        "{0}",
        "{{ user.name }}",
        "${HOME}",
        "%s",
        "%1$d",
        "%(count).2f",
        "</b>",
        '<a href="x y" id=3>',
        "&amp;",
        "北京",
        "ğ",
    ],
)
def test_a_verbatim_span_is_one_symbol_on_both_sides(span):
    source, target = f"See ({span}) and {span}.", f"Bak: {span}, {span}!"
    found = Copyable.of(source, source.split(), ASCII)
    inventory = ASCII.extended(found.extra)
    assert found.extra == (span,)
    assert found.facts[:, 0].tolist().count(WordClass.VERBATIM) == 2
    assert join_words(inventory.read(sum(found.spellings, ()))) == source
    spelled = sum(map(inventory.spell, split_around(target, found.extra)), ())
    assert spelled.count(len(ASCII)) == 2 and join_words(inventory.read(spelled)) == target


def test_a_url_can_take_an_ending():
    assert [w.text for w in split_around("www.a.b'ye", ["www.a.b"])] == ["www.a.b", "'", "ye"]


@pytest.mark.parametrize("text", ["50%s of 5 < 6 > 4", "a 20% drop, %50 or 3.5", "me@home {a b}"])
def test_plain_text_has_no_verbatim_span(text):
    assert Copyable.of(text, text.split(), ASCII).extra == ()


@pytest.mark.parametrize(
    ("tokens", "spans"),
    [
        ("Ann has 4413.", [(0, 1), (1, 2), (2, 3), (2, 3)]),
        ("An￭ n has 44￭ 13 ￭.", [(0, 2), (2, 3), (3, 5), (5, 6)]),
        ("An@@ n has 44@@ 13.", [(0, 2), (2, 3), (3, 5), (4, 5)]),
        ("<2tr> ▁Ann ▁ has ▁4413 .", [(1, 2), (3, 4), (4, 5), (5, 6)]),
        ("｟mrk_case_modifier_C｠ ann has 4413 ￭.", [(1, 2), (2, 3), (3, 4), (4, 5)]),
        ("Ann <unk> 4413 .", [(0, 1), (1, 2), (2, 3), (3, 4)]),
        ("x", [(0, 1)] * 4),
    ],
)
def test_each_word_finds_its_positions_under_any_tokeniser(tokens, spans):
    found = Copyable.of("Ann has 4413.", tokens.split(), ASCII)
    assert [*map(tuple, found.facts[:, 1:].tolist())] == spans


def test_a_drill_changes_both_sides_alike():
    chance, kinds = random.Random(1), Counter()
    for _ in range(200):
        source, target = with_copying("AA Tom BB.", "CC Tom DD.", chance)
        rest = [
            sorted({*side[:-1].split()} - {"AA", "BB", "CC", "DD"}) for side in (source, target)
        ]
        assert rest[0] == rest[1] != ["Tom"] and source[-1] == target[-1] == "."
        kinds.update(Copyable.of(source, source.split(), ASCII).facts[:, 0].tolist())
    assert min(kinds[WordClass.VERBATIM], kinds[WordClass.NUMBER]) > math.sqrt(200)
