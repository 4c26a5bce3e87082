"""`onmt_lmm serve` in a thread of this process, on a free port of the loopback."""

import contextlib
import json
import threading
import urllib.error
import urllib.request
from unittest import mock

from waitress import wasyncore
from waitress.server import BaseWSGIServer

from onmt_lmm.cli import main

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def served(*arguments):
    with mock.patch.object(BaseWSGIServer, "run", autospec=True) as run:
        main(["serve", "-port", "0", *map(str, arguments)])
    return running(*run.call_args.args)


@contextlib.contextmanager
def running(server):
    """Gives its address."""
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    try:
        yield f"http://{server.effective_host}:{server.effective_port}"
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: wasyncore.close_all(server._map))
        thread.join()


def call(url, body=None, headers=None, method=None):
    """The reply's status, its JSON or else its bytes, and its headers."""
    if body is not None and not isinstance(body, bytes):
        body = json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **(headers or {})}
    try:
        reply = _OPENER.open(
            urllib.request.Request(url, body, headers or {}, method=method), None, 120
        )
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        is_json = reply.headers.get_content_type() == "application/json"
        return reply.status, json.load(reply) if is_json else reply.read(), reply.headers
