"""As root on a test host: real llama.cpp under our unit and by hand, in turns. Prints the figures as JSON."""

import json
import os
import re
import subprocess
import time
import urllib.request
from pathlib import Path

PAIRS = 9


def post(path, **body):
    request = urllib.request.Request(f"http://127.0.0.1:8000{path}", json.dumps({"temperature": 0, **body}).encode())
    return json.load(urllib.request.urlopen(request))


def speed():
    return post("/completion", prompt="Once", n_predict=256, ignore_eos=True)["timings"]["predicted_per_second"]


def under_the_unit():
    began = time.monotonic()
    subprocess.run(["systemctl", "start", "llm-smol"], check=True)
    seconds, tokens = time.monotonic() - began, speed()
    pid = subprocess.check_output(["systemctl", "show", "llm-smol", "-P", "MainPID"], text=True).strip()
    resident = int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
    subprocess.run(["systemctl", "stop", "llm-smol"], check=True)
    return {"seconds": seconds, "tokens": tokens, "mib": resident}


def by_hand(command):
    began = time.monotonic()
    with subprocess.Popen(command["argv"], env={**os.environ, **command["env"]}, stderr=subprocess.DEVNULL) as server:
        while True:
            try:
                question = [{"role": "user", "content": "What is the capital of France?"}]
                post("/v1/chat/completions", messages=question, max_tokens=16)
                break
            except OSError:
                time.sleep(0.01)
        seconds, tokens = time.monotonic() - began, speed()
        server.terminate()
    return {"seconds": seconds, "tokens": tokens}


if __name__ == "__main__":
    line = json.loads(subprocess.check_output(["gpulab", "command", "smol", "--json"]))
    subprocess.run(["systemctl", "stop", "llm-smol"], check=True)
    print(json.dumps([{"unit": under_the_unit(), "hand": by_hand(line)} for _ in range(PAIRS)]))
