#!/usr/bin/python3
import argparse
import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

parser = argparse.ArgumentParser()
parser.add_argument("--bind", nargs=2)
parser.add_argument("--names", nargs="+")
parser.add_argument("--say", default="Hello")
options = parser.parse_args()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        answer = {"choices": [{"message": {"content": options.say}}], "data": [{"id": name} for name in options.names]}
        self.send_response(200 if self.headers["Authorization"] == f"Bearer {os.environ['ECHO_KEY']}" else 401)
        self.end_headers()
        self.wfile.write(json.dumps(777 if self.path == "/cache" else answer).encode())

    do_POST = do_GET


HTTPServer((options.bind[0], int(options.bind[1])), Handler).serve_forever()
