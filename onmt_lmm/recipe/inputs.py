"""Reading all that a run is given, and holding it to what the run began with."""

from __future__ import annotations

import hashlib
import logging
import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from onmt_lmm.api import Model, load
from onmt_lmm.compare.folder import Folder
from onmt_lmm.compare.inputs import is_data_folder
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint import storage
from onmt_lmm.recipe.request import Request
from onmt_lmm.recipe.texts import Corpus, Splits, joined, read_monolingual
from onmt_lmm.text.files import read_bytes, unpacked

log = logging.getLogger(__name__)

# Makes a data folder of corpora, and returns the splits that it drew, which they did not name.
Prepare = Callable[[Sequence[Path], Path], Collection[str]]

_OLD_PER_NEW = 3  # pairs of -mix in a batch
_MOST_OLD_PER_NEW, _ENOUGH_OLD = 50, 20_000  # More would be read and never trained on.


@dataclass(frozen=True)
class Inputs:
    new: Splits
    old: Splits | None  # of -mix
    mono: Sequence[str]
    base: Model | None

    @property
    def corpora(self) -> dict[str, Corpus]:
        corpora = {"train": Corpus(self.new.train)}
        if self.old:
            size = max(_ENOUGH_OLD, _MOST_OLD_PER_NEW * len(self.new.train))
            corpora["mix"] = Corpus(self.old.train.sample(size), _OLD_PER_NEW)
        return corpora

    @property
    def dev(self) -> Bitext:
        """Both domains count alike in choosing the best weights."""
        own = self.new.dev
        return joined([own, self.old.dev.sample(len(own))]) if self.old else own

    @property
    def tests(self) -> dict[str, Bitext]:
        return {"test": self.new.test, **({"mix-test": self.old.test} if self.old else {})}


def read_inputs(request: Request, folder: Folder, prepare: Prepare, device: str) -> Inputs:
    def read(paths: Sequence[Path], name: str) -> Splits:
        if len(paths) == 1 and is_data_folder(paths[0], request.languages):
            return Splits.read(paths[0], request.languages)
        shutil.rmtree(made := folder / f"prepared/{name}", ignore_errors=True)
        drawn = prepare(paths, made)
        return Splits.read(made, request.languages).with_enough_held_out(drawn)

    base = _load_base(request.base, request.languages, device) if request.base else None
    new, old = read(request.data, "data"), read(request.mix, "mix") if request.mix else None
    held_out = [text for each in (new, old) if each for text in (each.dev, each.test)]
    mono = read_monolingual(request.mono, held_out) if request.mono else []
    return Inputs(new.without_leaks(held_out), old and old.without_leaks(held_out), mono, base)


def _load_base(path: Path, languages: tuple[str, str], device: str) -> Model:
    if path.is_file() and not storage.is_ours(unpacked(path)):
        raise InputError(
            f"{path} is a stock checkpoint, which does not carry its subword models. Fine-tune it "
            "with onmt_train -train_from and its own config."
        )
    model = load(path, device)
    known = [f"{src}-{tgt}" for src, tgt in model.info.languages if src and tgt]
    if known and languages not in model.info.languages:
        log.warning(f"{path} was trained for {', '.join(known)}, and not {'-'.join(languages)}")
    return model


def refuse_changes(request: Request, inputs: Inputs, folder: Folder, has_begun: bool) -> None:
    """Records the inputs of a new run, and raises if those of a later call are others."""
    now = {
        "-src_lang or -tgt_lang": "-".join(request.languages),
        "-data": inputs.new.digest,
        "-mix": inputs.old and inputs.old.digest,
        "-mono": Bitext(inputs.mono, ()).digest,
        "-from": request.base and hashlib.sha256(read_bytes(request.base)).hexdigest(),
    }
    if not has_begun:
        folder.write("inputs.json", now)
    before = folder.read("inputs.json", dict) or {}
    if flag := next((flag for flag in now if now[flag] != before.get(flag)), None):
        raise InputError(
            f"the run in {folder.root} began with another {flag}. Give the same again, or give "
            "-out a new folder. With -from, a new run starts from this one's model."
        )
