"""`onmt_server` with our models: private by default, and with status 400 for a bad request."""

from __future__ import annotations

import json
import os
import threading
from functools import partial
from typing import Any, Callable, NoReturn

from onmt.translate import ServerModelError

from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint import storage
from onmt_lmm.hosts.opennmt.translate.translators import LineTranslator
from onmt_lmm.log import warn

# Waitress has 4 threads, and requests that wait for a model would hold them all. With one for each
# connection, a health check never waits for one.
THREADS = {"threads": 256, "connection_limit": 256}


class _Turn(threading.Semaphore):
    """The host gives up a wait for a model after 120 seconds, and then unloads that model."""

    def acquire(self, blocking: bool = True, timeout: float | None = None) -> bool:
        return super().acquire(blocking)


def _has_ours(config_file: str) -> bool:
    with open(config_file, "rb") as file:
        config = json.load(file)
    root = config.get("models_root", "./available_models")
    for model in config["models"]:
        names = model.get("models", model.get("model", []))
        for name in names if isinstance(names, list) else [names]:
            if storage.is_ours(os.path.join(model.get("model_root", root), name)):
                return True
    return False


def command(module: Any) -> None:
    parser = module._get_parser()
    stock_address = parser.get_default("ip")
    parser.set_defaults(ip=None)
    opt = parser.parse_args()
    ours, stock_serve = _has_ours(opt.model_config), module.serve
    if opt.ip is None:
        opt.ip = "127.0.0.1" if ours else stock_address
        if opt.ip != stock_address:
            warn(f"listening on {opt.ip}, for this machine alone. --ip names another address.")
    module.serve = partial(stock_serve, **THREADS) if ours else stock_serve
    try:
        module.start(opt.model_config, opt.url_root, opt.ip, opt.port, opt.debug)
    finally:
        module.serve = stock_serve


def create(stock: Callable[..., None], served: Any, *args: Any, **kwargs: Any) -> None:
    stock(served, *args, **kwargs)
    if any(map(storage.is_ours, served.opt.models)):
        served.running_lock = _Turn()


def _refuse(cause: str) -> NoReturn:
    import flask

    if not flask.has_request_context():
        raise InputError(cause)
    flask.abort(flask.make_response({"status": "error", "error": cause}, 400))


def run(stock: Callable[..., Any], server: Any, inputs: Any) -> Any:
    """The host would answer a bad request with status 200 or 500, and unload the model."""
    if "onmt_lmm" not in vars(server):
        paths = (path for model in server.models.values() for path in model.opt.models)
        server.onmt_lmm = any(map(storage.is_ours, paths))
    if not server.onmt_lmm:
        return stock(server, inputs)
    if not (inputs and isinstance(inputs, list) and all(isinstance(i, dict) for i in inputs)):
        _refuse('a request is a list such as [{"id": 1, "src": "A sentence."}].')
    chosen = inputs[0].get("id", 0)
    if not (isinstance(chosen, (int, str)) and chosen in server.models):
        _refuse(f"there is no model with the id {chosen!r}.")
    for number, each in enumerate(inputs, 1):
        if each.get("id", chosen) != chosen:
            _refuse("all the sentences of a request must be for one model.")
        texts = [each.get("src"), each.get("ref") or ""]
        if not all(isinstance(t, str) and t == t.encode(errors="replace").decode() for t in texts):
            _refuse(f'sentence {number} needs Unicode text as its "src", and as any "ref".')
    try:
        return stock(server, inputs)
    except ServerModelError as error:
        if not isinstance(error.__context__, InputError):
            raise
        server.models[chosen].reset_unload_timer()
        _refuse(str(error.__context__))


def preprocess(stock: Callable[..., Any], served: Any, request: dict) -> Any:
    """The host would take a ￨ in the text for a feature."""
    if not isinstance(served.translator, LineTranslator):
        return stock(served, request)
    segments = {"seg": [request["src"].strip()], "ref": [request.get("ref") or None]}
    return stock(served, {**request, **segments, "src_feats": [None], "n_seg": 1, "src": None})
