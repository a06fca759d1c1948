"""Prometheus and its checker, which `make build/prometheus/ready` installs."""

import contextlib
import json
import subprocess
import urllib.parse
import urllib.request

from .hosts import ROOT, free_port

PROGRAMS = ROOT / "build/prometheus/usr/bin"


def run(*words, text=""):
    return subprocess.run([PROGRAMS / "promtool", *words], input=text, capture_output=True, text=True, check=False)


def check(*words, text=""):
    return run("check", *words, text=text)


@contextlib.contextmanager
def prometheus(folder, config):
    """Gives a function for a query's series, which are none until the server has started."""

    def query(expression):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with contextlib.suppress(OSError), urllib.request.urlopen(url) as answer:
            return json.load(answer)["data"]["result"]
        return []

    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    argv = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen([PROGRAMS / "prometheus", *argv], cwd=folder) as server:
        try:
            yield query
        finally:
            server.kill()


def parses(metrics):
    """Status 3 is for advice on names alone: both engines put a colon in theirs."""
    return check("metrics", text=metrics + "\n").returncode in (0, 3)
