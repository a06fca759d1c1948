"""The files of the lab's page."""

from __future__ import annotations

from pathlib import Path

from aiohttp import web

from .._relay.errors import no_route

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class Page:
    def __init__(self, folder: Path) -> None:
        found = [path for path in folder.iterdir() if path.suffix in _TYPES]
        self._files = {f"/page/{path.name}": (_TYPES[path.suffix], path.read_bytes()) for path in found}

    def answer(self, path: str) -> web.Response:
        if not (found := self._files.get("/page/index.html" if path == "/" else path)):
            raise no_route()
        return web.Response(body=found[1], content_type=found[0], charset="utf-8", headers=_HEADERS)
