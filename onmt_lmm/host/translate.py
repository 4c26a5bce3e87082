"""`onmt_translate` for one of our checkpoints: files, and the host's reports."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, TextIO

from onmt.utils.logging import logger

from onmt_lmm.host.translator import TextTranslator
from onmt_lmm.text.files import read_lines, read_parallel, replacing


class Inferred(NamedTuple):
    """What the host's inference engine returns: for each line, its n best."""

    scores: list[list[float]]
    texts: list[list[str]]


def translate_lines(
    translator: TextTranslator, sources: Sequence[str], references: Sequence[str] = ()
) -> Inferred:
    opt, started = translator.opt, time.monotonic()
    inferred, best_scores = Inferred([], []), []
    gold = list(translator.score(zip(sources, references)))
    with _output(opt.output) as output:
        for line, (source, best) in enumerate(zip(sources, translator.translate(sources))):
            output.writelines(
                f"{t}\t{score}\n" if opt.with_score else f"{t}\n" for t, score in best
            )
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
                    log += ["\nBEST HYP:", *(f"[{score:.4f}] {text}" for text, score in best)]
                logger.info("\n".join(log) + "\n")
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


def translate_file(translator: TextTranslator) -> Inferred:
    """The input is read whole first, so that a fault in its last line costs no work."""
    opt = translator.opt
    if opt.tgt:
        pairs = list(read_parallel(opt.src, opt.tgt))
        return translate_lines(translator, [p[0] for p in pairs], [p[1] for p in pairs])
    return translate_lines(translator, list(read_lines(opt.src)))


@contextmanager
def _output(name: str) -> Iterator[TextIO]:
    """An earlier output stays until the new one is whole. A pipe or a device is written to."""
    path = Path(name)
    if path.is_symlink() or (path.exists() and not path.is_file()):
        with open(path, "w", encoding="utf-8", newline="\n") as file:
            yield file
    else:
        with replacing(path) as scratch, open(scratch, "w", encoding="utf-8", newline="\n") as file:
            yield file
