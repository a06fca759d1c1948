"""An HTTP proxy that records where it was sent."""

from __future__ import annotations

import contextlib
import select
import socket
import socketserver
import threading
import urllib.parse


class _Relay(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        head = b""
        while b"\r\n\r\n" not in head and (more := self.request.recv(65536)):
            head += more
        if not head:
            return
        method, target = head.decode().split()[:2]
        place = urllib.parse.urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.server.places.add((place.hostname, place.port or 80))
        with contextlib.suppress(OSError), socket.create_connection((place.hostname, place.port or 80)) as upstream:
            if method == "CONNECT":
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                upstream.sendall(head)
            peers = {self.request: upstream, upstream: self.request}
            while data := (ready := select.select(list(peers), [], [])[0][0]).recv(2**20):
                peers[ready].sendall(data)


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.port, self.places = self.server_address[1], set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
