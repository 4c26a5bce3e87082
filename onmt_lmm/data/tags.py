"""Language tags: what a corpus puts before and after each of its sentences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from onmt_lmm.errors import InputError


class Tags(NamedTuple):
    src_prefix: str = ""
    tgt_prefix: str = ""
    src_suffix: str = ""
    tgt_suffix: str = ""


class TaggedLine(NamedTuple):
    """A cleaned sentence or pair, and the tags that the transforms are to add to it."""

    source: str
    target: str | None = None
    tags: Tags = Tags()


def without_tag(text: str, name: str, tag: str) -> str:
    """The text less the tag, if that stands as whole words at the end that `name` says."""
    if name.endswith("prefix"):
        return f"{text} ".removeprefix(f"{tag} ").strip()
    return f" {text}".removesuffix(f" {tag}").strip()


class Tagger(NamedTuple):
    """Chooses the tags of each line that is translated or scored."""

    trained: Sequence[Tags]  # those of the training corpora
    given: Mapping[str, str]  # by the user; an empty one asks for no tag

    def known(self, name: str) -> list[str]:
        """The values of one tag in training, longest first."""
        return sorted({getattr(tags, name) for tags in self.trained}, key=lambda t: (-len(t), t))

    def __call__(self, source: str, target: str | None) -> TaggedLine:
        """A tag that is already on the line is taken off and used, so it is never doubled."""
        if not (self.given or any(map(any, self.trained))):
            return TaggedLine(source, target)
        chosen, texts = dict(self.given), {"src": source, "tgt": target or ""}
        for name in Tags._fields:
            side = name[:3]
            for tag in filter(None, [chosen[name]] if chosen.get(name) else self.known(name)):
                if (rest := without_tag(texts[side], name, tag)) != texts[side]:
                    chosen[name], texts[side] = tag, rest
                    break
        tags = self._replace(given=chosen).complete() if texts["src"] else Tags(**chosen)
        return TaggedLine(texts["src"], target and texts["tgt"], tags)

    def complete(self) -> Tags:
        """The given tags, and those that follow from them."""
        chosen = dict(self.given)
        for name in Tags._fields:
            if name not in chosen:
                chosen[name] = self._implied(name, chosen)
        return Tags(**chosen)

    def _implied(self, name: str, chosen: Mapping[str, str]) -> str:
        """The one value that training had beside the chosen tags, or none if it had that too."""
        fitting = [t for t in self.trained if chosen.items() <= t._asdict().items()]
        values = sorted({getattr(tags, name) for tags in fitting or self.trained} or {""})
        if values[0] and values[1:]:
            raise InputError(
                f"the model was trained with several tags, so name one with -{name}: "
                f"{', '.join(map(repr, values))}."
            )
        return values[0]
