"""`make bench`: the gateway's queue and its affinity, before real llama.cpp. See docs/measurements.md."""

import json
import sys
import tempfile
from pathlib import Path

from figures import report
from testlab import hosts, runs, scenario
from testlab.gateway import as_gateway

HOST = "bench_sharing"
SMOL = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "context": 1024, "concurrency": 2}
TWIN = {**SMOL, "served_names": ["twin"], "args": {"threads": 1}}  # the two work at once, on two cores
MODELS = [
    {**TWIN, "name": "left", "port": 8000},
    {**TWIN, "name": "right", "port": 8001},
    {**SMOL, "name": "one", "port": 8002},
]
GOALS = {"fair_wait_ratio": "at most 1.2", "fair_throughput_ratio": "at least 0.95", "affinity_ratio": "at most 1.1"}

if __name__ == "__main__":
    scenario.create(HOST, "bookworm")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            users = [{"name": name, "key": f"sk-{name}"} for name in ("batch", "student")]
            variables = {
                "llm_models": MODELS,
                "llm_gateway_users": users,
                "llm_mirrors": {"github": "file:///srv/github"},
            }
            run = as_gateway(runs.inventory(Path(scratch), HOST), HOST, Path(scratch), **variables)
        if run.status:
            sys.exit(run.output)
        files = hosts.archive("-C", Path(__file__).parent, "sharing_on_host.py", "-C", hosts.ROOT, "COPYING")
        hosts.unpack(HOST, files, "/opt/bench")
        report(
            found := json.loads(
                hosts.check(HOST, "sudo /etc/gpulab/gateway/python/bin/python /opt/bench/sharing_on_host.py")
            ),
            GOALS,
        )
        print(found["sharing"])
    finally:
        hosts.down(HOST)
