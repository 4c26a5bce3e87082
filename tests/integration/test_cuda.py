import copy

import pytest
import torch

from onmt_lmm import api
from tests import toy
from tests.unit.tiny import TEXTS, VARIANTS, Tiny, sources

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.mark.parametrize("variant", VARIANTS)
def test_loss_and_gradients_equal_the_cpus(variant):
    model, (memory, lengths) = Tiny(variant), sources()
    on_gpu = copy.deepcopy(model).cuda()
    losses = model.loss(memory, lengths, TEXTS), on_gpu.loss(memory.cuda(), lengths.cuda(), TEXTS)
    found = []
    for each, loss in zip((model, on_gpu), losses):
        loss.total.backward()
        found.append([loss.total.cpu(), *(p.grad.cpu() for p in each.parameters())])
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
@pytest.mark.parametrize(
    "system",
    [
        "lmm",
        "hierarchical -src_units trigram -src_compose word",
        "stacked_gru",
        "stacked_gru -tgt_units char",
    ],
)
def test_training_and_translation(bpe, tmp_path, system, dtype):
    arguments = f"-decoder_type {system} -gpu_ranks 0 -model_dtype {dtype} -best_checkpoint chrf"
    toy.train(bpe, tmp_path, *arguments.split(), train_steps=400, linear_decay=0.3)
    given, expected = zip(*toy.DEV)
    for where in ("-gpu 0", "-gpu 0 -precision fp16", "-gpu -1"):
        output = toy.translate(tmp_path / "model_best.pt", tmp_path, given, *where.split())
        assert sum(map(str.__eq__, output, expected)) >= 17


def test_search_equals_the_cpus(trained):
    given = [source for source, _ in toy.DEV]
    assert api.load(trained(), "cuda").translate(given) == api.load(trained()).translate(given)
