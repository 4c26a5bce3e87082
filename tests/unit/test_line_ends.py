"""Where a file's lines end, and where the file does."""

import pytest

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import read_lines, read_parallel


@pytest.mark.parametrize("end", ["", "\r", "\n", "\r\n", "\r\r\n", "\n\n \n"])
def test_lines_that_end_in_cr_are_never_one_line(tmp_path, end):
    (tmp_path / "text").write_bytes(f"ev\rsu\rgöl{end}".encode())
    with pytest.raises(InputError, match="text: its lines end in CR alone"):
        next(read_lines(tmp_path / "text"))


def test_a_stray_cr_among_other_lines_is_a_space(tmp_path):
    (tmp_path / "text").write_bytes(b"ev\rsu\n\n\nbir\riki\nson")
    assert list(read_lines(tmp_path / "text")) == ["ev su", "", "", "bir iki", "son"]


@pytest.mark.parametrize("text", ["ev\n", "上海\n"])
def test_utf16_is_named(tmp_path, text):
    (tmp_path / "text").write_bytes(text.encode("utf-16"))
    with pytest.raises(InputError, match=r"as UTF-16 does\). Save it as UTF-8"):
        list(read_lines(tmp_path / "text"))


def test_blank_lines_after_the_other_files_end_are_no_sentences(tmp_path):
    for name, text in {"a": "1\n\n", "b": "bir\niki\n \n\n", "c": "one\ntwo\n\nthree"}.items():
        (tmp_path / name).write_text(text)
    assert list(read_parallel(tmp_path / "a", tmp_path / "b")) == [("1", "bir"), ("", "iki")]
    with pytest.raises(InputError, match=r"a has 2, .*b has 4, .*c has 4"):
        list(read_parallel(*(tmp_path / name for name in "abc")))
