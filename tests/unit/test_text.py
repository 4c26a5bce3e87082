import bz2
import gc
import gzip
import lzma
import os
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onmt_lmm.errors import InputError
from onmt_lmm.text import memo
from onmt_lmm.text.collector import long_lived
from onmt_lmm.text.files import (
    clean,
    read_lines,
    read_parallel,
    refuse_overwriting,
    replacing,
    write_text,
)
from onmt_lmm.text.inventory import SPECIALS, UNKNOWN, Inventory, characters_of, vocabulary_counts
from onmt_lmm.text.words import LONGEST_SPELLING, Word, join_words, split_words, stored_split

TRAPS = [*SPECIALS, *"￭▁￨％｟｠■'’@ \u200c\u0301\u00a0\x01.,-_1a", "％0020", "@@ "]
TRAPS += ["｟a｠", "\u200d", "👩\u200d💻", "a" * 200]
texts = st.lists(st.sampled_from(TRAPS) | st.text(max_size=4)).map("".join)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("İstanbul'da, Ali’nin (5'te).", "İstanbul'da ￭, Ali’nin (￭ 5'te ￭) ￭."),
        ("'Evet' dedi", "'￭ Evet ￭' dedi"),
        ("3,5 km e-posta", "3,5 km e-posta"),
        ("هٰذَا، كتاب؟", "هٰذَا ￭، كتاب ￭؟"),
        ("می\u200cروم", "می\u200cروم"),
        (
            "｟bpt＃1｠Kaydet｟ept＃1｠, ｟ph：a.b｠.",
            "｟bpt＃1｠￭ Kaydet ￭｟ept＃1｠ ￭, ｟ph：a.b｠ ￭.",
        ),
        ("ರಾಜ್\u200cಕುಮಾರ್ ප්\u200dරශ්නය അവന്\u200d.", "ರಾಜ್\u200cಕುಮಾರ್ ප්\u200dරශ්නය അവന്\u200d ￭."),
        ("a👩\u200d💻!", "a ￭👩\u200d💻 ￭!"),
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
    assert all(len(inventory.spell(word)) <= LONGEST_SPELLING for word in split_words(text))


def test_the_split_of_format_1_protects_nothing():
    words = stored_split(protect_words=False)("｟ph＃1｠ ರಾಜ್\u200cಕು " + "a" * 300)
    assert [word.text for word in words] == [
        "｟",
        "ph",
        "＃",
        "1",
        "｠",
        "ರಾಜ್",
        "\u200c",
        "ಕು",
        "a" * 300,
    ]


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
    assert characters_of(vocabulary_counts(tmp_path / "vocab")) == set("evld4ğ")


@pytest.mark.parametrize("line", ["ev\t30.0", "token count", "Eve gitti ."])
def test_a_line_that_is_no_vocabulary_entry_is_named(tmp_path, line):
    (tmp_path / "vocab").write_text(f"göl\t40\n{line}\n", encoding="utf-8")
    with pytest.raises(InputError, match="vocab, line 2: not a token and its count"):
        vocabulary_counts(tmp_path / "vocab")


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


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_are_read_and_written(tmp_path, suffix, library):
    path = tmp_path / f"text.{suffix}"
    write_text(path, "şu göl\n" * 1000)
    assert library.decompress(path.read_bytes()).decode() == "şu göl\n" * 1000
    assert list(read_lines(path)) == ["şu göl"] * 1000
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match=f"text.{suffix}: cannot be decompressed"):
        list(read_lines(path))


def test_standard_input_can_be_only_one_of_parallel_files():
    with pytest.raises(InputError, match="only one file can be standard input"):
        list(read_parallel("-", "-"))


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions(tmp_path, mode):
    (tmp_path / "file").write_text("old")
    (tmp_path / "file").chmod(mode)
    write_text(tmp_path / "file", "new")
    assert (tmp_path / "file").stat().st_mode & 0o777 == mode
    assert (tmp_path / "file").read_text() == "new"


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_output_is_refused_under_any_name_of_an_input(tmp_path, link):
    (tmp_path / "a").write_text("text")
    link(tmp_path / "a", tmp_path / "b")
    refuse_overwriting([tmp_path / "c", None, os.devnull], [tmp_path / "a", os.devnull])
    with pytest.raises(InputError, match="b is also an input"):
        refuse_overwriting([tmp_path / "b"], [None, tmp_path / "a"])


@given(texts)
def test_remembered_pieces_are_spelled_as_their_words_are(text):
    inventory = Inventory.of(text[::2])
    expected = [*map(inventory.spell, split_words(text))]
    assert inventory.spell_pieces(text.split(" ")) == expected


def test_a_memo_keeps_no_long_word_and_only_so_many_others(monkeypatch):
    monkeypatch.setattr(memo, "_MOST_WORDS", 3)
    asked = []
    length = memo.memoised(lambda word: asked.append(word) or len(word))
    long = "a" * 100
    words = ["a", "bb", "a", long, long, "c", "a", "d", "a"]
    assert [*map(length, words)] == [*map(len, words)]
    assert asked == ["a", "bb", long, long, "c", "d", "a"]


@pytest.mark.parametrize("count", [0, 30_000])
def test_the_collector_comes_back_and_nothing_stays_frozen(count):
    with pytest.raises(KeyError), long_lived():
        made = [[] for _ in range(count)]
        raise KeyError
    assert gc.isenabled() and not {*map(id, made)} - {*map(id, gc.get_objects(2))}


@given(st.lists(st.integers(0, 11) | st.integers(4, 7), max_size=12))
def test_any_ids_give_the_text_of_their_words(ids):
    inventory = Inventory.of("a.").extended(["<a b='c'>"])
    assert inventory.text(ids) == join_words(inventory.read(ids))
