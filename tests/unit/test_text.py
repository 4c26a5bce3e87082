import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import clean, read_lines, read_parallel, replacing
from onmt_lmm.text.inventory import SPECIALS, UNKNOWN, Inventory, vocabulary_characters
from onmt_lmm.text.words import Word, join_words, split_words

TRAPS = [*SPECIALS, *"￭▁￨％｟｠■'’@ \u200c\u0301\u00a0\x01.,-_1a", "％0020", "@@ "]
texts = st.lists(st.sampled_from(TRAPS) | st.text(max_size=4)).map("".join)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("İstanbul'da, Ali’nin (5'te).", "İstanbul'da ￭, Ali’nin (￭ 5'te ￭) ￭."),
        ("'Evet' dedi", "'￭ Evet ￭' dedi"),
        ("3,5 km e-posta", "3,5 km e-posta"),
        ("هٰذَا، كتاب؟", "هٰذَا ￭، كتاب ￭؟"),
        ("می\u200cروم", "می\u200cروم"),
        ("ev@@ ler", "ev@@ ler"),
        (" \t", ""),
    ],
)
def test_words(text, words):
    assert " ".join(map(str, split_words(text))) == words


@given(texts)
def test_any_text_survives_the_way_to_symbols_and_back(text):
    inventory = Inventory.of(clean(text))
    ids = [index for word in split_words(text) for index in inventory.spell(word)]
    assert join_words(inventory.read(ids)) == clean(text)


def test_an_unseen_character_is_unknown():
    assert Inventory.of("ab").spell(Word("aж"))[1] == UNKNOWN


def test_vocabulary_characters_leave_out_markup_and_counts(tmp_path):
    lines = [
        "\ufeffev￭\t90",
        "▁l\t8",
        "d@@ 7",
        "｟mrk_case_modifier_C｠\t6",
        "<0x0A>",
        "<s>",
        "4\t1",
    ]
    (tmp_path / "vocab").write_bytes("\r\n".join([*lines, "g\u0306\t1"]).encode())
    assert vocabulary_characters(tmp_path / "vocab") == set("evld4ğ")


@pytest.mark.parametrize("line", ["ev\t30.0", "token count", "Eve gitti ."])
def test_a_line_that_is_no_vocabulary_entry_is_named(tmp_path, line):
    (tmp_path / "vocab").write_text(f"göl\t40\n{line}\n", encoding="utf-8")
    with pytest.raises(InputError, match="vocab, line 2: not a token and its count"):
        vocabulary_characters(tmp_path / "vocab")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.rstrip("\n"),
        lambda text: unicodedata.normalize("NFD", text),
        *(lambda text, s=s: text.replace(" ", s) for s in ("\t", "\u00a0", "  ", "\u2028", "\r")),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, save):
    (tmp_path / "text").write_bytes(save("şu göl\n\nžlutý kůň\n").encode())
    assert list(read_lines(tmp_path / "text")) == ["şu göl", "", "žlutý kůň"]


@pytest.mark.parametrize(("encoding", "line"), [("cp1254", 2), ("utf-16", 1), ("utf-16-le", 1)])
def test_another_encoding_is_named_with_its_line(tmp_path, encoding, line):
    (tmp_path / "text").write_bytes("ev\ngöl\n".encode(encoding))
    with pytest.raises(InputError, match=f"text, line {line}: not UTF-8"):
        list(read_lines(tmp_path / "text"))


def test_lines_that_end_in_cr_alone_are_not_taken_for_one(tmp_path):
    (tmp_path / "text").write_bytes(b"ev\rsu\r")
    with pytest.raises(InputError, match="text: its lines end in CR alone"):
        list(read_lines(tmp_path / "text"))


def test_unequal_files_are_named_with_their_lengths(tmp_path):
    (tmp_path / "a").write_text("1\n2\n")
    (tmp_path / "b").write_text("1\n")
    with pytest.raises(InputError, match=r"a has 2, .*b has 1"):
        list(read_parallel(tmp_path / "a", tmp_path / "b"))


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyError), replacing(tmp_path / "file") as scratch:
        scratch.write_text("half")
        raise KeyError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
