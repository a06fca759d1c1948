"""As root on a test host: real llama.cpp under our unit and by hand, in turns. Prints the figures as JSON."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROUNDS, TURNS, CLIENTS = 9, 24, 4
UNIT, HAND = 8000, 8001  # their ports


def post(port, path, **body):
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", json.dumps({"temperature": 0, **body}).encode())
    return json.load(urllib.request.urlopen(request))


def speed(port):
    return post(port, "/completion", prompt="Once", n_predict=12, ignore_eos=True)["timings"]["predicted_per_second"]


def speed_ratio(turn):
    """Short and back to back, as a shared machine's own speed drifts by a fifth within seconds."""
    speeds = {port: speed(port) for port in ((UNIT, HAND) if turn % 2 else (HAND, UNIT))}
    return speeds[UNIT] / speeds[HAND]


@contextlib.contextmanager
def under_the_unit():
    """Gives the seconds that its start took."""
    began = time.monotonic()
    subprocess.run(["systemctl", "start", "llm-smol"], check=True)
    yield time.monotonic() - began
    subprocess.run(["systemctl", "stop", "llm-smol"], check=True)


@contextlib.contextmanager
def by_hand(command):
    """Gives the seconds to its first answer."""
    began, argv = time.monotonic(), [str(HAND) if word == str(UNIT) else word for word in command["argv"]]
    with subprocess.Popen(argv, env={**os.environ, **command["env"]}, stderr=subprocess.DEVNULL) as server:
        while True:
            try:
                question = [{"role": "user", "content": "What is the capital of France?"}]
                post(HAND, "/v1/chat/completions", messages=question, max_tokens=16)
                break
            except OSError:
                time.sleep(0.01)
        yield time.monotonic() - began
        server.terminate()


def launcher_mib():
    pid = subprocess.check_output(["systemctl", "show", "llm-smol", "-P", "MainPID"], text=True).strip()
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def one_round(command):
    with under_the_unit() as unit_seconds, by_hand(command) as hand_seconds:
        ratios = [speed_ratio(turn) for turn in range(TURNS)]
        return {"extra_seconds": unit_seconds - hand_seconds, "tokens_ratios": ratios, "mib": launcher_mib()}


def beside_the_hand():
    line = json.loads(subprocess.check_output(["gpulab", "command", "smol", "--json"]))
    subprocess.run(["systemctl", "stop", "llm-smol"], check=True)
    return [one_round(line) for _ in range(ROUNDS)]


def side_by_side():
    """Of two servers that run already, on the same two ports."""
    return [speed_ratio(turn) for turn in range(ROUNDS * TURNS)]


def total_speed(port, turn):
    """Of all clients, from the first request to the last answer."""

    def ask(client):
        return post(port, "/completion", prompt=f"{turn} {client} Once", n_predict=32, ignore_eos=True)

    began = time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool:
        tokens = sum(answer["tokens_predicted"] for answer in pool.map(ask, range(CLIENTS)))
    return tokens / (time.monotonic() - began)


def beside_the_defaults():
    line = json.loads(subprocess.check_output(["gpulab", "command", "smol", "--json"]))
    model, ratios = line["argv"][line["argv"].index("--model") + 1], []
    with by_hand({"argv": [line["argv"][0], "--model", model, "--port", str(HAND)], "env": {}}):
        for turn in range(4 * TURNS):
            speeds = {port: total_speed(port, turn) for port in ((UNIT, HAND) if turn % 2 else (HAND, UNIT))}
            ratios.append(speeds[UNIT] / speeds[HAND])
    return ratios


if __name__ == "__main__":
    measure = {"side-by-side": side_by_side, "defaults": beside_the_defaults, "": beside_the_hand}
    print(json.dumps(measure["".join(sys.argv[1:])]()))
