"""`onmt_server` while a model is busy. The host's 120 seconds are made to pass at once."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import waitress

from onmt_lmm.hosts.opennmt.translate.translators import LineTranslator
from tests import toy
from tests.serving import call, running


def test_health_is_answered_and_no_wait_unloads_the_model(tmp_path, monkeypatch):
    model = {"id": 7, "model": str(toy.FORMAT_1), "load": True, "opt": {"beam_size": 1}}
    (tmp_path / "conf.json").write_text(json.dumps({"models": [model]}))
    with mock.patch("onmt.bin.server.serve") as serve:
        toy.call("server", "--model_config", tmp_path / "conf.json", "--port", 0)
    server = waitress.create_server(*serve.call_args.args, **serve.call_args.kwargs)
    free, arrived = threading.Event(), []
    translate, acquire = LineTranslator._translate, threading.Semaphore.acquire

    def impatient(lock, blocking=True, timeout=None):
        arrived.extend([lock] * threading.current_thread().name.startswith("waitress"))
        return acquire(lock, blocking, timeout and 0)

    monkeypatch.setattr(threading.Semaphore, "acquire", impatient)
    monkeypatch.setattr(LineTranslator, "_translate", lambda *all: free.wait() and translate(*all))
    with running(server) as url, ThreadPoolExecutor(8) as pool:
        body = [{"id": 7, "src": "we wait."}]
        replies = [pool.submit(call, f"{url}/translator/translate", body) for _ in range(8)]
        try:
            while len(arrived) < 8 and not any(reply.done() for reply in replies):
                time.sleep(0.01)
            assert call(f"{url}/translator/health")[1] == {"status": "ok"}
        finally:
            free.set()
        assert all(reply.result()[1][0][0]["tgt"] for reply in replies)
        assert call(f"{url}/translator/models")[1][0]["loaded"]
