"""`patches/` apply to the installed OpenNMT-py, and do what they say."""

import shutil
import subprocess
from pathlib import Path

import onmt
import pytest

from tests import toy

PATCHES = sorted(Path(__file__).parents[2].glob("patches/*.patch"))

# It runs beside the patched copy, with our start-up hook taken out.
SCRIPT = """
import os, sys
from unittest import mock
sys.meta_path[:] = [f for f in sys.meta_path if type(f).__module__ != "onmt_lmm._hook"]
import onmt, torch
from onmt.bin import train, translate
from onmt.decoders import InputFeedRNNDecoder, register_decoder
from onmt.translate import Translator
from onmt.utils.loss import LossCompute
assert onmt.__file__.startswith(os.getcwd())

def run(command, line):
    sys.argv = ["command", *line.split()]
    command.main()

class Loss(LossCompute):
    def forward(self, *args, **kwargs):
        print("own loss")
        return super().forward(*args, **kwargs)

class Search(Translator):
    def translate_batch(self, *args):
        print("own search")
        return super().translate_batch(*args)

@register_decoder("own")
class Own(InputFeedRNNDecoder):
    loss_cls, translator_cls = Loss, Search

    def build_generator(self, opt, vocabs):
        return torch.nn.Linear(opt.dec_hid_size, len(vocabs["tgt"]), bias=False)

for name in ("lmm", "own"):
    run(train, f"-config c.yaml -decoder_type {name} -save_model {name}")
    run(translate, f"-model {name}_step_2.pt -src in -output {name}.txt -with_score -max_length 3")

def half(content, file):
    (file if hasattr(file, "write") else open(file, "wb")).write(b"half")
    raise OSError("the disk is full")

for config, fault in (("c", mock.patch("torch.save", half)), ("unequal", mock.MagicMock())):
    try:
        with fault:
            run(train, f"-config {config}.yaml -save_model failed")
    except Exception as error:
        print(error.__context__ if isinstance(error, UnboundLocalError) else error)
"""


@pytest.fixture(scope="module")
def folder(bpe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("patched").resolve()
    shutil.copytree(Path(onmt.__file__).parent, folder / "onmt")
    for patch in PATCHES:
        subprocess.run(["patch", "-p1", "--fuzz=0", "-i", patch], cwd=folder, check=True)
    toy.write_lines(folder / "in", ["I come.", "", "we wait."])
    toy.write_config(folder / "c.yaml", bpe)
    unequal = {"corpus_1": {**bpe["data"]["corpus_1"], "path_tgt": "in"}}
    toy.write_config(folder / "unequal.yaml", {**bpe, "data": unequal})
    (folder / "printed").write_text(toy.python(SCRIPT, cwd=folder))
    return folder


def test_the_plugin_is_found_with_no_start_up_hook(folder):
    assert toy.stored(folder / "lmm_step_2.pt")["opt"].onmt_lmm["format"] == 3
    assert len(toy.lines_of(folder / "lmm.txt")) == 3


def test_a_decoder_brings_its_generator_loss_and_search(folder):
    assert [*toy.stored(folder / "own_step_2.pt")["generator"]] == ["weight"]
    assert {"own loss", "own search"} <= {*toy.lines_of(folder / "printed")}


def test_every_line_has_its_translation_and_its_score(folder):
    scores = [float(line.split("\t")[1]) for line in toy.lines_of(folder / "own.txt")]
    assert len(scores) == 3 and max(scores) < 0


def test_a_failed_save_leaves_no_checkpoint_and_unequal_files_are_refused(folder):
    *_, full, unequal = (folder / "printed").read_text().splitlines()
    assert full == "the disk is full" and not (folder / "failed_step_2.pt").exists()
    assert unequal.endswith("differ in their number of lines.")
