"""A source sentence as the speller can copy it."""

import string

from onmt_lmm.text.copyable import Copyable
from onmt_lmm.text.inventory import Inventory

ASCII = Inventory.of(string.printable)


def test_each_occurrence_of_a_verbatim_span_is_listed_in_order():
    text = "<s>%s of %s</s> жж at www.a.org, Café {0}."
    found = Copyable.of(text, text.split(), ASCII)
    symbols = ASCII.extended(found.extra).symbols
    spans = ["<s>", "%s", "%s", "</s>", "www.a.org", "{0}"]
    assert [symbols[symbol] for symbol in found.verbatim()] == spans
    assert {"жж", "é"} < {*found.extra}
    assert Copyable.of("No span.", ["No", "span."], ASCII).verbatim() == []
