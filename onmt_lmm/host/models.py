"""Our decoders in the forms that OpenNMT-py builds, trains and saves."""

from __future__ import annotations

import warnings
from argparse import Namespace
from typing import Any, Callable

import torch
from onmt import model_builder
from onmt.decoders.decoder import DecoderBase
from onmt.models.model import NMTModel
from torch import Tensor, nn

from onmt_lmm.data.layout import Packing, Targets
from onmt_lmm.host.composition import compose_source, embedded
from onmt_lmm.host.settings import Kind, decoder_shape
from onmt_lmm.model.attention import Source
from onmt_lmm.model.latents import LatentOptions
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.shortcut import LexicalShortcut
from onmt_lmm.model.stacked_gru import StackedGRU
from onmt_lmm.model.word_decoder import Decoded, Encoded, WordDecoder


class _Adapter(DecoderBase):
    """The host's names live here, and our parameters under `network`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__(attentional=True)
        self.network = network
        self.state: dict[str, Tensor] = {}

    def add_shortcut(self, encoder: nn.Module, shortcut: LexicalShortcut) -> None:
        """The host's decoders are not shown the source, so it works as the encoder returns.

        Its parameters are the decoder's, and the encoder's stay those of a stock model.
        """
        self.shortcut = shortcut
        encoder.register_forward_hook(self._after_encoder)

    def _after_encoder(self, encoder: nn.Module, given: tuple, found: tuple) -> tuple:
        return (self.shortcut(found[0], embedded(encoder, given[0])), *found[1:])

    def update_dropout(self, dropout: float, attention_dropout: float | None = None) -> None:
        for module in self.modules():
            if isinstance(module, nn.Dropout):
                module.p = dropout


class WordNMTModel(NMTModel):
    """An encoder and a `WordDecoder`.

    The trainer shows a batch's word layout to the loss and not to the model. So `forward` only
    encodes, and the loss goes on with `teacher_force`.
    """

    def forward(self, src: Tensor, tgt: Tensor | None, src_len: Tensor, **_: Any) -> tuple:
        memory, _, lengths = self.encoder(src, src_len)
        return Encoded(memory, lengths), {}

    def teacher_force(
        self, encoded: Encoded, targets: Targets, features: Tensor | None = None
    ) -> Decoded:
        """The latents are sampled in training, and deterministic otherwise."""
        options = LatentOptions(self.training, features)
        return self.decoder.network.teacher_force(self.generator, encoded, targets, options)


class StackedGRUDecoder(_Adapter):
    """`StackedGRU` under the host's own loss and beam search."""

    def __init__(self, shape: DecoderShape, embeddings: nn.Module) -> None:
        super().__init__(StackedGRU(shape))
        self.embeddings = embeddings
        self._source: Source | None = None

    def init_state(self, *_: Any) -> None:
        """The first state needs the source's lengths, which only `forward` is given."""
        self.state, self._source = {}, None

    detach_state = init_state

    def map_state(self, change: Callable[[Tensor, int], Tensor]) -> None:
        self.state = {name: change(value, 0) for name, value in self.state.items()}

    def forward(
        self, tgt: Tensor, enc_out: Tensor, src_len: Tensor, step: int | None = None, **_: Any
    ) -> tuple:
        """One step of a search or, with no `step`, whole sentences (B, T, 1)."""
        rnn = self.network.rnn
        if step is None:
            return self._teacher_force(tgt[:, :, 0], rnn.read(enc_out, src_len)), {"std": None}
        # A beam's rows change places only within a sentence, until a sentence leaves the batch.
        if self._source is None or len(self._source.keys) != len(enc_out):
            self._source = rnn.read(enc_out, src_len)
        state = self.state["layers"] if self.state else self.network.start(self._source)
        output, weights, self.state["layers"] = self.network.step(
            self.embeddings.word_lut(tgt[:, 0, 0]), state, self._source
        )
        return output[:, None], {"std": weights[:, None]}

    def _teacher_force(self, tokens: Tensor, source: Source) -> Tensor:
        """(B, T, H), with nothing computed on the padding that ends a row."""
        places = torch.arange(tokens.numel()).view_as(tokens)
        real = (tokens != self.embeddings.word_padding_idx).cpu()
        lengths = tokens.size(1) - real.flip(1).int().argmax(1)
        rows = [row[:length] for row, length in zip(places.tolist(), lengths.tolist())]
        packing = Packing.of(rows)
        packed = packing.pack(rows).to(tokens.device)
        inputs = self.embeddings.word_lut(tokens.flatten()[packed])
        output = self.network(inputs, source, packing.to(tokens.device))
        padded = output.new_zeros(tokens.numel(), output.size(1)).index_copy(0, packed, output)
        return padded.unflatten(0, tokens.shape)


def build(opt: Namespace, vocabs: dict, stock: Callable[[Namespace, dict], NMTModel]) -> NMTModel:
    kind = Kind.of(opt)
    model = (_with_own_decoder if kind.own_decoder else stock)(opt, vocabs)
    if kind.source.composed:
        compose_source(model.encoder, opt.enc_hid_size)
    return model


def _with_own_decoder(opt: Namespace, vocabs: dict) -> NMTModel:
    """The model for `-decoder_type lmm`, `hierarchical` or `stacked_gru`."""
    shape = decoder_shape(opt, len(vocabs["tgt"]))
    with warnings.catch_warnings():  # -dropout is also for the embeddings and the decoder
        warnings.filterwarnings("ignore", "dropout option adds dropout after all but last")
        encoder, source_embeddings = model_builder.build_encoder_with_embeddings(opt, vocabs)
    generator = nn.Linear(shape.hidden, shape.symbols)
    if Kind.of(opt).by_word:
        model = WordNMTModel(encoder, _Adapter(WordDecoder(shape)))
    else:
        plain = Namespace(**{**vars(opt), "position_encoding": False})
        embeddings = model_builder.build_embeddings(plain, vocabs, for_encoder=False)
        if opt.share_embeddings:
            embeddings.word_lut.weight = source_embeddings.word_lut.weight
        if opt.share_decoder_embeddings:
            generator.weight = embeddings.word_lut.weight
        model = NMTModel(encoder, StackedGRUDecoder(shape, embeddings))
    if opt.lmm_lexical:
        sizes = source_embeddings.word_lut.embedding_dim, shape.hidden
        model.decoder.add_shortcut(encoder, LexicalShortcut(*sizes, shape.dropout))
    model.generator = generator
    return model


def initialise(model: NMTModel, opt: Namespace) -> None:
    """Undo the host's builder, which overwrites all initial values, LayerNorm's gains included."""
    kind, parts = Kind.of(opt), []
    if kind.own_decoder:
        parts += [part for name, part in model.decoder.named_children() if name != "embeddings"]
    if kind.source.composed:  # from the host's small values, all words would start nearly alike
        table, composer = model.encoder.embeddings.emb_luts
        parts += [composer] if opt.pre_word_vecs_enc or opt.share_embeddings else [composer, table]
    everything = kind.own_init or not kind.own_decoder
    for module in (module for part in parts for module in part.modules()):
        if isinstance(module, nn.LayerNorm) or (everything and hasattr(module, "reset_parameters")):
            module.reset_parameters()
