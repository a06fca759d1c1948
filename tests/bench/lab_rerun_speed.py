"""`make bench`: an unchanged run of a lab's list, with a gateway and its users. See docs/measurements.md."""

import contextlib
import tempfile
from pathlib import Path

from figures import report
from lab_speed import HERE, ROUNDS_OF_SHORT_RUNS, Play, in_turns
from testlab import hosts, scenario

NAMES = [f"rerun{number}" for number in range(3)]
LAB = {
    "llm_api_key": "sk-models",
    "llm_lab_models": [{"name": f"m{n}", "model": "/srv/models/Qwen3-0.6B", "among": NAMES[n % 3]} for n in range(12)],
    "llm_gateway_users": [{"name": f"user{n}", "key": f"sk-{n:032}"} for n in range(50)],
}


def main():
    with contextlib.ExitStack() as stack:
        for name in NAMES:
            stack.callback(hosts.down, name)
            scenario.create(name, "bookworm", lab="offline")
        hosts.link(*NAMES)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        addresses = {name: {"llm_address": f"192.0.2.{number}"} for number, name in enumerate(NAMES, 1)}
        seconds = in_turns(
            ROUNDS_OF_SHORT_RUNS,
            lab=Play(folder, NAMES, gateway=NAMES[0], own=addresses, **LAB).unchanged,
            lab_ping=Play(folder, NAMES, HERE / "ping.yml").unchanged,
        )
    report({"lab_rerun_limit": seconds["lab"] / seconds["lab_ping"]}, {"lab_rerun_limit": "at most 2.0"})
    print(*(f"{name} {value:.2f} s" for name, value in seconds.items()), sep=", ")


if __name__ == "__main__":
    main()
