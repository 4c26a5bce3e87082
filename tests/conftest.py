import os
import signal

import pytest
import torch
from hypothesis import settings

from tests import toy

os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
# A shell starts a background job with SIGINT ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def bpe(tmp_path_factory):
    """An ordinary BPE config for the toy corpus, with its vocabularies built."""
    folder = tmp_path_factory.mktemp("bpe")
    config = toy.bpe_config(folder)
    path = toy.write_config(folder / "bpe.yaml", config)
    toy.call("build_vocab", "-config", path, "-n_sample", -1)
    return config


@pytest.fixture(scope="session")
def trained(bpe, tmp_path_factory):
    """Gives a checkpoint that has learnt the toy language, for some `onmt_train` arguments."""
    made = {}

    def checkpoint(arguments="-decoder_type lmm"):
        if arguments not in made:
            folder = tmp_path_factory.mktemp("trained")
            toy.train(bpe, folder, *arguments.split(), train_steps=300, linear_decay=0.3)
            made[arguments] = folder / "model_step_300.pt"
        return made[arguments]

    return checkpoint


@pytest.fixture
def targets_seen(monkeypatch):
    """The target of each pair that a training in this process takes a step on, as ids."""
    from onmt.trainer import Trainer

    seen, step = [], Trainer._gradient_accumulation

    def noting(self, batches, *rest):
        seen.extend(tuple(row[row != 1].flatten().tolist()) for b in batches for row in b["tgt"])
        return step(self, batches, *rest)

    monkeypatch.setattr(Trainer, "_gradient_accumulation", noting)
    return seen
