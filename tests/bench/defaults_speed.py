"""`make bench`: a model that is merely listed, beside llama-server with only a model. docs/speed.md has the method."""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from figures import report
from testlab import hosts, runs, scenario

HOST = "bench_defaults"
SMOL = {"name": "smol", "model": "HuggingFaceTB/SmolLM2-135M-Instruct"}


def measure(folder):
    run = runs.run(runs.inventory(folder, HOST), llm_models=[SMOL], llm_mirrors={"github": "file:///srv/github"})
    if run.status:
        sys.exit(run.output)
    hosts.unpack(HOST, hosts.archive("-C", Path(__file__).parent, "on_host.py"), "/opt/bench")
    return json.loads(hosts.check(HOST, "sudo python3 /opt/bench/on_host.py defaults"))


if __name__ == "__main__":
    scenario.create(HOST, "bookworm")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            ratios = measure(Path(scratch))
    finally:
        hosts.down(HOST)
    report({"defaults_ratio": median(ratios), "defaults_ratios": ratios}, {"defaults_ratio": "at least 1.0"})
