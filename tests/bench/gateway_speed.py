"""`make bench`: the gateway beside LiteLLM's proxy. See docs/measurements.md.

LiteLLM is better known, but the collection does not use it. It installs a proprietary package, takes about 500 MiB,
and without a database answers a missing or wrong key with status 500 or 400.
"""

import json
import tempfile
from pathlib import Path

from figures import report
from testlab import hosts
from testlab.gateway import MODELS, gateway_host

PEER = "litellm[proxy]==1.108.22"
# With a place for each stream.
VARIABLES = {"llm_models": [{**MODELS[0], "concurrency": 64}, *MODELS[1:]]}
GOALS = {
    "gateway_delay_ratio": "at most 0.15", "gateway_rate_ratio": "at least 10", "gateway_peak_mib": "at most 256",
    "gateway_stream_ratio": "at least 5", "gateway_growth": "at most 1.2", "usage_s": "at most 5",
}  # fmt: skip

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        gateway_host(Path(scratch), "bench_gateway", "bookworm", VARIABLES) as gateway,
    ):
        flood = json.loads(gateway.on_host("python3 /opt/simulation/simulation/flood.py sk-staff chat"))
        assert flood["statuses"] == [200] * 40, flood
        files = hosts.archive(
            "-C",
            Path(__file__).parent,
            "gateway_on_host.py",
            "many_models.py",
            "-C",
            hosts.ROOT / "build/dev/bin",
            "uv",
        )
        hosts.unpack(gateway.name, files, "/opt/bench")
        gateway.on_host("sudo apt-get update -qq && sudo apt-get install -qq --no-install-recommends wrk nginx")
        uv = "sudo /opt/bench/uv --quiet --native-tls"
        gateway.on_host(f"{uv} venv /opt/litellm && {uv} pip install --python /opt/litellm '{PEER}'")
        found = json.loads(gateway.on_host("sudo python3 /opt/bench/gateway_on_host.py"))
    figures = {
        "gateway_delay_ratio": found["delay_ms"]["ours"] / found["delay_ms"]["litellm"],
        "gateway_rate_ratio": found["rate"]["ours"] / found["rate"]["litellm"],
        "gateway_peak_mib": flood["peak_mib"],
        "gateway_stream_ratio": found["tokens"]["ours"] / found["tokens"]["litellm"],
        "gateway_growth": found["growth"],
        "usage_s": found["usage_s"],
    }
    report({**figures, "gateway": found}, GOALS)
