"""What a checkpoint carries of a run's transforms, as plain data, and the options it gives back."""

from __future__ import annotations

import ast
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onmt.constants import CorpusName

from onmt_lmm.data.tags import Tags
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import clean, is_stream, read_bytes, unpacked

TOKENISERS = ("onmt_tokenize", "bpe", "sentencepiece", "lmvr")
TAGGERS = ("prefix", "suffix")
# The transforms that translation repeats. The others are filters and noise, for training alone.
CARRIED = (*TOKENISERS, *TAGGERS, "normalize", "inferfeats")
SIDED = ("subword_model", "subword_vocab", "subword_type", "onmttok_kwargs", "vocab_threshold")
FILES = tuple(f"{side}_{name}" for side in ("src", "tgt") for name in SIDED[:2])
CORPUS_OPTIONS = (
    *("src_lang", "tgt_lang", "penn", "norm_quote_commas", "norm_numbers"),
    *("pre_replace_unicode_punct", "post_remove_control_chars"),
)
_ARGUMENTS = ("src_onmttok_kwargs", "tgt_onmttok_kwargs")
_GLOBAL_OPTIONS = (
    *(f"{side}_{name}" for side in ("src", "tgt") for name in SIDED[2:]),
    *("share_vocab", "gpt2_pretok", "reversible_tokenization", "n_src_feats", "src_feats_defaults"),
)


def tags_of(corpus: Mapping[str, Any]) -> Tags:
    """Those that its transforms add to a corpus of `-data`."""
    tags = {name: corpus.get(name, "") for name in Tags._fields if name[4:] in corpus["transforms"]}
    for name, tag in tags.items():
        if not isinstance(tag, str):
            raise InputError(f"YAML reads a corpus's {name} as {tag}. Put it in quotes.")
    return Tags(**{name: clean(tag) for name, tag in tags.items()})


def training_tags(opt: Namespace) -> list[Tags]:
    corpora = (each for name, each in opt.data.items() if name != CorpusName.VALID)
    return [*dict.fromkeys(tags_of(each) for each in corpora if each.get("weight", 1))]


def capture(opt: Namespace, corpus: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What translation needs of a training run's transforms, with their files.

    It follows the first corpus that has a tokeniser and tags, trying the validation corpus first.
    """

    def merit(each: Mapping[str, Any]) -> list[bool]:
        return [any(name in each["transforms"] for name in kind) for kind in (TOKENISERS, TAGGERS)]

    if corpus is None:
        order = sorted(opt.data, key=lambda name: name != CorpusName.VALID)
        corpus = max((opt.data[name] for name in order), key=merit)
    options = {name: getattr(opt, name) for name in _GLOBAL_OPTIONS if name in opt}
    options.update({name: corpus[name] for name in CORPUS_OPTIONS if name in corpus})
    files = {}
    for name in FILES:
        if merit(corpus)[0] and (path := getattr(opt, name)):
            try:
                files[name] = read_bytes(path)
            except InputError as error:
                raise InputError(f"-{name} {error}") from error
    names = [name for name in corpus["transforms"] if name in CARRIED]
    return {"transforms": names, "options": options, "files": files}


def known_parts(captured: Mapping[str, Any]) -> dict[str, Any]:
    """Of what a checkpoint gives as captured, only that which `capture` takes."""
    options, files = captured["options"], captured["files"]
    known = {*_GLOBAL_OPTIONS, *CORPUS_OPTIONS}
    return {
        "transforms": [name for name in captured["transforms"] if name in CARRIED],
        "options": {name: value for name, value in options.items() if name in known},
        "files": {name: content for name, content in files.items() if name in FILES},
    }


def refuse_streams(options: Mapping[str, Any]) -> None:
    """A checkpoint may name a subword model, but not standard input, a pipe or a device."""
    paths = [options.get(name) for name in FILES]
    for arguments in (_parsed(options[name]) for name in _ARGUMENTS if name in options):
        paths += [value for name, value in arguments.items() if name.endswith("_path")]
    if path := next(filter(is_stream, filter(None, paths)), None):
        raise InputError(f"the checkpoint names {path} as a subword model, which is no file.")


def options_of(captured: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The host's options for what was captured. Its files are written into the folder."""
    options = {**dict.fromkeys(FILES, ""), **captured["options"]}
    refuse_streams(options)
    for name, content in captured["files"].items():
        options[name] = str(folder / name)
        (folder / name).write_bytes(content)
    return options


def unparse_arguments(opt: Namespace) -> None:
    """Turns the tokenisers' arguments into text for the host to `eval`, with no code in it."""
    for name in _ARGUMENTS:
        setattr(opt, name, repr(_parsed(getattr(opt, name))))


def _parsed(arguments: object) -> dict[str, Any]:
    try:
        return {str(name): value for name, value in ast.literal_eval(str(arguments)).items()}
    except (AttributeError, SyntaxError, ValueError) as error:
        raise InputError(f"the tokeniser's arguments are no plain values: {arguments}") from error


def unpack_files(opt: Namespace, *names: str) -> None:
    """Points the options at plain copies of the files that the host's libraries could not read."""
    for name in names:
        if (path := getattr(opt, name, None)) and (is_stream(path) or Path(path).is_file()):
            setattr(opt, name, unpacked(path))
