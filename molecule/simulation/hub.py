"""A model hub on loopback, with just the routes that huggingface_hub uses."""

from __future__ import annotations

import hashlib
import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .models import File

COMMIT = "c0ffee" + "0" * 34


class FakeHub(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, repos: dict[str, dict[str, File]], token: str | None = None) -> None:
        """With a token, every repository is gated."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repos, self.token = repos, token
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.reads: list[tuple[str, int]] = []  # each a file and an offset
        self.sent = 0
        self.honours_ranges = True
        self.named_commit = COMMIT  # by the route that describes a repository
        self.refusals = 0  # how often each request gets a 429 before its answer
        self.asked: Counter[tuple[str, str, str]] = Counter()
        self.stall_after: int | None = None  # the next longer reply stops at this byte, until `cut`
        self.stalled, self._cut = threading.Event(), threading.Event()
        self.cut = self._cut.set

    def __enter__(self) -> FakeHub:
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A client may hang up once it has read enough."""


def content(file: File, start: int, end: int) -> bytes:
    return file.start[start:end].ljust(end - start, b"\0")


class _Handler(BaseHTTPRequestHandler):
    server: FakeHub

    def log_message(self, *_: object) -> None:
        pass

    def reply(self, status: int, body: bytes = b"", **headers: object) -> None:
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        hub = self.server
        request = (self.command, self.path, self.headers["Range"])
        hub.asked[request] += 1
        if hub.asked[request] <= hub.refusals:
            return self.reply(429, Retry_After=0)
        match = re.match(r"/(?:api/models/)?([^/]+/[^/]+)/(revision|tree|resolve)/([^/?]+)/?([^?]*)", self.path)
        if not match or match[1] not in hub.repos:
            return self.reply(404, X_Error_Code="RepoNotFound")
        repo, route, revision, name = match.groups()
        files = hub.repos[repo]
        if revision not in ("main", COMMIT):
            return self.reply(404, X_Error_Code="RevisionNotFound")
        if route == "revision":
            return self.reply(200, json.dumps({"id": repo, "sha": hub.named_commit}).encode())
        if route == "tree":
            listing = [{"type": "file", "path": path, "size": file.size, "oid": "0"} for path, file in files.items()]
            return self.reply(200, json.dumps(listing).encode())
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.reply(401, X_Error_Code="GatedRepo")
        return self.send_file(name, files[name])

    do_HEAD = do_GET

    def send_file(self, name: str, file: File) -> None:
        hub = self.server
        if self.command == "HEAD":
            checksum = hashlib.sha256(content(file, 0, file.size)).hexdigest()
            return self.reply(200, Content_Length=file.size, ETag=f'"{checksum}"', X_Repo_Commit=COMMIT)
        wanted = re.match(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "") if hub.honours_ranges else None
        start, end = (int(wanted[1]), min(int(wanted[2] or file.size) + 1, file.size)) if wanted else (0, file.size)
        hub.reads.append((name, start))
        ranged = {"Content_Range": f"bytes {start}-{end - 1}/{file.size}"} if wanted else {}
        self.reply(206 if wanted else 200, Content_Length=end - start, **ranged)
        for position in range(start, end, 2**20):
            if hub.stall_after is not None and position >= hub.stall_after:
                hub.stall_after = None
                hub.stalled.set()
                hub._cut.wait(120)
                return None
            hub.sent += self.wfile.write(content(file, position, min(position + 2**20, end)))
        return None
