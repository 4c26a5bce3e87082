"""`onmt_lmm serve`, as LibreTranslate's clients call it."""

import io
import shutil
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from onmt_lmm import api
from onmt_lmm.cli import main
from onmt_lmm.serving.batcher import Batcher
from tests import documents, toy
from tests.serving import call, served

PAIR = {"source": "en", "target": "tr"}
FRIEND = "https://friend.example"
(SOURCE, TARGET), (OTHER, OTHER_TARGET) = toy.TRAIN[:2]


@pytest.fixture(scope="module")
def url(trained):
    models = ["-model", trained(), toy.FORMAT_1, "-languages", "en:tr", "de:cs"]
    with served(*models, "-origins", FRIEND, "-max_request", 0.6) as address:
        yield address


def translate(url, q, **fields):
    status, reply, _ = call(f"{url}/translate", {"q": q, **PAIR, **fields})
    assert status == 200, reply
    return reply


def upload(url, name, data):
    boundary, body = encode_multipart({**PAIR, "file": FileStorage(io.BytesIO(data), name)})
    kind = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    return call(f"{url}/translate_file", body, kind)


@pytest.mark.skipif(sys.version_info < (3, 10), reason="the client needs Python 3.10")
def test_a_client_of_libretranslate(url, monkeypatch):
    from libretranslatepy import LibreTranslateAPI

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert url.startswith("http://127.0.0.1:")
    client = LibreTranslateAPI(url, api_key="ignored")
    assert client.translate(SOURCE, "en", "tr") == TARGET
    assert client.translate(SOURCE, "auto", "tr") == TARGET
    assert client.languages()[:2] == [
        {"code": "en", "name": "English", "targets": ["tr"]},
        {"code": "tr", "name": "Turkish", "targets": []},
    ]
    assert client.detect("Wir warten heute im Garten auf dich.")[0]["language"] == "de"


def test_a_list_gives_a_list_and_lines_stay(url):
    reply = translate(url, [f" {SOURCE}\r\n\n{OTHER}", "", "42"], source="auto", target="TR-tr")
    assert reply["translatedText"] == [f" {TARGET}\r\n\n{OTHER_TARGET}", "", "42"]
    assert reply["detectedLanguage"] == [{"confidence": 100, "language": "en"}] * 3
    assert translate(url, SOURCE) == {"translatedText": TARGET}


def test_html_and_alternatives(url):
    page = '<p id="a"><b>{}</b></p><pre>we wait</pre>'
    reply = translate(url, page.format(SOURCE), format="html", alternatives=2)
    assert reply == {"translatedText": page.format(TARGET), "alternatives": []}
    others = translate(url, SOURCE, alternatives=2)["alternatives"]
    assert 1 <= len(others) <= 2 and TARGET not in others


def test_a_request_adds_terms_to_those_of_the_server(trained, tmp_path):
    terms = toy.write_lines(tmp_path / "terms.tsv", ["house\tgölde"])
    with served("-model", trained(), "-languages", "en:tr", "-terms", terms) as url:
        sources = ["we wait in the house.", "we wait in the city."]
        added = translate(url, sources, terms={"city": "bahçede"})["translatedText"]
        plain = translate(url, sources)["translatedText"]
    assert "göl" in added[0] and "bahçe" in added[1]
    assert "göl" in plain[0] and "bahçe" not in plain[1]


def test_a_file_is_translated_and_fetched(url):
    cue = "1\n00:00:01,000 --> 00:00:02,000\n{}\n"
    status, reply, _ = upload(url, "../my film.SRT", cue.format(SOURCE).encode())
    assert status == 200 and reply["translatedFileUrl"].startswith(f"{url}/download_file/")
    _, data, headers = call(reply["translatedFileUrl"])
    assert data.decode() == cue.format(TARGET)
    assert headers["Content-Disposition"] == 'attachment; filename="my film_tr.srt"'
    assert call(f"{url}/download_file/a.srt")[0] == 404
    for name, cause in (("a.docx", "a.docx: it is not a Word"), ("a.pdf", "none of .txt")):
        status, reply, _ = upload(url, name, documents.SRT.encode())
        assert status == 400 and cause in reply["error"]
    assert ".docx" in call(f"{url}/frontend/settings")[1]["supportedFilesFormat"]


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("translate", PAIR, "missing q parameter"),
        ("translate", [], "not an object"),
        ("translate", {**PAIR, "q": ["a", 5]}, "q: "),
        ("translate", {**PAIR, "q": "a\ud800"}, "q: "),
        ("translate", {**PAIR, "q": "a" * 3000}, "a word of more than"),
        ("translate", {**PAIR, "q": "a", "format": "pdf"}, "format: "),
        ("translate", {**PAIR, "q": "a", "alternatives": "many"}, "alternatives: "),
        ("translate", {**PAIR, "q": "a", "terms": "terms.tsv"}, "terms: "),
        ("translate", {**PAIR, "q": "a", "terms": {"a": ""}}, "needs a term and a lemma"),
        ("translate", {"q": "a", "source": "en", "target": "fr"}, "fr is not supported"),
        ("translate", {"q": "a", "source": "en", "target": "cs"}, "not available"),
        ("translate_file", PAIR, "missing file parameter"),
        ("forms", {**PAIR, "q": SOURCE, "translation": TARGET, "word": 9}, "no word 9"),
    ],
)
def test_a_bad_request_is_told_its_fault(url, route, body, cause):
    status, reply, _ = call(f"{url}/{route}", body)
    assert status == 400 and cause in reply["error"]


def test_a_request_has_a_limit_of_size(url):
    form = b"source=en&target=tr&q="
    assert call(f"{url}/translate", form + b"1" * 590_000)[0] == 200
    status, reply, _ = call(f"{url}/translate", form + b"1" * 600_000)
    assert status == 413 and "600,000 bytes" in reply["error"]


def test_only_named_sites_may_call(url):
    def ask(method=None, **headers):
        status, _, got = call(f"{url}/translate", b"source=en&target=tr&q=1", headers, method)
        return status, got["Access-Control-Allow-Origin"]

    assert ask() == ask(Origin=url) == ask(Host="localhost") == (200, None)
    assert ask(Origin=FRIEND) == ask("OPTIONS", Origin=FRIEND) == (200, FRIEND)
    assert ask(Origin="https://other.example") == ask(Origin="null") == (403, None)
    assert ask(Host="other.example", Origin="http://other.example") == (403, None)


def test_requests_share_a_batch_and_health_is_answered_behind_them(url):
    sources, targets = zip(*toy.TRAIN[:21])
    sizes, waiting, free = [], [], threading.Event()
    model_translate, batcher_map = api.Model.translate, Batcher.map

    def held(model, sentences, **options):
        sizes.append(len(sentences))
        free.wait()
        return model_translate(model, sentences, **options)

    def noted(batcher, *job):
        waiting.append(batcher)
        return batcher_map(batcher, *job)

    with ThreadPoolExecutor(21) as pool, mock.patch.object(api.Model, "translate", held):  # noqa: SIM117
        with mock.patch.object(Batcher, "map", noted):
            replies = [pool.submit(translate, url, source) for source in sources]
            try:
                while not ((waiting and len(waiting[0]._jobs) == 21) or replies[0].done()):
                    time.sleep(0.01)
                assert call(f"{url}/health")[:2] == (200, {"status": "ok"})
            finally:
                free.set()
            found = [reply.result()["translatedText"] for reply in replies]
    assert len(sizes) <= 2 and sum(map(str.__eq__, found, targets)) >= 19


def test_a_model_of_several_languages_is_served_with_each_ones_tag(bpe, tmp_path):
    corpora = {}
    for language in ("tr", "cs"):
        corpus = {"src_prefix": f"to_{language}", "tgt_prefix": ""}
        for side, suffix in (("src", "en"), ("tgt", language)):
            own = bpe["data"]["corpus_1"][f"path_{side}"]
            corpus[f"path_{side}"] = str(shutil.copy(own, tmp_path / f"train.{suffix}"))
        corpora[language] = {**corpus, "transforms": ["onmt_tokenize", "prefix"]}
    toy.train(bpe, tmp_path, "-decoder_type", "lmm", data=corpora)
    directions = api.load(path := tmp_path / "model_step_2.pt").directions()
    tags = {pair: model._translator.text.tagger.given for pair, model in directions}
    assert tags == {("en", "tr"): {"src_prefix": "to_tr"}, ("en", "cs"): {"src_prefix": "to_cs"}}
    with served("-model", path, "-src_prefix", "to_cs") as url:
        assert call(f"{url}/languages")[1][0]["targets"] == ["cs"]


def test_what_cannot_be_served_is_refused(trained):
    def refusal(*arguments):
        with pytest.raises(SystemExit) as refused:
            main(["serve", "-model", *map(str, arguments)])
        return refused.value.code

    assert "two models translate src into tgt" in refusal(trained(), trained())
    assert "one pair for each" in refusal(trained(), "-languages", "en:tr", "en:cs")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen on 127.0.0.1" in refusal(trained(), "-port", taken.getsockname()[1])
