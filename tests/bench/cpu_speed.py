"""`make bench`: our defaults on a CPU, beside llama-server's own and a native build. See docs/measurements.md.

For `defaults_ratio`, the other server gets only `--model`, and each client asks for 32 tokens. For `cpu_ratio`, the
same source and compilers make the native build, and both serve the model in float16.
"""

import json
import sys
import tempfile
from pathlib import Path

from figures import median_of_both_orders, report
from testlab import hosts, runs, scenario

HOST = "bench_cpu"
LISTED = {"name": "smol", "model": "HuggingFaceTB/SmolLM2-135M-Instruct"}
SMOL = {**LISTED, "context": 1024, "concurrency": 1, "port": 8000}
# With the same compilers and source. llama.cpp cannot load a native backend late, so that is linked in.
NATIVE = {"name": "native", "based_on": "cpu-native", "build_args": {"GGML_NATIVE": True, "GGML_BACKEND_DL": False}}


def measure(key, goal, how, **variables):
    with tempfile.TemporaryDirectory() as scratch:
        run = runs.run(runs.inventory(Path(scratch), HOST), llm_mirrors={"github": "file:///srv/github"}, **variables)
    if run.status:
        sys.exit(run.output)
    hosts.unpack(HOST, hosts.archive("-C", Path(__file__).parent, "on_host.py"), "/opt/bench")
    ratios = json.loads(hosts.check(HOST, f"sudo python3 /opt/bench/on_host.py {how}"))
    report({key: median_of_both_orders(ratios), f"{key}s": ratios}, {key: goal})


if __name__ == "__main__":
    scenario.create(HOST, "bookworm")
    try:
        measure("defaults_ratio", "at least 1.0", "defaults", llm_models=[LISTED])
        both = [SMOL, {**SMOL, "name": "native", "variant": "native", "port": 8001}]
        measure("cpu_ratio", "at least 0.9", "side-by-side", llm_models=both, llm_engines=[NATIVE])
    finally:
        hosts.down(HOST)
