"""The word-level Transformer. Its plain twin is the host's decoder, built from the same options."""

from argparse import Namespace
from dataclasses import replace

import numpy as np
import pytest
import torch
from onmt.decoders import TransformerDecoder
from onmt.modules import PositionalEncoding
from torch import nn

from onmt_lmm.data.layout import Grid, Packing
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.model.transformer_options import transformer_shape
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.model.backbones.transformer import Transformer
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import select_rows
from tests.unit.test_decoder import gradients
from tests.unit.tiny import HIDDEN, TRANSFORMER, sources

LENGTHS = (9, 4, 4, 1)  # longest first, as a packing has them
OPTIONS = [
    {},
    {"position_encoding": True, "add_qkvbias": True, "add_ffnbias": True, "norm_eps": 0.1},
    {"position_encoding": True, "position_encoding_type": "SinusoidalConcat", "dec_layers": 1},
    {"max_relative_positions": 3, "pos_ffn_activation_fn": "gelu"},
    {"max_relative_positions": 7, "relative_positions_buckets": 4, "num_kv": 1},
    {"max_relative_positions": -1, "rotary_interleave": True, "pos_ffn_activation_fn": "silu"},
    {"max_relative_positions": -1, "rotary_dim": 4, "rotary_theta": 50, "layer_norm": "rms"},
    {"max_relative_positions": -2, "heads": 6, "num_kv": 2, "pos_ffn_activation_fn": "gated-gelu"},
]
each_config = pytest.mark.parametrize("given", OPTIONS, ids=lambda given: " ".join(given))


def options(**given):
    small = {"dec_hid_size": HIDDEN, "heads": 2, "transformer_ff": 20}
    quiet = {"dropout": [0.0], "attention_dropout": [0.0]}
    return Namespace(**{**vars(flags.training_defaults()), **small, **quiet, **given})


def backbone(opt):
    made = Transformer(DecoderShape(9, HIDDEN, HIDDEN, 0.0), transformer_shape(opt))
    for parameter in made.parameters():
        nn.init.normal_(parameter, std=0.4)
    return made


class Vectors(nn.Module):
    """In the place of the host's embeddings, which scale their vectors up."""

    word_padding_idx = 0  # so padding is a vector of zeros

    def __init__(self, opt):
        super().__init__()
        kind = opt.position_encoding_type
        self.positions = PositionalEncoding(HIDDEN, kind) if opt.position_encoding else None

    def forward(self, vectors, step=None):
        return self.positions(vectors / HIDDEN**0.5) if self.positions else vectors


def share(theirs, ours, rows=slice(None)):
    """Makes one of the host's layers use our weights, so that their gradients are ours too."""
    for name, _ in [*theirs.named_parameters()]:
        delattr(theirs, name)
        setattr(theirs, name, getattr(ours, name)[rows])


def twin(ours, opt):
    host = TransformerDecoder.from_opt(opt, Vectors(opt))
    share(host.layer_norm, ours.norm)
    for theirs, own in zip(host.transformer_layers, ours.layers):
        for attention, norm, part in (
            (theirs.self_attn, theirs.layer_norm_1, own.self_attention),
            (theirs.context_attn, theirs.layer_norm_2, own.source_attention),
        ):
            half = part.memory.out_features // 2
            share(norm, part.norm)
            share(attention.linear_query, part.query)
            share(attention.linear_keys, part.memory, slice(half))
            share(attention.linear_values, part.memory, slice(half, None))
            share(attention.final_linear, part.output)
        if table := theirs.self_attn.relative_attention_bias:
            share(table, own.self_attention.distance_bias)
        if table := theirs.self_attn.relative_positions_embeddings:  # It has rows for later words.
            share(table, own.self_attention.relations, [3, 2, 1, 0, 0, 0, 0])
        for name, part in zip(
            ("layer_norm", "w_1", "w_2", "w_3"), ["norm", "inner", "output", "gate"]
        ):
            if layer := getattr(theirs.feed_forward, name):
                share(layer, getattr(own.feed_forward, part))
    return host


@each_config
def test_it_equals_the_hosts_decoder_in_values_and_gradients(given):
    ours, (memory, lengths) = backbone(opt := options(**given)), sources()
    packing = Packing.of([range(n) for n in LENGTHS])
    words = torch.randn(sum(LENGTHS), HIDDEN, requires_grad=True)
    source, host = ours.read(memory.requires_grad_(), lengths), twin(ours, opt)
    host.init_state(memory, None, None)
    expected = host(packing.grid.padded(ours.project(words)), source.values, src_len=lengths)[0]
    found, expected = ours(words, source, packing).vector, packing.grid.items(expected)
    weights, inputs = torch.randn_like(found), [words, memory, *ours.parameters()]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(gradients((x * weights).sum(), inputs) for x in (found, expected)), atol=1e-4, rtol=1e-4
    )


@each_config
def test_steps_with_a_reordered_cache_equal_the_parallel_pass(given):
    """Prefixes split, die and change places, as in a beam."""
    ours, random = backbone(options(**given)), np.random.default_rng(0)
    source = ours.read(*sources())
    state, sentences, prefixes = ours.start(source), np.arange(4), torch.empty(4, 0, HIDDEN)
    for length in range(1, 10):
        parents = random.integers(len(sentences), size=7)
        parents = torch.from_numpy(parents[sentences[parents].argsort()])
        sentences, words = sentences[parents], torch.randn(7, HIDDEN)
        prefixes = torch.cat([prefixes[parents], words[:, None]], 1)
        going, rows = np.unique(sentences, return_inverse=True)
        left = select_rows(source, torch.from_numpy(going))
        state = ours.with_room(select_rows(state, parents), length + length % 3)
        state, found = ours.step(ours.project(words), state, left, Grid.of(rows))
        own, packing = select_rows(source, torch.from_numpy(sentences)), Packing.of(prefixes)
        expected = ours(prefixes.transpose(0, 1).flatten(0, 1), own, packing)
        torch.testing.assert_close(found[:2], tuple(part[-7:] for part in expected[:2]))
        torch.testing.assert_close(found.context, (found.weights[:, None] @ own.values)[:, 0])
        torch.testing.assert_close(found.weights.sum(1), torch.ones(7))
        assert not found.weights[own.padding[:, 0]].any() and (state.lengths == length).all()


@each_config
def test_training_takes_as_many_operators_for_any_number_of_words(given):
    ours, counts = backbone(options(**given)), []
    for lengths in ((3, 2, 2, 1), (30, 20, 2, 1)):
        packing, words = Packing.of([range(n) for n in lengths]), torch.randn(sum(lengths), HIDDEN)
        seen, nodes = set(), [ours(words, ours.read(*sources()), packing).vector.grad_fn]
        while nodes:
            seen.add(node := nodes.pop())
            nodes += [each for each, _ in node.next_functions if each and each not in seen]
        counts.append(len(seen))
    assert counts[0] == counts[1]


@each_config
def test_it_works_under_autocast(given):
    ours, packing = backbone(options(**given)), Packing.of([range(n) for n in LENGTHS])
    words, memory = torch.randn(sum(LENGTHS), HIDDEN), sources()
    expected = ours(words, ours.read(*memory), packing).vector
    with torch.autocast("cpu"):
        found = ours(words, ours.read(*memory), packing).vector
    torch.testing.assert_close(found.float(), expected, atol=0.1, rtol=0)


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize(("dropout", "attention_dropout"), [(0.5, 0), (0, 0.5)])
def test_each_dropout_acts_in_training_alone(layers, dropout, attention_dropout):
    shape = replace(TRANSFORMER, layers=layers, attention_dropout=attention_dropout)
    ours, packing = Transformer(DecoderShape(9, 6, HIDDEN, dropout), shape), Packing.of(["abc"] * 4)
    given = torch.randn(12, 6), ours.read(*sources()), packing
    for training in (True, False):
        ours.train(training)
        assert ours(*given).vector.equal(ours(*given).vector) != training


@pytest.mark.parametrize(
    "given",
    [
        {"dec_layers": 0},
        {"heads": 5},
        {"num_kv": 3},
        {"position_encoding": True, "dec_hid_size": 9, "heads": 3},
        {"max_relative_positions": -3},
        {"relative_positions_buckets": 8},
        {"rotary_dim": 8, "max_relative_positions": -1},
    ],
)
def test_an_impossible_shape_is_refused_by_name(given):
    with pytest.raises(InputError, match=f"needs .*-{next(iter(given))}"):
        transformer_shape(options(**given))
