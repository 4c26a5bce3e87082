"""Our decoders, registered with OpenNMT-py's model builder.

Each names its generator, its loss and its search. A subclass may replace any of them, or the
network, and be registered under a name of its own.
"""

from __future__ import annotations

from argparse import Namespace
from typing import Any, Callable, ClassVar

from onmt.decoders import register_decoder
from onmt.decoders.decoder import DecoderBase
from onmt.modules import Embeddings
from onmt.utils.loss import LossCompute
from torch import Tensor, nn

from onmt_lmm.data.layout import STEM_PATTERN, Packing, to_device
from onmt_lmm.hosts.opennmt.checkpoint.record import Record
from onmt_lmm.hosts.opennmt.model.composition import embedded
from onmt_lmm.hosts.opennmt.model.transformer_options import transformer_shape
from onmt_lmm.hosts.opennmt.model.word_loss import WordLoss
from onmt_lmm.hosts.opennmt.translate.flat_search import FlatTranslator
from onmt_lmm.hosts.opennmt.translate.translators import LineTranslator, WordBeamTranslator
from onmt_lmm.model.attention import Source
from onmt_lmm.model.backbones.transformer_layer import AttentionDropout
from onmt_lmm.model.shape import DecoderShape, LatentShape
from onmt_lmm.model.shortcut import LexicalShortcut
from onmt_lmm.model.stacked_gru import StackedGRU
from onmt_lmm.model.word_decoder import Encoded, WordDecoder


def _shape(opt: Namespace, symbols: int) -> DecoderShape:
    record: Record = opt.onmt_lmm
    config, latents = record.model, None
    if config.family == "lmm":
        patterns = record.paradigms.patterns if record.paradigms else []
        # Only stemmed sentences train the pattern of zeros.
        trained = patterns[: None if config.lmm_stems else STEM_PATTERN]
        sizes = config.lmm_lemma_size, config.lmm_features, config.lmm_mlp_size
        latents = LatentShape(*sizes, trained, config.lmm_fixed_bits)
    return DecoderShape(
        symbols=symbols,
        embedding=opt.tgt_word_vec_size,
        hidden=opt.dec_hid_size,
        dropout=opt.dropout[0],
        norm=config.lmm_norm,
        attend_first=config.lmm_attend_first,
        feed_speller=config.lmm_feed_speller,
        heads=config.lmm_heads,
        latents=latents,
        coverage=config.lmm_coverage,
        lexicon=config.lmm_trie_size,
        beginnings=record.beginnings,
        copy=config.lmm_copy,
        dictionary=config.lmm_dictionary,
        hint_dropout=record.training.lmm_hint_dropout,
        memory=config.lmm_memory,
        speller_attends=config.lmm_speller_attention,
        symbol_texts=opt.tgt_symbols,
        transformer=transformer_shape(opt) if config.on_transformer else None,
        widest_speller=config.lmm_speller_size,
    )


class Decoder(DecoderBase):
    """The host's names live here, and our parameters under `network`."""

    family: ClassVar[str]  # says which of our options apply
    network_cls: ClassVar[type[nn.Module]]  # built from a `DecoderShape`
    loss_cls: ClassVar[type]
    translator_cls: ClassVar[type[LineTranslator]]
    capturable: ClassVar[bool] = False  # by a CUDA graph. It is not inherited.

    def __init__(self, opt: Namespace, embeddings: Embeddings) -> None:
        super().__init__(attentional=True)
        shape = _shape(opt, embeddings.word_lut.num_embeddings)
        self.network, self._outputs = self.network_cls(shape), shape.speller
        self.state: dict[str, Tensor] = {}
        if not opt.onmt_lmm.model.by_word:  # A word-level network has its own table.
            self.embeddings = embeddings
            if embeddings.position_encoding:  # That option is for the encoder alone.
                embeddings.position_encoding = False
                del embeddings.make_embedding.pe
        self.shortcut = None
        if opt.onmt_lmm.model.lmm_lexical:
            self.shortcut = LexicalShortcut(opt.src_word_vec_size, shape.hidden, shape.dropout)

    @classmethod
    def from_opt(cls, opt: Namespace, embeddings: Embeddings) -> Decoder:
        return cls(opt, embeddings)

    def build_generator(self, opt: Namespace, vocabs: dict) -> nn.Module:
        generator = nn.Linear(self._outputs, len(vocabs["tgt"]))
        if opt.share_decoder_embeddings:
            generator.weight = self.embeddings.word_lut.weight
        return generator

    def after_encoder(self, encoder: nn.Module, given: tuple, found: tuple) -> tuple:
        """The host's decoders are not shown the source, so the shortcut works in this hook."""
        if self.shortcut is None:
            return found
        return (self.shortcut(found[0], embedded(encoder, given[0])), *found[1:])

    def update_dropout(self, dropout: float, attention_dropout: float) -> None:
        for module in self.modules():
            if isinstance(module, nn.Dropout):
                module.p = attention_dropout if isinstance(module, AttentionDropout) else dropout


@register_decoder(name="hierarchical")
class HierarchicalDecoder(Decoder):
    """Words from a word-level state and a speller, with no latents."""

    family = "hierarchical"
    network_cls = WordDecoder
    loss_cls = WordLoss
    translator_cls = WordBeamTranslator
    capturable = True

    def init_state(self, *_: Any) -> None:
        """It keeps nothing between calls."""

    def forward(self, tgt: Tensor, enc_out: Tensor, src_len: Tensor, **_: Any) -> tuple:
        """The host shows a batch's words only to the loss, so that runs the network."""
        return Encoded(enc_out, src_len), {}


@register_decoder(name="lmm")
class LMMDecoder(HierarchicalDecoder):
    """The Latent Morphology Model: each word is spelled from a lemma and features."""

    family = "lmm"
    capturable = True


@register_decoder(name="stacked_gru")
class StackedGRUDecoder(Decoder):
    """The paper's baseline for subwords and characters, under the host's loss and beam search."""

    family = "stacked_gru"
    network_cls = StackedGRU
    loss_cls = LossCompute
    translator_cls = FlatTranslator
    _source: Source | None = None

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
        real = (tokens != self.embeddings.word_padding_idx).cpu()
        packing = Packing.of_lengths((tokens.size(1) - real.flip(1).int().argmax(1)).numpy())
        packed = packing.owner * tokens.size(1) + packing.grid.places % len(packing.sizes)
        packing, packed = to_device(tokens.device, packing, packed)
        output = self.network(self.embeddings.word_lut(tokens.flatten()[packed]), source, packing)
        padded = output.new_zeros(tokens.numel(), output.size(1)).index_copy(0, packed, output)
        return padded.unflatten(0, tokens.shape)
