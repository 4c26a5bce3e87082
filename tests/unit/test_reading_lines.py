"""Taking a pipe's lines as they come."""

import threading

import pytest

from onmt_lmm.errors import InputError
from onmt_lmm.inference.streams import as_they_arrive


def test_a_pipes_lines_are_given_before_the_next_has_come():
    taken = threading.Event()

    def pipe():
        yield "first"
        assert taken.wait(60)
        yield "second"
        raise InputError("third")

    chunks, seen = as_they_arrive(pipe()), []
    assert next(chunks) == ["first"]
    taken.set()
    with pytest.raises(InputError, match="third"):
        for chunk in chunks:
            seen += chunk
    assert seen == ["second"]
