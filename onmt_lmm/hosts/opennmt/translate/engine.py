"""`onmt_translate` for one of our checkpoints: files, and the host's reports."""

from __future__ import annotations

import time
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from onmt.utils.logging import logger
from onmt.utils.misc import report_matrix

from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.translate.translators import LineTranslator
from onmt_lmm.text.files import excess, read_parallel, refuse_overwriting, writing


class Inferred(NamedTuple):
    """What the host's inference engine returns: for each line, its n best."""

    scores: list[list[float]]
    texts: list[list[str]]


def translate_lines(
    translator: LineTranslator, sources: Sequence[str], references: Sequence[str] = ()
) -> Inferred:
    opt, text, started = translator.opt, translator.text, time.monotonic()
    inferred, best_scores = Inferred([], []), []
    tagged = opt.tgt_prefix or any(text.tagger.known("tgt_prefix"))
    if opt.tgt_file_prefix and sources and not (references or tagged):
        raise InputError(
            "-tgt_file_prefix needs -tgt or -tgt_prefix, with the translations' start."
        )
    refuse_overwriting([opt.output], opt.models)
    starts = references if opt.tgt_file_prefix and references else None
    gold = [] if starts else list(text.score(zip(sources, references)))
    with writing(opt.output) as output:
        for line, (source, best) in enumerate(zip(sources, text.translate(sources, starts))):
            for each in best:
                output.write(f"{each.text}\t{each.score}\n" if opt.with_score else f"{each.text}\n")
            inferred.scores.append([translation.score for translation in best])
            inferred.texts.append([translation.text for translation in best])
            if source.strip():
                best_scores.append(best[0].score)
            if opt.verbose:
                n = line + 1
                log = [f"\nSENT {n}: {source}", f"PRED {n}: {best[0].text}"]
                log.append(f"PRED SCORE: {best[0].score:.4f}")
                if gold and (scored := gold[line]):
                    log += [f"GOLD {n}: {references[line]}", f"GOLD SCORE: {scored.score:.4f}"]
                if len(best) > 1:
                    log += ["\nBEST HYP:", *(f"[{each.score:.4f}] {each.text}" for each in best)]
                logger.info("\n".join(log) + "\n")
            if attention := best[0].attention:
                positions = translator.codec.source_labels(
                    *text.tagged([(source, starts[line] if starts else "")])
                )
                rows = [row[: len(positions)] for row in attention.weights]
                logger.info("\n" + report_matrix(positions, attention.words, rows))
    for name, scores in (("PRED", best_scores), ("GOLD", [each.score for each in gold if each])):
        if scores:
            logger.info(f"{name} SCORE: {fmean(scores):.4f}, NB SENTENCES: {len(scores)}")
    if opt.report_time and sources:
        seconds = time.monotonic() - started
        words = sum(len(texts[0].split()) for texts in inferred.texts)
        logger.info(f"Total translation time (s): {seconds:.1f}")
        logger.info(f"Average translation time (ms): {1000 * seconds / len(sources):.1f}")
        logger.info(f"Words per second: {words / seconds:.1f}")
    return inferred


def translate_file(translator: LineTranslator) -> Inferred:
    """The input is read whole first, so that a fault in its last line costs no work."""
    opt = translator.opt
    paths, lines = [opt.src, *filter(None, [opt.tgt])], []
    refuse_overwriting([opt.output], paths)
    for number, line in enumerate(read_parallel(*paths), 1):
        for path, fault in zip(paths, map(excess, line)):
            if fault:
                raise InputError(f"{path}, line {number}: it has {fault}.")
        lines.append(line)
    return translate_lines(translator, *(zip(*lines) if lines else [()]))
