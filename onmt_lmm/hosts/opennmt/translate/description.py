"""What a loaded model can say of itself."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, NamedTuple

from onmt_lmm.hosts.opennmt.translate.translators import LineTranslator
from onmt_lmm.text.languages import language_of

_SIZES = ("enc_layers", "enc_hid_size", "dec_hid_size", "src_word_vec_size", "tgt_word_vec_size")


class Info(NamedTuple):
    format: int
    encoder: str
    decoder: str
    # Of each corpus: its `src_lang` and `tgt_lang`, or else its files' suffixes, or else None.
    languages: list[tuple[str | None, str | None]]
    tags: list[dict[str, str]]  # of each corpus that has any, such as {"tgt_prefix": "ces_Latn"}
    sizes: dict[str, int]
    options: dict[str, Any]  # our flags that shape it


def describe(translator: LineTranslator) -> Info:
    opt, record = translator.model_opt, translator.model_opt.onmt_lmm
    languages = ((language_of(each, "src"), language_of(each, "tgt")) for each in opt.data.values())
    sizes = {f"{side}_vocab_size": len(translator.vocabs[side]) for side in ("src", "tgt")}
    sizes["parameters"] = sum(each.numel() for each in translator.model.parameters())
    return Info(
        format=record.format,
        encoder=opt.encoder_type,
        decoder=opt.decoder_type,
        languages=[*dict.fromkeys(languages)],
        tags=[{k: v for k, v in each._asdict().items() if v} for each in record.tags if any(each)],
        sizes=sizes | {name: getattr(opt, name) for name in _SIZES},
        options=asdict(record.model),
    )
