"""A stock Transformer under CTranslate2, as the mark for `bench` to measure translation against."""

from __future__ import annotations

from collections.abc import Sequence
from tempfile import TemporaryDirectory
from typing import Callable
from unittest.mock import patch

import torch

from onmt_lmm.data.tags import TaggedLine
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint import storage
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.hosts.opennmt.translate import loading
from onmt_lmm.hosts.opennmt.workloads import Done, Task, Workload
from onmt_lmm.text.files import read_parallel


def translation(task: Task, repeat: Callable[[Workload], None]) -> None:
    """From raw text to raw text, with the checkpoint's own tokenisation and batches."""
    import ctranslate2  # It is slow to import.

    opt = flags.changed(flags.translation_defaults(), models=[task.model], **task.options)
    int8, opt.precision = opt.precision == "int8", ""
    ours = loading.load(opt)
    if ours.model_opt.decoder_type != "transformer" or ours.codec.inventory:
        raise InputError("CTranslate2 runs only the stock Transformer over subwords.")
    stored, codec, tokens = storage.read(task.model), ours.codec, ours.vocabs["src"].ids_to_tokens
    stored["opt"].self_attn_type = "scaled-dot"
    with TemporaryDirectory() as folder:
        with patch("torch.load", return_value=stored):  # The converter would run the file's code.
            ctranslate2.converters.OpenNMTPyConverter(task.model).convert(folder, force=True)
        engine = ctranslate2.Translator(
            folder,
            "cuda" if task.gpu >= 0 else "cpu",
            compute_type="int8" if int8 else "float16" if task.fp16 else "float32",
            intra_threads=torch.get_num_threads(),
        )

    def translate(lines: Sequence[str]) -> Done:
        texts = [""] * len(lines)
        for pairs in ours.text.batch_size.split(codec.encode([*map(TaggedLine, lines)])):
            sources = [[tokens[index] for index in pair.source[0]] for pair in pairs]
            limit = 3 * max(map(len, sources)) + 5
            found = engine.translate_batch(
                sources, beam_size=opt.beam_size, max_decoding_length=limit
            )
            for pair, best in zip(pairs, found):
                texts[pair.line] = codec.detokenise(best.hypotheses[0])
        return Done(1, texts)

    def whole_file() -> Done:
        return translate([line for (line,) in read_parallel(task.source)])

    repeat(Workload(whole_file, lambda sentence: translate([sentence])))
