"""`make test-gpu`: the facts against nvidia-smi, and the launcher against CUDA itself.

Needs a driver, and Python 3.8 or later. It needs no network, systemd, root or pytest. nvidia-ml-py is
taken from this Python or from build/dev, so run `make check` on any connected machine and bring that along.
"""

import ctypes
import itertools
import json
import os
import socket
import subprocess
import sys
import unittest
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATHS = [str(ROOT / "plugins"), *map(str, ROOT.glob("build/dev/lib/*/site-packages"))]
LAUNCHER = f"import sys; sys.path += {PATHS!r}; from module_utils._entry.main import main; main()"
MIB = 2**20


def facts():
    sys.path += PATHS
    import pynvml
    from module_utils._gpu.facts import gather

    return gather(pynvml)


def nvidia_smi(*fields):
    argv = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    return [line.split(", ") for line in subprocess.check_output(argv, text=True).splitlines()]


def cards_that_cuda_sees():
    cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return []
    found = []
    for ordinal in range(count.value):
        device, raw = ctypes.c_int(), ctypes.create_string_buffer(16)
        assert cuda.cuDeviceGet(ctypes.byref(device), ordinal) == cuda.cuDeviceGetUuid(raw, device) == 0
        found.append(f"GPU-{uuid.UUID(bytes=raw.raw)}")
    return found


def engine(port):
    """Answers every request with the cards that it has."""
    body = json.dumps({"choices": [{"text": "Paris"}], "cards": cards_that_cuda_sees()}).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    HTTPServer(("127.0.0.1", port), Handler).serve_forever()


def cards_under_the_launcher(uuids):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    options = [
        "--address=127.0.0.1",
        f"--port={port}",
        "--model=m",
        "--probe=completion",
        *(f"--card={u}" for u in uuids),
    ]
    argv = [sys.executable, "-c", LAUNCHER, "launch", *options, "--", sys.executable, __file__, "engine", port]
    hostile = {**os.environ, "CUDA_DEVICE_ORDER": "FASTEST_FIRST", "CUDA_VISIBLE_DEVICES": "0"}
    with subprocess.Popen(argv, env=hostile, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as launcher:
        try:
            said = list(itertools.takewhile(lambda line: "Serving" not in line, launcher.stdout))
            assert launcher.poll() is None and "failed" not in "".join(said), said
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return json.load(direct.open(f"http://127.0.0.1:{port}", timeout=10))["cards"]
        finally:
            launcher.terminate()


class RealCards(unittest.TestCase):
    def setUp(self):
        self.facts = facts()
        self.assertEqual(self.facts["driver"]["state"], "ok", "this test needs a working NVIDIA driver")
        self.cards = [card for card in self.facts["cards"] if card["state"] != "lost"]
        self.assertTrue(self.cards, "this test needs a card")

    def test_the_facts_agree_with_nvidia_smi(self):
        fields = ("index", "uuid", "name", "compute_cap", "pci.bus_id", "driver_version", "memory.total", "memory.free")
        listed = nvidia_smi(*fields)
        self.assertEqual(len(listed), len(self.cards))
        for card, (*same, address, driver, total, free) in zip(self.cards, listed):
            self.assertEqual(same, [str(card[key]) for key in ("index", "uuid", "name", "compute_capability")])
            self.assertEqual((address.lower()[-12:], driver), (card["pci_address"], self.facts["driver"]["version"]))
            self.assertAlmostEqual(int(total), card["memory"]["total"] / MIB, delta=1)
            self.assertAlmostEqual(int(free), card["memory"]["free"] / MIB, delta=256)

    def test_a_launched_process_sees_exactly_its_cards(self):
        whole = [card["uuid"] for card in self.cards if card["state"] == "ok"]
        for wanted in ([], *([one] for one in whole), whole[-2:]):
            self.assertEqual(cards_under_the_launcher(wanted), wanted)


if __name__ == "__main__":
    engine(int(sys.argv[2])) if sys.argv[1:2] == ["engine"] else unittest.main(verbosity=2)
