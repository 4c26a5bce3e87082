"""`onmt_lmm serve`: models behind LibreTranslate's API, with a page for trying them."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterator
from functools import partial

import waitress

from onmt_lmm.cli import translating
from onmt_lmm.cli.options import add_flag, check_files, path, positive
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.translate.server import THREADS
from onmt_lmm.recipe.translating import warm_up
from onmt_lmm.serving.app import create_app
from onmt_lmm.serving.languages import Direction, Languages
from onmt_lmm.serving.origins import LOOPBACK, guard
from onmt_lmm.serving.service import Service

log = logging.getLogger(__name__)

_WARM_UP = ["a a a a"] * 200  # A CPU compiles its search only once it has been given enough text.


def _pair(text: str) -> tuple[str, ...]:
    if len(codes := (*text.split(":"),)) != 2 or not all(codes):
        raise argparse.ArgumentTypeError(f"{text} is not two language codes, such as en:cs")
    return codes


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text} is not a port, from 0 to 65535")
    return int(text)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser)
    add("model", "checkpoints", type=path, nargs="+", required=True)
    add("languages", "of each model, as en:cs; by default its corpora's", type=_pair, nargs="+")
    add("ip", "the address to listen on (127.0.0.1, for this machine alone)", default="127.0.0.1")
    add("port", "to listen on (5000); 0 takes any that is free", type=_port, default=5000)
    add("origins", "other sites that may call it, as https://example.org", nargs="+", default=[])
    add("max_request", "the largest request, in MB (5)", type=positive, default=5)
    translating.add_options(parser)


def _directions(options: argparse.Namespace) -> Iterator[Direction]:
    if options.languages and len(options.languages) != len(options.model):
        raise InputError("-languages takes one pair for each model.")
    for number, checkpoint in enumerate(options.model):
        model = translating.loaded(checkpoint, options)
        found = [(options.languages[number], model)] if options.languages else model.directions()
        for (source, target), own in found:
            if not (source and target):
                log.warning(f"{checkpoint} does not name its languages. -languages can, as en:cs.")
            warm_up(own, _WARM_UP)  # No client should wait for the search to compile.
            yield Direction(source or "src", target or "tgt", own)


def run(options: argparse.Namespace) -> None:
    check_files(options, options.model, [])
    languages = Languages([*_directions(options)])
    if options.terms and len({each.target for each in languages.directions}) > 1:
        raise InputError("-terms are of one target language, and these models have several.")
    most_bytes = round(options.max_request * 10**6)
    app = create_app(languages, Service(options.terms), most_bytes)
    guard(app, options.origins, private=options.ip in LOOPBACK)
    logging.getLogger("waitress").setLevel(logging.INFO)  # which says where it listens
    try:
        # Waitress refuses in plain text and without reading. Nearer the limit, the app says why.
        limits = {**THREADS, "max_request_body_size": 2 * most_bytes + 10**6}
        server = waitress.create_server(app, host=options.ip, port=options.port, **limits)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot listen on {options.ip}, port {options.port}: {error}") from error
    pairs = ", ".join(f"{each.source} → {each.target}" for each in languages.directions)
    server.print_listen(f"Translating {pairs}. Open http://{{}}:{{}}/")
    server.run()
