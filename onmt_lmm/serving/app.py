"""LibreTranslate's routes, the two that the page adds, and the page."""

from __future__ import annotations

import io
import secrets
from collections import deque
from pathlib import PurePath
from typing import Any, NamedTuple

from flask import Flask, abort, request, send_file, url_for
from werkzeug.exceptions import HTTPException

from onmt_lmm.api import Rated
from onmt_lmm.documents.formats import SUFFIXES, suffix_of, translate_document
from onmt_lmm.documents.html import read_html
from onmt_lmm.documents.segments import translate_texts
from onmt_lmm.errors import InputError
from onmt_lmm.serving import fields
from onmt_lmm.serving.forms import forms_of
from onmt_lmm.serving.languages import Direction, Languages, detected, name_of
from onmt_lmm.serving.service import Service

_FILES_KEPT = 100


class _File(NamedTuple):
    key: str
    name: str
    data: bytes


def create_app(languages: Languages, service: Service, most_bytes: int) -> Flask:
    app = Flask(__name__)
    app.config.update(MAX_CONTENT_LENGTH=most_bytes, MAX_FORM_MEMORY_SIZE=most_bytes)
    files = deque[_File](maxlen=_FILES_KEPT)

    def chosen(asked: fields.Languages, text: str) -> tuple[Direction, dict[str, Any] | None]:
        if asked.source != "auto":
            return languages.between(asked.source, asked.target), None
        best = detected(text, (each.source for each in languages.into(asked.target)))[0]
        return languages.between(best["language"], asked.target), best

    @app.errorhandler(InputError)
    def bad_input(error: InputError) -> Any:
        return {"error": str(error)}, 400

    @app.errorhandler(HTTPException)
    def refusal(error: HTTPException) -> Any:
        too_large = f"Invalid request: it exceeds the limit of {most_bytes:,} bytes"
        return {"error": too_large if error.code == 413 else error.description}, error.code

    @app.get("/")
    def page() -> Any:
        return app.send_static_file("page.html")

    @app.get("/health")
    def health() -> Any:
        return {"status": "ok"}

    @app.route("/languages", methods=["GET", "POST"])
    def listed() -> Any:
        return languages.listed()

    @app.get("/frontend/settings")
    def settings() -> Any:
        pair = zip(("source", "target"), languages.directions[0][:2])
        return {
            **dict.fromkeys(("apiKeys", "keyRequired", "suggestions"), False),
            "charLimit": most_bytes,
            "frontendTimeout": 500,
            "filesTranslation": True,
            "supportedFilesFormat": [*SUFFIXES],
            "language": {side: {"code": code, "name": name_of(code)} for side, code in pair},
        }

    @app.post("/detect")
    def detect() -> Any:
        codes = (language["code"] for language in languages.listed())
        return detected(fields.read(fields.Detect).q, codes)

    @app.post("/translate")
    def translate() -> Any:
        asked = fields.read(fields.Translate)
        texts, is_html = [asked.q] if isinstance(asked.q, str) else asked.q, asked.format == "html"
        direction, language = chosen(asked, " ".join(texts))
        translator = service.translator(direction, asked.terms)
        if is_html:
            found = translate_texts(read_html, texts, translator, asked.confidence)
        else:
            found = translator.plain(texts, asked.confidence)
        reply: dict[str, list] = {"translatedText": [text for text, _ in found]}
        if language:
            reply["detectedLanguage"] = [language] * len(texts)
        if asked.alternatives:
            model = service.model(direction, asked.terms)
            others = service.alternatives(model, [] if is_html else texts, asked.alternatives)
            reply["alternatives"] = others or [[] for _ in texts]
        if asked.confidence:
            reply["sentences"] = [[*map(_as_json, sentences)] for _, sentences in found]
        return {k: v[0] for k, v in reply.items()} if isinstance(asked.q, str) else reply

    @app.post("/translate_file")
    def translate_file() -> Any:
        asked = fields.read(fields.Languages)
        if not (file := request.files.get("file")):
            raise InputError("Invalid request: missing file parameter")
        name, data = PurePath(file.filename or "").name, file.read()
        direction, _ = chosen(asked, data[:10_000].decode(errors="ignore"))
        translator = service.translator(direction, asked.terms)
        suffix, key = suffix_of(name), secrets.token_urlsafe()
        data = translate_document(name, suffix, data, translator)
        files.append(_File(key + suffix, f"{PurePath(name).stem}_{direction.target}{suffix}", data))
        return {"translatedFileUrl": url_for("download_file", key=key + suffix, _external=True)}

    @app.get("/download_file/<key>")
    def download_file(key: str) -> Any:
        file = next((each for each in files.copy() if each.key == key), None)
        if file is None:
            abort(404, f"There is no such file. The last {_FILES_KEPT} are kept.")
        # As bytes to save, so that an uploaded page never runs as one of ours.
        return send_file(io.BytesIO(file.data), "application/octet-stream", True, file.name)

    @app.post("/forms")
    def forms() -> Any:
        asked = fields.read(fields.Forms)
        model = chosen(asked, asked.q)[0].model
        return service.alone(lambda: forms_of(model, asked.q, asked.translation, asked.word))

    @app.post("/continue")
    def continued() -> Any:
        asked = fields.read(fields.Continue)
        model = service.model(chosen(asked, asked.q)[0], asked.terms)
        return _as_json(service.alone(lambda: model.rate([asked.q], [asked.start])[0]))

    return app


def _as_json(sentence: Rated) -> dict[str, Any]:
    return sentence._asdict() | {"words": [word._asdict() for word in sentence.words]}
