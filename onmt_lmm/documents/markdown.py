"""CommonMark, with tables, footnotes, maths and front matter. Text is replaced where it stands."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import accumulate
from typing import Any, Callable

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from onmt_lmm.documents.html import Token, read_html, tag_mark, without_code
from onmt_lmm.documents.segments import Kind, Mark, Part, Piece, Slot, marked, written
from onmt_lmm.text.copyable import VERBATIM

# What the parser takes for text: a task's box, an alert, a template's tag, an anchor, an emoji.
_EXTENSIONS = re.compile(r"^\[[ xX]\]|^\[![A-Z]+\]|\{[%#:{][^{}]*\}\}?|(?<!\w):[a-z][\w+-]*:(?!\w)")
_SPECIAL = re.compile(
    r"[\\`*\[\]<|~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|\$(?!\d)|!\Z|(?<!\S)#+\Z"
)
_BLOCK_START = re.compile(r"^(?:\d+(?=[.)](?!\S))|(?=>|#+(?!\S)|[-+=]+(?!\S)))", re.M)
_KINDS = {"image": Kind.OBJECT, "footnote_ref": Kind.OBJECT, "hardbreak": Kind.BREAK}


def _noting_end(rule: Callable[..., bool], state: StateInline, silent: bool) -> bool:
    """Tokens do not say where they were. With this, the last that a rule makes has its end."""
    before = len(state.tokens)
    if (matched := rule(state, silent)) and len(state.tokens) > before:
        state.tokens[-1].meta["end"] = state.pos
    return matched


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("text_join")
    parser.use(front_matter_plugin).use(footnote_plugin, inline=False, move_to_end=False)
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False)
    rules = parser.inline.ruler
    for name, rule in [*zip(rules.get_active_rules(), rules.getRules(""))]:
        rules.at(name, partial(_noting_end, rule))
    return parser


def read_markdown(text: str) -> Iterator[Part]:
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    references: dict[str, Any] = {}
    done = searched = 0
    tokens = _parser().parse(text, references)
    for before, token in zip([None, *tokens], tokens):
        if not (token.type in ("inline", "html_block") and token.map and token.content.strip()):
            continue
        in_table = bool(before and before.tag in ("th", "td"))
        lines = token.content.replace("|", r"\|" if in_table else "|").strip().split("\n")
        places = []
        for number, line in enumerate(lines, token.map[0]):
            searched = max(searched, starts[number])
            find = text.find if in_table else text.rfind  # The marks of blocks stand before it.
            places.append(find(line.strip(), searched, starts[number + 1]))
            searched = places[-1] + len(line.strip())
        # A later line of a quotation or a list has the marks and the indentation of that.
        margin = text[starts[token.map[0] + 1] : places[1]] if lines[1:] else ""
        yield text[done : places[0]]
        original, done = text[places[0] : searched], searched
        if token.type == "html_block":
            yield from [original] if ">" in margin else read_html(original)
        else:
            pieces = [each.piece for each in without_code(_inline(token.content, token.children))]
            write = partial(_written, _markup(token.children), references, margin, in_table)
            yield Slot(original, pieces, write)
    yield text[done:]


def _inline(source: str, tokens: Any) -> Iterator[Token]:
    start, label = 0, 0
    for before, token in zip([None, *tokens], tokens):
        if token.markup == "autolink" and token.nesting > 0:
            continue
        if before and before.markup == "autolink" and before.nesting > 0:
            continue
        size = len(token.content) if token.type == "text" else len(token.markup) or 1
        end = start + size if token.type == "text" else token.meta.get("end", start + size)
        markup = source[start:end]
        if token.type == "text":
            yield from _text_tokens(markup)
        elif token.type == "softbreak" and not source.startswith("[!"):
            yield Token(markup, " ")
        elif token.type == "text_special":
            yield Token(markup, token.content)
        elif token.type == "html_inline":
            yield Token(markup, tag_mark(markup))
        elif token.nesting and token.markup != "autolink":
            # A link that its own text names has to keep that name.
            own = f"][{source[label:start]}]" if markup in ("]", "][]") else markup
            label = end if token.type == "link_open" else label
            kind = Kind.OPEN if token.nesting > 0 else Kind.CLOSE
            yield Token(markup, Mark(kind, own, ("markdown", token.tag)))
        else:
            kind = Kind.BREAK if token.type == "softbreak" else _KINDS.get(token.type, Kind.WORD)
            yield Token(markup, Mark(kind, markup))
        start = end


def _text_tokens(text: str) -> Iterator[Token]:
    """An address is markup here, since a renderer makes a link of it only if nothing is escaped."""
    for part in marked(text, _EXTENSIONS):
        pieces = (
            marked(part, VERBATIM) if isinstance(part, str) else [Mark(Kind.OBJECT, part.value)]
        )
        yield from (Token(written([piece]), piece) for piece in pieces)


def _markup(tokens: Any) -> Counter[str]:
    return Counter(t.type for t in tokens if t.type not in ("text", "text_special", "softbreak"))


def _written(
    markup: Counter[str], references: dict, margin: str, in_table: bool, pieces: list[Piece]
) -> str:
    """Emphasis depends on the characters beside it. Where it would be lost, spaces set it apart."""
    for gap in ("", " "):
        text = "".join(_text(piece, gap, in_table) for piece in pieces).strip()
        text = _BLOCK_START.sub(r"\g<0>\\", text)
        if _markup(_parser().parseInline(text, references)[0].children) == markup:
            break
    return text.replace("\n", "\n" + margin)


def _text(piece: Piece, gap: str, in_table: bool) -> str:
    if isinstance(piece, str):
        return _SPECIAL.sub(r"\\\g<0>", piece)
    text = piece.value.replace("|", r"\|") if in_table else piece.value
    gap *= piece.kind is not Kind.BREAK
    return gap * (piece.kind is not Kind.CLOSE) + text + gap * (piece.kind is not Kind.OPEN)
