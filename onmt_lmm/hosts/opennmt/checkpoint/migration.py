"""From the record of an earlier format to today's."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from typing import Any

from onmt_lmm.data.tags import Tags
from onmt_lmm.hosts.opennmt.data.tokenisation import tags_of, training_tags
from onmt_lmm.text.rare import digest


def migrated(record: dict[str, Any], opt: Namespace) -> dict[str, Any]:
    return _from_format_1(record, opt) if record["format"] == 1 else record


def _from_format_1(record: dict[str, Any], opt: Namespace) -> dict[str, Any]:
    """It had our flags among the host's options, and one corpus's tags among the tokeniser's."""
    own = opt.decoder_type in ("lmm", "hierarchical", "stacked_gru")
    tokenisation = record["tokenisation"]
    last = tags_of({"transforms": tokenisation["transforms"], **tokenisation["options"]})
    tags = dict.fromkeys([*training_tags(opt), *[last] * any(last)])
    options = {k: v for k, v in tokenisation["options"].items() if k not in Tags._fields}
    return {
        "format": 1,
        "model": {**vars(opt), "family": opt.decoder_type if own else ""},
        "training": vars(opt),
        "tokenisation": {**tokenisation, "options": options},
        "paradigms": record.get("paradigms") and _hidden(**record["paradigms"]),
        "lengths": {},
        "tags": [each._asdict() for each in tags],
        "progress": record["progress"],
    }


def _hidden(stems: dict[str, list[str]], endings: dict[str, str]) -> dict[str, Any]:
    """It listed every word, with no count to tell the rare ones by. So every stem is hidden."""
    return {
        "stems": {digest(stem): listed for stem, listed in stems.items()},
        "endings": endings,
        "stem_types": {digest(stem): len(listed) for stem, listed in stems.items()},
        "ending_types": dict(Counter(ending for listed in stems.values() for ending in listed)),
    }
