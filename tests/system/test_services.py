"""Two ranks and the server, on this machine's loopback."""

import json
import re
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch

from tests import toy

# One machine's `onmt_train`. A spawned rank imports this file, and so records each of its steps.
RECORDING = """
import sys, torch
from onmt.bin.train import main
from onmt_lmm.model.hard_kuma import HardKuma
from onmt_lmm.training import ranks
from onmt_lmm.hosts.opennmt.train.trainer import Trainer

def recorded(self, batches, *rest, step=Trainer._gradient_accumulation, steps=[]):
    before = {name: weight.clone() for name, weight in self.model.state_dict().items()}
    step(self, batches, *rest)
    gradients = {name: weight.grad for name, weight in self.model.named_parameters()}
    lines = [tuple(row[row != 1].tolist()) for row in batches[0]["tgt"]]
    steps.append({"before": before, "gradients": gradients, "lines": lines})
    torch.save(steps, f"rank-{ranks.own()}-of-{ranks.count()}.pt")

Trainer._gradient_accumulation = recorded
torch.randn_like = torch.ones_like  # fixed noise
HardKuma.rsample = lambda self: self.icdf(torch.full_like(self.a, 0.6))
if __name__ == "__main__":
    main()
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_two_machines_train_as_one_would(bpe, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    (tmp_path / "train.py").write_text(RECORDING)
    options = {"decoder_type": "lmm", "lmm_swap": 0, "lmm_stems": 0, "lmm_drills": 0}
    options |= {"lmm_hint_dropout": 0, "max_grad_norm": 0}
    options |= {"valid_steps": 1, "plateau_decay": 0.5, "report_every": 1, "train_steps": 3}
    toy.write_config(tmp_path / "c.yaml", {**bpe, **options})

    def train(arguments):
        command = [sys.executable, "train.py", "-config", "c.yaml", *arguments.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stderr

    both = f"-world_size 2 -gpu_backend gloo -master_ip 127.0.0.1 -master_port {free_port()}"
    both += " -timeout 300 -batch_size 16 -bucket_size 16"
    ranks = [f"{both} -gpu_ranks {n} -seed {n + 1} -save_model m{n}" for n in (0, 1)]
    with ThreadPoolExecutor() as pool:
        log, _, _ = pool.map(train, [*ranks, "-batch_size 32 -bucket_size 32 -save_model alone"])

    first, second, alone = (
        toy.stored(tmp_path / f"rank-{r}.pt") for r in ("0-of-2", "1-of-2", "0-of-1")
    )
    assert len(first) == len(second) == 3
    for ours, theirs, whole in zip(first, second, alone):
        assert sorted(ours["lines"] + theirs["lines"]) == sorted(set(whole["lines"]))
        torch.testing.assert_close(ours["before"], theirs["before"], atol=0, rtol=0)
    torch.testing.assert_close(first[0]["gradients"], alone[0]["gradients"], atol=1e-4, rtol=1e-4)
    assert re.findall(r"sents: +(\d+)", log) == ["32"] * 3
    assert [path.name for path in tmp_path.glob("m?_*")] == ["m0_step_3.pt"]


@pytest.fixture
def server(tmp_path):
    model = {"id": 7, "model": str(toy.FORMAT_1), "load": True, "opt": {"beam_size": 2}}
    (tmp_path / "conf.json").write_text(json.dumps({"models": [model]}))
    port, opener = free_port(), urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(*sentences, body=None, path="translate"):
        body = [{"id": 7, "src": sentence} for sentence in sentences] if body is None else body
        data = json.dumps(body).encode() if path == "translate" else None
        with opener.open(f"http://127.0.0.1:{port}/translator/{path}", data, 120) as reply:
            return json.load(reply)

    arguments = f"-m onmt.bin.server --ip 127.0.0.1 --port {port} --model_config conf.json"
    with subprocess.Popen([sys.executable, *arguments.split()], cwd=tmp_path) as process:
        try:
            while process.poll() is None:
                try:
                    post("ready?")
                    break
                except urllib.error.URLError as error:
                    assert isinstance(error.reason, ConnectionRefusedError)
                    time.sleep(0.2)
            yield post
        finally:
            process.kill()


def test_the_server_takes_raw_text_from_many_at_once(server, tmp_path):
    sources = [source for source, _ in toy.DEV]
    expected = toy.translate(toy.FORMAT_1, tmp_path, sources, "-beam_size", 2)
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda source: server(source, "", "a￨b"), sources)
        assert [[each["tgt"] for each in best[:2]] for (best,) in replies] == [
            [e, ""] for e in expected
        ]
    for body, cause in (
        ([{"id": 7, "src": "a" * 3000}], "sentence 1 has a word of more than"),
        ([{"id": 7, "src": "a"}, {"id": 7, "src": 5}], "sentence 2 needs Unicode text"),
        ([{"id": 7, "src": "\ud800"}], "sentence 1 needs Unicode text"),
        ([{"id": 8, "src": "a"}], "no model with the id 8"),
        ({"src": "a"}, "a request is a list"),
        ([], "a request is a list"),
    ):
        with pytest.raises(urllib.error.HTTPError) as refused:
            server(body=body)
        assert refused.value.code == 400 and cause in json.load(refused.value)["error"]
        assert server(path="models")[0]["loaded"]
    assert server(sources[0])[0][0]["tgt"] == expected[0]


@pytest.mark.parametrize(
    ("ours", "arguments", "address"),
    [(True, [], "127.0.0.1"), (True, ["--ip", "::1"], "::1"), (False, [], "0.0.0.0")],
)
def test_the_server_is_private_unless_told_otherwise(bpe, tmp_path, ours, arguments, address):
    if not ours:
        toy.train(bpe, tmp_path)
    model = {"model": str(toy.FORMAT_1 if ours else tmp_path / "model_step_2.pt"), "opt": {}}
    (tmp_path / "conf.json").write_text(json.dumps({"models": [model]}))
    with mock.patch("onmt.bin.server.serve") as serve:
        toy.call("server", "--model_config", tmp_path / "conf.json", *arguments)
    assert serve.call_args.kwargs["host"] == address


def test_ranks_save_on_a_signal_and_go_on_as_if_they_had_not_stopped(bpe, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    options = {"decoder_type": "lmm", "dropout": [0.1], "world_size": 2, "gpu_ranks": [0, 1]}
    options |= {"gpu_backend": "gloo", "master_ip": "127.0.0.1", "timeout": 300}
    options |= {"save_checkpoint_steps": 1, "train_steps": 10_000, "report_every": 1}
    toy.write_config(tmp_path / "c.yaml", {**bpe, **options})

    def start(*arguments):
        command = f"-m onmt.bin.train -config c.yaml -master_port {free_port()}".split()
        return subprocess.Popen(
            [sys.executable, *command, *arguments], cwd=tmp_path, stderr=subprocess.PIPE, text=True
        )

    with start("-save_model", "a") as process:
        next(line for line in process.stderr if "Step  3/" in line)
        process.terminate()
        log = process.stderr.read()
    assert process.returncode == 143 and "Traceback" not in log, log
    last = max(int(path.stem.split("_")[-1]) for path in tmp_path.glob("a_step_*"))
    with start(
        "-save_model", "b", "-train_from", "a_step_1.pt", "-train_steps", str(last)
    ) as process:
        assert "Traceback" not in process.stderr.read()
    whole, resumed = (toy.stored(tmp_path / f"{name}_step_{last}.pt")["model"] for name in "ab")
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)
