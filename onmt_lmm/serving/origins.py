"""Which web pages may call the server, and what its own page may load."""

from __future__ import annotations

from collections.abc import Collection
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request

LOOPBACK = ("127.0.0.1", "localhost", "::1")
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"


def guard(app: Flask, origins: Collection[str], private: bool) -> None:
    """Allows the server's own page, those of `origins`, and programs, which name no origin."""
    origins = {origin.rstrip("/").lower() for origin in origins}
    hosts = {*LOOPBACK, *(urlsplit(origin).hostname for origin in origins)}

    @app.before_request
    def refuse_other_sites() -> None:
        # A site can point its own name at this machine, and would then pass for our own page.
        if private and urlsplit(request.host_url).hostname not in hosts:
            abort(403, f"The host {request.host} is not allowed. -origins can name it.")
        # A browser sends a form to any site, and only hides the reply. So headers are not enough.
        origin = request.origin
        if origin and origin.partition("://")[2] != request.host and not {origin, "*"} & origins:
            abort(403, f"The origin {origin} is not allowed. -origins can name it.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = _POLICY
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.vary.add("Origin")
        if request.origin and {request.origin, "*"} & origins:
            response.headers["Access-Control-Allow-Origin"] = request.origin
            response.headers["Access-Control-Allow-Headers"] = "Authorization, Content-Type"
        return response
