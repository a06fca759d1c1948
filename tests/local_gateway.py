"""The gateway on loopback, in front of scripted engines. Only this file knows what the gateway is made of."""

import contextlib
import getpass
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from ansible_collections.gpulab.llm.plugins.module_utils._contract import paths
from ansible_collections.gpulab.llm.plugins.module_utils._contract.backends import REPORT_FILE, Backend, StatusPort
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import Settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.users import parse_users
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.gateway import public_files, secret_files, users_of
from testlab.gateway import Reply

ROOT = Path(__file__).parents[1]
NGINX = ROOT / "build/nginx-js/usr"
HOST, MODELS, MODELS_KEY = "back-room", ("chat", "private"), "sk-models"
_REPORTER = """
import sys
from ansible_collections.gpulab.llm.plugins.module_utils._contract import paths
paths.USAGE_FOLDER = sys.argv[1]
from ansible_collections.gpulab.llm.plugins.module_utils._reports.lab import serve_lab
serve_lab()
"""


class _Engine(BaseHTTPRequestHandler):
    def do_GET(self):
        self._reply({"data": [{"id": self.server.model}]})

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append({"model": self.server.model, "headers": str(self.headers), "body": asked})
        usage = {"prompt_tokens": 11, "completion_tokens": 3}
        self._reply({"choices": [{"message": {"content": f"I am {self.server.model}"}}], "usage": usage})

    def _reply(self, content):
        body = json.dumps(content).encode()
        self.send_response(200 if self.headers["Authorization"] == f"Bearer {MODELS_KEY}" else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Gateway:
    def __init__(self, port, received):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.received = received  # the requests that have reached an engine

    def ask(self, path, body=None, *, key=None, headers=None):
        given = {"Authorization": f"Bearer {key}"} if key else {}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("POST" if body else "GET", path, body and json.dumps(body), given | (headers or {}))
            return Reply(connection.getresponse())


@contextlib.contextmanager
def _engine(model, received):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Engine) as server:
        server.model, server.received = model, received
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            yield Backend(HOST, model, [model], url, MODELS_KEY, task="chat", features=["tools"])
        finally:
            server.shutdown()


@contextlib.contextmanager
def _running(argv, **options):
    process = subprocess.Popen(argv, start_new_session=True, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _write(folder, backends, settings):
    """The files that the role would write, with the host's folders moved into this one."""
    files = public_files(backends, settings, f"{NGINX}/lib/nginx/modules/ngx_http_js_module.so")
    files |= secret_files(backends, [StatusPort(HOST, None, None)], users_of(settings, "gateway"))
    places = {paths.GATEWAY_FOLDER: "etc", paths.GATEWAY_RUN: "run", paths.GATEWAY_BODIES: "cache"}
    places[paths.USAGE_FOLDER] = "log"
    for name in [*places.values(), "etc/page"]:
        (folder / name).mkdir()
    for name, text in files.items():
        for place, moved in places.items():
            text = text.replace(place, f"{folder}/{moved}")
        text = text.replace(f"user {settings.places.gateway_account};", f"user {getpass.getuser()} root;")
        (folder / "etc" / name).write_text(text)


def _reporter(folder, listener):
    """As under its socket unit: it gets the listener as descriptor 3, and starts again after it has gone idle."""
    listener.bind(f"{folder}/run-report.sock")
    listener.listen()
    loop = f'exec 3<&0; while "$@" <{folder}/etc/{REPORT_FILE}; do :; done'
    argv = ["sh", "-c", loop, "sh", sys.executable, "-c", _REPORTER, folder / "log"]
    return _running(argv, stdin=listener, env={"PYTHONPATH": ROOT / "collections"})


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def local_gateway(users, api_key):
    """`users` and `api_key` are the values of `llm_gateway_users` and `llm_gateway_api_key`."""
    with contextlib.ExitStack() as stack:
        # Not under pytest's folder, as a socket's path must be short.
        folder, received = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))), []
        backends = [stack.enter_context(_engine(model, received)) for model in MODELS]
        settings = Settings(
            api_key=MODELS_KEY,
            gateway_api_key=api_key,
            gateway_users=parse_users("llm_gateway_users", users),
            gateway_listen="127.0.0.1",
            gateway_port=_free_port(),
        )
        _write(folder, backends, settings)
        stack.enter_context(_reporter(folder, stack.enter_context(socket.socket(socket.AF_UNIX))))
        argv = [NGINX / "sbin/nginx", "-e", "stderr", "-g", "daemon off;", "-p", f"{folder}/etc/", "-c", "nginx.conf"]
        nginx = stack.enter_context(_running(argv, env={"TZ": "UTC"}))
        gateway, deadline = Gateway(settings.gateway_port, received), time.monotonic() + 60
        while True:
            assert nginx.poll() is None and time.monotonic() < deadline, "The gateway does not start."
            with contextlib.suppress(ConnectionError):
                gateway.ask("/health")
                break
            time.sleep(0.05)
        yield gateway
