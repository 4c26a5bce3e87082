"""`onmt_lmm bench`: what it counts and prints, and never how fast anything is."""

import os
import re
import signal
from contextlib import closing

import pytest
import torch

from onmt_lmm import api
from onmt_lmm.bench import worker
from onmt_lmm.bench.operators import OperatorCounts, count_operators
from onmt_lmm.bench.rounds import BenchCase
from onmt_lmm.bench.scaling import lengthened, scaled
from onmt_lmm.bench.timings import Timing, timing_table
from onmt_lmm.cli import main
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.workloads import Task
from onmt_lmm.search.runner import Runner
from tests import toy


def test_operators_waits_and_products_are_counted():
    left, right = torch.ones(2, 3, requires_grad=True), torch.ones(5, 3)
    with count_operators() as counts:
        (left @ right.T).sum().item()
    assert counts == OperatorCounts(launches=2, waits=1, flops=60)
    with count_operators() as counts:
        (left @ right.T).backward(torch.ones(2, 5))
    assert counts.flops == 120


def test_a_ratio_is_taken_within_each_round():
    speeds = {"a": [10, 40, 90], "b": [10, 10, 30]}
    results = [Timing(n, 2, OperatorCounts(8, 2), s, [0.5], 10**6) for n, s in speeds.items()]
    row = [cell.text for cell in timing_table("", results).rows[1]]
    assert row == ["b", "10", "3.00 (1.00 to 4.00)", "1", "50%", "4", "1"]


def test_each_scaled_input_is_larger_in_one_way():
    corpus = Bitext.of(toy.TRAIN)
    plain, more, joined, long = scaled(BenchCase("", None, None, corpus.sample(120)), corpus)
    assert (len(more.text), len(joined.text)) == (1200, 12)
    assert " ".join(joined.text.targets) == " ".join(plain.text.targets)
    assert [len(line.split()[-1]) for line in long.text.targets].count(200) == 2


def test_longer_sentences_are_translated_whole_and_into_as_many_words(trained, monkeypatch):
    """The search's words are counted, since the text of forced words may split in another way."""
    text, model = Bitext.of(toy.DEV), api.load(trained())
    lengths, search = [], Runner.__call__

    def counting(*arguments):
        found = search(*arguments)
        lengths.extend(len(best.words) for best, *_ in found)
        return found

    monkeypatch.setattr(Runner, "__call__", counting)
    for case, words in zip(lengthened(BenchCase("", None, None, text)), (2, 20)):
        lengths.clear()
        model.translate([*case.text.sources], **case.options)
        assert lengths == [words] * (40 // words)


def test_a_stock_model_and_ours_go_through_their_own_loops(bpe, trained, tmp_path, capsys):
    toy.write_corpus(tmp_path)
    toy.train(bpe, tmp_path, train_steps=20)
    models = f"lmm={trained()}", f"stock={tmp_path}/model_step_20.pt"
    flags = "-src_lang src -tgt_lang tgt -pairs 8 -sentences 3 -rounds 2 -beam_size 2 -threads 1"
    main(["bench", "-models", *models, "-data", str(tmp_path), *flags.split()])
    training, translating = capsys.readouterr().out.split("Translation, 3 sentences")
    for part in (training, translating):
        assert re.search(r"^lmm +[\d,]+ +[\d,]+ +\d+% ", part, re.M)
        assert re.search(r"^stock +[\d,]+ +[\d.]+ \([\d.]+ to [\d.]+\) ", part, re.M)
    assert len([*tmp_path.glob("*.pt"), *trained().parent.glob("*.pt")]) == 2


def test_the_stand_in_counts_a_gpus_launches_for_ours_and_a_stock_transformer(
    on_stand_in, bpe, trained, tmp_path, capsys
):
    """The fixture skips this where the stand-in cannot be built."""
    toy.write_corpus(tmp_path)
    stock = "-encoder_type transformer -decoder_type transformer -heads 2 -transformer_ff 16"
    toy.train(bpe, tmp_path, *stock.split(), "-position_encoding")
    models = f"lmm={trained()}", f"stock={tmp_path}/model_step_2.pt"
    flags = f"-data {tmp_path} -src_lang src -tgt_lang tgt -pairs 32 -sentences 2 -beam_size 1"
    main(["bench", "-stand_in", "-models", *models, *flags.split()])
    output = capsys.readouterr().out.replace(",", "")
    rows = re.findall(r"^(lmm|stock) +\d+ +(\d+) .* \d+$", output, re.M)
    assert [name for name, _ in rows] == ["lmm", "stock"] * 2 and "Words/s" not in output
    assert min(int(launches) for _, launches in rows) > 50


def test_the_stand_in_says_that_it_needs_a_compiler(tmp_path, monkeypatch):
    toy.write_corpus(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    flags = f"-stand_in -models a={toy.FORMAT_1} -data {tmp_path} -src_lang src -tgt_lang tgt"
    with pytest.raises(SystemExit, match=r"needs g\+\+"):
        main(["bench", *flags.split()])


def test_ctranslate2_and_int8_translate_as_well_as_the_host(bpe, tmp_path, capsys):
    toy.write_corpus(tmp_path)
    for file in tmp_path.glob("*.tgt"):  # BLEU needs four tokens.
        toy.write_lines(file, [f"evde {line}" for line in toy.lines_of(file)])
    sizes = "-layers 1 -heads 2 -transformer_ff 64 -position_encoding -self_attn_type scaled-dot"
    types = "-encoder_type transformer -decoder_type transformer -param_init 0 -param_init_glorot"
    arguments = f"{types} {sizes} -tgt_units token".split()
    toy.train(bpe, tmp_path, *arguments, data=toy.data(tmp_path), train_steps=100)
    flags = "-src_lang src -tgt_lang tgt -sentences 9 -rounds 1 -threads 1 -parts translation"
    flags += f" -models a={tmp_path}/model_step_100.pt -data {tmp_path} -cpu_time -ctranslate2"
    with pytest.raises(SystemExit, match="b is none of the systems"):
        main(["bench", *flags.split(), "b"])
    main(["bench", *flags.split(), "a", "-int8"])
    rows = re.findall(
        r"^((?:a|ctranslate2)(?: int8)?)  .* ([\d.]+)$", capsys.readouterr().out, re.M
    )
    bleu = {name: float(score) for name, score in rows}
    assert [*bleu] == ["a", "ctranslate2", "a int8", "ctranslate2 int8"]
    assert bleu["ctranslate2"] == pytest.approx(bleu["a"], rel=0.25) and min(bleu.values()) > 10


def tell_device(task, repeat):
    os.kill(os.getpid(), signal.SIGINT)  # A terminal sends Ctrl-C to the workers too.
    raise InputError(f"device {task.gpu} of {os.environ['CUDA_VISIBLE_DEVICES']}")


def test_a_worker_calls_its_gpu_device_0_and_leaves_ctrl_c_to_its_parent(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "visible_gpus", lambda: ["4", "7"])
    task = Task("model", "source", "target", gpu=1, fp16=False, options={})
    second = worker.Worker("a", tell_device, task, tmp_path, threads=1)
    with closing(second), pytest.raises(InputError, match="a: device 0 of 7"):
        second.receive()


def test_a_missing_model_is_named(tmp_path):
    toy.write_corpus(tmp_path)
    with pytest.raises(SystemExit, match=r"a: .*nowhere\.pt: no such file"):
        main(f"bench -models a=nowhere.pt -data {tmp_path} -src_lang src -tgt_lang tgt".split())


@pytest.mark.parametrize("command", ["bench", "compare -out {}/out -gpus 0"])
def test_standard_output_is_not_appended_to_the_corpus(tmp_path, command):
    toy.write_corpus(tmp_path)
    for side in ("src", "tgt"):
        (tmp_path / f"test.{side}").touch()
    flags = f"{command.format(tmp_path)} -data {tmp_path} -src_lang src -tgt_lang tgt"
    before = os.dup(1)
    try:
        with open(tmp_path / "train.src", "a") as corpus:
            os.dup2(corpus.fileno(), 1)
        with pytest.raises(SystemExit, match="also an input"):
            main(flags.split())
    finally:
        os.dup2(before, 1)
        os.close(before)
