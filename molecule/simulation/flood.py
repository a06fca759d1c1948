"""Forty bodies of 20 MB at once, on a gateway: flood.py KEY NAME. Prints their statuses and the peak of memory."""

import contextlib
import http.client
import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KEY, NAME = sys.argv[1:]
BODY = json.dumps({"messages": [{"role": "user", "content": "x" * 20_000_000}], "model": NAME}).encode()


def ask(_: int) -> int:
    connection = http.client.HTTPConnection("127.0.0.1", 4000, timeout=300)
    connection.request("POST", "/v1/chat/completions", BODY, {"Authorization": f"Bearer {KEY}", "X-Echo": "5"})
    return connection.getresponse().status


def memory() -> int:
    """Of all processes of both units, and of the files in /run."""
    lists = [Path(f"/sys/fs/cgroup/system.slice/gpulab-{name}.service/cgroup.procs") for name in ("gateway", "agent")]
    pages = 0
    for pid in " ".join(path.read_text() for path in lists).split():
        with contextlib.suppress(OSError):
            pages += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * 4096 + shutil.disk_usage("/run").used


peak = 0
with ThreadPoolExecutor(40) as pool:
    asked = [pool.submit(ask, number) for number in range(40)]
    while not all(one.done() for one in asked):
        peak = max(peak, memory())
        time.sleep(0.05)
print(json.dumps({"statuses": [one.result() for one in asked], "peak_mib": peak / 2**20}))
