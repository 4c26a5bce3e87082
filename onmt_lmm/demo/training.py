"""The demo's comparison: BPE and the LMM, on the synthetic corpus."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from onmt_lmm.compare.comparison import compare
from onmt_lmm.compare.jobs import Machine
from onmt_lmm.compare.settings import Data, Decoding, Settings, System, Training
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.report.results import Results

MODEL, CONFIG = "runs/lmm/seed1/model_best.pt", "runs/lmm/seed1/train.yaml"
_LANGUAGES = ("synthetic-en", "synthetic-tr")  # the report's title shows them
_SIZES = {"width": 96, "batch_size": 32, "merges": 400, "dropout": 0.1, "learning_rate": 0.003}


def train(corpus: Mapping[str, Bitext], out: Path, steps: int, overwrite: bool) -> Results:
    with TemporaryDirectory() as folder:
        prefixes = {split: Path(folder, split) for split in corpus}
        for split, text in corpus.items():
            text.write(prefixes[split], _LANGUAGES)
        tests = {"synthetic": prefixes["test"]}
        settings = Settings(
            out=out,
            data=Data(prefixes["train"], prefixes["dev"], tests, _LANGUAGES, max_words=100),
            systems=[System(kind, kind, {}) for kind in ("bpe", "lmm")],
            seeds=1,
            training=Training(
                {**_SIZES, "steps": steps}, True, False, "default", "linear", "ppl", {}
            ),
            decoding=Decoding(beam_size=5, length_penalties=["avg"]),
            analyser=None,
            overwrite=overwrite,
        )
        return compare(settings, Machine.find(gpus=0, jobs=None))
