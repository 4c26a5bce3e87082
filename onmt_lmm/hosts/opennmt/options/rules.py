"""What becomes of each of OpenNMT-py's options in one of our runs.

An option is refused, set aside with a line in the log, or, if no rule here names it, honoured.
Unless it names values or is for `typed` ones, a rule acts when the option differs from its default.
"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from operator import attrgetter
from typing import Any, NamedTuple

import yaml

from onmt_lmm.config import ModelConfig
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.options.flags import differs, given
from onmt_lmm.log import note


class Fate(Enum):
    REFUSED = "refused"
    SET_ASIDE = "set aside"
    ENCODER_ONLY = "applied to the encoder alone"


class Rule(NamedTuple):
    fate: Fate
    where: str | None  # the attribute of `ModelConfig` that must hold, or None for all our runs
    names: str
    reason: str
    values: Collection[Any] | None = None  # the values it is about, if not all but the default
    typed: bool = False  # It is about a typed default too.


_REFUSED, _ASIDE, _ENCODER = Fate

# fmt: off
TRAINING = (
    Rule(_REFUSED, None, "copy_attn copy_attn_force reuse_copy_attn copy_loss_by_seqlength",
         "OpenNMT-py's copying of whole tokens is not built: see -lmm_copy"),
    Rule(_REFUSED, None, "lambda_align", "word alignments are not read"),
    Rule(_REFUSED, None, "model_task zero_out_prompt_loss", "it is for language models"),
    Rule(_REFUSED, None, "transforms", "it joins lines into documents or prompts",
         {"docify", "insert_mask_before_placeholder"}),
    Rule(_REFUSED, None, "lora_layers lora_embedding quant_layers quant_type parallel_mode",
         "models are trained whole, in full weights"),
    Rule(_REFUSED, None, "optim", "it takes every weight with `embed` in its name for sparse, and "
         "cannot clip gradients", {"sparseadam"}),
    Rule(_REFUSED, None, "save_format", "OpenNMT-py cannot load the safetensors files it names"),
    Rule(_REFUSED, None, "n_sample dump_transforms", "leave samples to onmt_build_vocab"),
    Rule(_REFUSED, None, "truncated_decoder", "the gradient runs through whole sentences"),
    Rule(_REFUSED, "family", "coverage_attn lambda_coverage", "-lmm_coverage is our own"),
    Rule(_REFUSED, "family", "generator_function global_attention_function",
         "only softmax is built"),
    Rule(_REFUSED, "family", "encoder_type", "it gives no state for each source token that "
         "is free of padding", {"cnn", "ggnn"}),
    Rule(_REFUSED, "spelled", "lm_prior_model", "the language model has other units"),
    Rule(_REFUSED, "spelled", "transforms", "it draws target words from a vocabulary",
         {"switchout"}),
    Rule(_REFUSED, "source.custom", "n_src_feats", "features belong to tokens"),
    Rule(_REFUSED, "source.custom", "encoder_type", "it reads a graph of tokens", {"ggnn"}),
    Rule(_REFUSED, "source.custom", "transforms", "it draws source tokens from a vocabulary",
         {"switchout", "bart"}),
    Rule(_ASIDE, "source.cut", "share_embeddings src_embeddings pre_word_vecs_enc",
         "the source has its own units"),
    Rule(_ASIDE, "on_gru", "dec_layers", "our GRU decoders have a fixed depth, since a second word "
         "GRU gained nothing: see -lmm_backbone", typed=True),
    Rule(_ASIDE, "family", "input_feed bridge context_gate global_attention "
         "self_attn_type aan_useffn alignment_layer alignment_heads full_context_alignment "
         "sliding_window shared_layer_norm num_experts num_experts_per_tok",
         "it describes the decoder that is replaced"),
    Rule(_ASIDE, "spelled", "share_embeddings share_decoder_embeddings tgt_vocab_size "
         "tgt_words_min_frequency decoder_start_token tgt_embeddings pre_word_vecs_dec "
         "freeze_word_vecs_dec tgt_subword_model tgt_subword_type tgt_subword_nbest "
         "tgt_subword_alpha tgt_subword_vocab tgt_vocab_threshold tgt_onmttok_kwargs",
         "the target is split into words and spelled in characters"),
    Rule(_ENCODER, "on_gru", "layers position_encoding position_encoding_type heads "
         "transformer_ff attention_dropout max_relative_positions relative_positions_buckets "
         "rotary_interleave rotary_theta rotary_dim layer_norm norm_eps pos_ffn_activation_fn "
         "add_qkvbias add_ffnbias multiquery num_kv", "a GRU decoder has no use for it"),
    Rule(_ENCODER, "family", "rnn_type parallel_residual use_ckpting",
         "the decoder has its own layers"),
    Rule(_ENCODER, "torch_init", "param_init param_init_glorot", "see -lmm_init"),
    Rule(_ENCODER, "spelled", "share_vocab both_embeddings vocab_size_multiple default_specials",
         "the target has its own symbols"),
)
TRANSLATION = (
    Rule(_REFUSED, None, "align_debug report_align gold_align", "no word alignment is learnt"),
    Rule(_REFUSED, None, "dump_beam", "OpenNMT-py cannot write it either"),
    Rule(_REFUSED, None, "data_type", "the input is text"),
    Rule(_REFUSED, None, "world_size gpu_ranks parallel_mode gpu_backend gpu_verbose_level "
         "master_ip master_port timeout quant_layers quant_type w_bit group_size",
         "a model is loaded whole, on the one device of -gpu"),
    Rule(_REFUSED, "by_word", "stepwise_penalty ratio",
         "the hierarchical beam applies its penalties to whole sentences"),
    Rule(_REFUSED, "source.custom", "replace_unk phrase_table",
         "a source position is no one token"),
    Rule(_ASIDE, None, "transforms", "every input line gets an output line",
         {"filtertoolong", "clean", "docify"}),
    Rule(_ASIDE, "spelled", "replace_unk phrase_table ban_unk_token tgt_subword_model "
         "tgt_subword_type tgt_subword_nbest tgt_subword_alpha tgt_subword_vocab "
         "tgt_vocab_threshold tgt_onmttok_kwargs",
         "the target is spelled in characters, with no unknown word"),
)
# fmt: on


@contextmanager
def hosts_checks() -> Iterator[None]:
    """Turns the many ways in which the host objects to an option into one line."""
    try:
        yield
    except (AssertionError, OSError, SyntaxError, ValueError, yaml.YAMLError) as error:
        raise InputError(" ".join(str(error).split()) or "the options contradict.") from error


def enforce(
    rules: Sequence[Rule], opt: Namespace, defaults: Namespace, config: ModelConfig
) -> None:
    """Raises for what is refused. Resets what is set aside, and logs that in one line."""
    notes = []
    for rule in rules:
        if rule.where is None or attrgetter(rule.where)(config):
            named = [
                found for name in rule.names.split() for found in _take(rule, name, opt, defaults)
            ]
            if named and rule.fate is Fate.REFUSED:
                raise InputError(f"{', '.join(named)} cannot be used here: {rule.reason}.")
            if named:
                notes.append(f"{rule.fate.value}: {', '.join(named)} ({rule.reason})")
    if notes:
        note("; ".join(notes) + ".")


def _take(rule: Rule, name: str, opt: Namespace, defaults: Namespace) -> list[str]:
    """What a rule finds under one name, as the user would type it."""
    value = getattr(opt, name)
    if rule.values is None:
        acts = name in given(opt, defaults) if rule.typed else differs(opt, defaults, name)
        found = [f"-{name}"] if acts else []
        if rule.fate is Fate.SET_ASIDE:
            setattr(opt, name, getattr(defaults, name))
        return found
    values = getattr(opt, "_all_transform", value) if name == "transforms" else [value]
    if rule.fate is Fate.SET_ASIDE:
        setattr(opt, name, [item for item in value if item not in rule.values])
    return [f"-{name} {item}" for item in values if item in rule.values]
