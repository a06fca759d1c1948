"""`make bench`: what loading on request costs, with real llama.cpp. See docs/measurements.md.

The router runs with `--models-max 1`. On a host with cards a wake also asks the driver, which is not measured here.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from figures import median_of_both_orders, report
from testlab import hosts, runs, scenario

HOST = "bench_on_demand"
SMOL = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "variant": "cpu", "context": 1024, "concurrency": 1}
GOALS = {
    "wake_extra_s": "at most 0.5", "swap_ratio": "at most 1.2", "on_demand_tokens_ratio": "at least 0.98",
    "asleep_mib": "at most 0",
}  # fmt: skip


def measure(folder):
    inventory = runs.inventory(folder, HOST)
    half = int(hosts.check(HOST, "grep MemTotal /proc/meminfo").split()[1]) // 2048  # so that two do not fit
    in_turns = {**SMOL, "state": "on_demand", "memory": f"{half}MiB"}
    models = [{**in_turns, "name": "a", "port": 8000}, {**in_turns, "name": "b", "port": 8001}]
    run = runs.run(inventory, llm_models=[*models, {**SMOL, "name": "always", "port": 8002}])
    if run.status:
        sys.exit(run.output)
    hosts.unpack(HOST, hosts.archive("-C", Path(__file__).parent, "on_host.py", "on_demand_on_host.py"), "/opt/bench")
    return json.loads(hosts.check(HOST, "sudo python3 /opt/bench/on_demand_on_host.py"))


if __name__ == "__main__":
    scenario.create(HOST, "bookworm")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            found = measure(Path(scratch))
    finally:
        hosts.down(HOST)
    figures = {
        "wake_extra_s": median(one["ours"] - one["by_hand"] for one in found["wakes"]),
        "swap_ratio": median(one["ours"] / one["router"] for one in found["swaps"]),
        "on_demand_tokens_ratio": median_of_both_orders(found["tokens_ratios"]),
        "asleep_mib": found["asleep_mib"],
    }
    report({**figures, "on_demand": found}, GOALS)
