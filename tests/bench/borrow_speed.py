"""`make bench`: how long a borrower waits for the card of an idle model. See docs/measurements.md."""

import json
import shlex
import tempfile
from pathlib import Path
from statistics import median

from figures import report
from testlab import hosts, runs, scenario
from testlab.borrowers import add_people, check_as, states

HOST, ROUNDS = "bench_borrow", 9
BORROW = """
import subprocess, time
began = time.time()
print(float(subprocess.check_output(["gpulab", "borrow", "--gpus", "0", "--", "date", "+%s.%N"])) - began)
"""
EXIT = """
import json, subprocess, time
line = json.loads(subprocess.check_output(["gpulab", "command", "m", "--json"]))
engine = subprocess.Popen(line["argv"], env=line["env"])
time.sleep(1.5)
began = time.time()
assert engine.poll() is None
engine.terminate()
engine.wait()
print(time.time() - began)
"""


def seconds(script):
    return json.loads(check_as(HOST, "ann", shlex.join(["python3", "-c", script])))


if __name__ == "__main__":
    scenario.create(HOST, "bookworm", lab="busy")
    try:
        add_people(HOST)
        with tempfile.TemporaryDirectory() as scratch:
            assert runs.run(
                runs.inventory(Path(scratch), HOST),
                llm_engines=[{"name": "stock", "source": {"path": "/opt/stand-in/engine"}}],
                llm_models=[{"name": "m", "model": "/srv/models/Qwen3-8B", "gpus": [0]}],
                llm_lending={"groups": ["research"]},
            ).changed
        waits = []
        for _ in range(ROUNDS):
            runs.eventually(lambda: states(HOST) == {"m": "ready"})
            waits.append(seconds(BORROW))
        hosts.check(HOST, "sudo systemctl stop llm-m")
        exits = [seconds(EXIT) for _ in range(3)]
        report({"borrow_extra_s": median(waits) - median(exits)}, {"borrow_extra_s": "at most 1"})
    finally:
        hosts.down(HOST)
