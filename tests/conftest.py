import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch
from hypothesis import settings

from onmt_lmm.bench import stand_in
from onmt_lmm.errors import InputError
from tests import toy

os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
torch.backends.cudnn.allow_tf32 = False  # so that a GPU's results can be held to the CPU's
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
            # Every form of the toy language is a hint. With no classes to choose among those,
            # a decoder would need more steps than these.
            own = {"lmm_hint_dropout": 0.5} if arguments == "-decoder_type hierarchical" else {}
            toy.train(bpe, folder, *arguments.split(), train_steps=300, linear_decay=0.3, **own)
            made[arguments] = folder / "model_step_300.pt"
        return made[arguments]

    return checkpoint


@pytest.fixture(scope="session")
def on_stand_in(request, tmp_path_factory):
    """Calls a function in a process that has the stand-in device."""
    if torch.cuda.is_available():
        pytest.skip("the stand-in cannot run beside a real GPU")
    cache = getattr(request.config, "cache", None)
    try:
        library = stand_in.build(cache.mkdir("stand-in") if cache else tmp_path_factory.mktemp("g"))
    except InputError as error:
        pytest.skip(f"there is no GPU, and {error}")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, stand_in.start, (library,)) as process:
        yield lambda *call: process.submit(*call).result()


@pytest.fixture
def on_cuda(request):
    """Calls a function where there is a CUDA device: a real one, or else the stand-in."""
    if torch.cuda.is_available():
        return lambda run, *given: run(*given)
    return request.getfixturevalue("on_stand_in")


@pytest.fixture
def targets_seen(monkeypatch):
    """The target of each pair that a training in this process takes a step on, as ids."""
    from onmt_lmm.hosts.opennmt.train.trainer import Trainer

    seen, step = [], Trainer._gradient_accumulation

    def noting(self, batches, *rest):
        seen.extend(tuple(row[row != 1].flatten().tolist()) for b in batches for row in b["tgt"])
        return step(self, batches, *rest)

    monkeypatch.setattr(Trainer, "_gradient_accumulation", noting)
    return seen
