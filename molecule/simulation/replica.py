"""A llama.cpp that refuses each request: replica.py ADDRESS PORT 403|503|loading"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

ADDRESS, PORT, FAULT = sys.argv[1:]


class Handler(BaseHTTPRequestHandler):
    def reply(self, status: int, body: dict) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self) -> None:
        self.reply(200, {"data": [{"id": "smol", "meta": None if FAULT == "loading" else {}}]})

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.reply(503 if FAULT == "loading" else int(FAULT), {})


HTTPServer((ADDRESS, int(PORT)), Handler).serve_forever()
