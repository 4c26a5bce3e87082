"""`onmt_translate` for one of our checkpoints: files, and the host's reports."""

from __future__ import annotations

import gc
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, repeat
from statistics import fmean
from typing import NamedTuple

from onmt.utils.logging import logger
from onmt.utils.misc import report_matrix

from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.translate.translators import LineTranslator
from onmt_lmm.inference.searches import Translation
from onmt_lmm.inference.streams import as_they_arrive
from onmt_lmm.inference.translator import ForcedScore
from onmt_lmm.log import note, progress, warn
from onmt_lmm.text.files import excess, is_stream, read_parallel, refuse_overwriting, writing


class Inferred(NamedTuple):
    """What the host's inference engine returns: for each line, its n best."""

    scores: list[list[float]]
    texts: list[list[str]]


_Rows = Sequence[tuple[str, ...]]  # each a source and, with `-tgt`, its reference or its start


def translate_lines(translator: LineTranslator, sources: Sequence[str]) -> Inferred:
    return _translate(translator, [[*zip(sources)]], len(sources))


def translate_file(translator: LineTranslator) -> Inferred:
    """A file is read whole first, so that a fault in its last line costs no work. A pipe is not."""
    opt = translator.opt
    paths = [opt.src, *filter(None, [opt.tgt])]
    refuse_overwriting([opt.output], paths)

    def rows() -> Iterator[tuple[str, ...]]:
        for number, row in enumerate(read_parallel(*paths), 1):
            for path, fault in zip(paths, map(excess, row)):
                if fault:
                    raise InputError(f"{path}, line {number}: it has {fault}.")
            yield row

    # Each full collection would walk all that torch and the host have imported, for 0.3 s.
    gc.freeze()
    try:
        if is_stream(opt.src):
            return _translate(translator, as_they_arrive(rows()), None)
        whole = [*rows()]
        return _translate(translator, [whole], len(whole))
    finally:
        gc.unfreeze()


def _translate(translator: LineTranslator, chunks: Iterable[_Rows], total: int | None) -> Inferred:
    opt, text, started = translator.opt, translator.text, time.monotonic()
    inferred, scores = Inferred([], []), dict[str, list[float]](PRED=[], GOLD=[])
    refuse_overwriting([opt.output], opt.models)
    if translator.lexicon and not text.glossary:
        warn("-lexicon changes a translation only under -terms.")
    with writing(opt.output) as output, progress(None, "Translating", "lines", total) as bar:
        # The bar would be drawn among the lines of someone who is typing or reading them.
        bar.disable = total is None and is_stream(opt.output) and sys.stdout.isatty()
        for rows in filter(None, chunks):
            (sources, *second), first = zip(*rows), len(inferred.texts) + 1
            starts = second[0] if opt.tgt_file_prefix and second else None
            if opt.tgt_file_prefix and not (
                starts or opt.tgt_prefix or any(text.tagger.known("tgt_prefix"))
            ):
                raise InputError("-tgt_file_prefix needs -tgt or -tgt_prefix.")
            gold = text.score(zip(sources, *second)) if second and not starts else repeat(None)
            found = text.translate(sources, starts, first=first, advance=bar.update)
            for number, row, scored, best in zip(count(first), rows, gold, found):
                for each in best:
                    one_line = " ".join(each.text.splitlines())
                    output.write(one_line + f"\t{each.score}" * opt.with_score + "\n")
                inferred.scores.append([each.score for each in best])
                inferred.texts.append([each.text for each in best])
                scores["PRED"] += [best[0].score] if row[0].strip() else []
                scores["GOLD"] += [scored.score] if scored else []
                if opt.verbose:
                    _log_line(number, row, best, scored)
                if paid := best[0].attention:
                    logger.info("\n" + report_matrix([*paid.positions], paid.words, paid.weights))
            output.flush()
    for name, own in scores.items():
        if own:
            logger.info(f"{name} SCORE: {fmean(own):.4f}, NB SENTENCES: {len(own)}")
    if text.glossary:
        note(f"the first column of -terms was found {text.glossary[0].found:,} times.")
    if opt.report_time and inferred.texts:
        seconds = time.monotonic() - started
        words = sum(len(texts[0].split()) for texts in inferred.texts)
        logger.info(f"Total translation time (s): {seconds:.1f}")
        logger.info(f"Average translation time (ms): {1000 * seconds / len(inferred.texts):.1f}")
        logger.info(f"Words per second: {words / seconds:.1f}")
    return inferred


def _log_line(
    number: int, row: tuple[str, ...], best: list[Translation], gold: ForcedScore | None
) -> None:
    log = [f"\nSENT {number}: {row[0]}", f"PRED {number}: {best[0].text}"]
    log.append(f"PRED SCORE: {best[0].score:.4f}")
    if gold:
        log += [f"GOLD {number}: {row[1]}", f"GOLD SCORE: {gold.score:.4f}"]
    if len(best) > 1:
        log += ["\nBEST HYP:", *(f"[{each.score:.4f}] {each.text}" for each in best)]
    logger.info("\n".join(log) + "\n")
