"""HTML in which text is always escaped, because only `tag` makes markup."""

from __future__ import annotations

from html import escape


class Html(str):
    """Markup, as opposed to text."""


def tag(name: str, /, *children: str, **attributes: object) -> Html:
    """An element. `class_` gives `class`, `stroke_width` `stroke-width`, and None nothing."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(_value(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    inner = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    return Html(f"<{name}{pairs}>{inner}</{name}>")


def _value(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)
