"""`make bench`: re-runs, starts and the launcher's cost, on test hosts over SSH. See docs/measurements.md.

Each model has files of its own, with the dimensions of Qwen3-0.6B. Servers that are compared run at once and take turns
with short answers, because a VM's own speed drifts by a fifth within seconds.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import yaml
from figures import median_of_both_orders, report
from testlab import hosts, scenario

HERE = Path(__file__).parent
NAMES = [f"bench{number}" for number in range(20)]
ROUNDS, ROUNDS_OF_SHORT_RUNS = 5, 25
GOALS = {
    "rerun_ratio": "at most 0.1", "rerun_limit": "at most 1.6", "rerun_growth": "at most 1.25",
    "fleet_growth": "at most 10", "ready_extra_s": "at most 0.5", "tokens_ratio": "at least 0.98",
    "boot_ratio": "at most 1.3", "launcher_mib": "at most 25",
}  # fmt: skip
STAND_IN = [{"name": "sm70", "source": {"path": "/opt/stand-in/engine"}}]


def models(count, **more):
    """Each with files of its own, two to a card from the seventeenth on."""
    return [
        {"name": f"m{n}", "model": f"/srv/bench/{n}", "gpus": [n % 16], "port": 9000 + n, **more} for n in range(count)
    ]


class Play:
    def __init__(self, folder, names, playbook=hosts.ROOT / "site.yml", gateway=None, own=None, **variables):
        entries = {name: {"ansible_ssh_common_args": f"-F {hosts.ssh_config(name)}"} for name in names}
        entries = {name: entry | (own or {}).get(name, {}) for name, entry in entries.items()}
        inventory = folder / f"{len(list(folder.iterdir()))}.yml"
        group = {"hosts": entries, "vars": {"llm_engines": STAND_IN, **variables}}
        gateways = {"llm_gateway": {"hosts": {gateway: None}}} if gateway else {}
        inventory.write_text(yaml.safe_dump({"all": {**group, "children": gateways}}))
        self._argv = ["ansible-playbook", "-i", inventory, playbook]
        self._run()

    def _run(self):
        done = subprocess.run(self._argv, cwd=hosts.ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        return done.stdout

    def unchanged(self):
        began = time.monotonic()
        recap = self._run().rpartition("PLAY RECAP")[2]
        assert recap.count("changed=0 ") == recap.count("changed=") > 0, recap
        return time.monotonic() - began


def in_turns(count=ROUNDS, /, **trials):
    """Medians, with the trials interleaved so that a busy moment hits them alike."""
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(count)]
    return {name: median(figures[name] for figures in rounds) for name in trials}


def start_seconds(count):
    units = " ".join(f"llm-m{n}" for n in range(count))
    clock = "date +%s.%N"
    began, ended = hosts.check(
        NAMES[0], f"sudo sh -c 'systemctl stop llm-m*; {clock}; systemctl start {units}; {clock}'"
    ).split()
    return float(ended) - float(began)


def measure(folder, add_host):
    for name in NAMES[:4]:
        add_host(name)
    ours = Play(folder, NAMES[:1], llm_models=models(8, env={"STANDIN_SECONDS": 5})).unchanged
    seconds = in_turns(
        ROUNDS_OF_SHORT_RUNS,
        ours_8=ours,
        ping=Play(folder, NAMES[:1], HERE / "ping.yml").unchanged,
        ours_1=Play(folder, NAMES[2:3], llm_models=models(1)).unchanged,
        ours_32=Play(folder, NAMES[3:4], llm_models=models(32)).unchanged,
    )
    seconds |= in_turns(
        beside_plain=ours,
        plain_8=Play(folder, NAMES[1:2], HERE / "baseline.yml", plain_models=models(8)).unchanged,
    )
    seconds |= in_turns(start_8=lambda: start_seconds(8), start_1=lambda: start_seconds(1))
    hosts.check(NAMES[1], "sudo systemctl stop 'plain-*'")
    for name in NAMES[2:4]:
        hosts.check(name, "sudo systemctl stop 'llm-*'")

    smol = {
        "name": "smol",
        "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "variant": "cpu",
        "context": 1024,
        "concurrency": 1,
        "port": 8000,
    }
    Play(folder, NAMES[:1], llm_models=[smol])
    hosts.unpack(NAMES[0], hosts.archive("-C", HERE, "on_host.py"), "/opt/bench")
    rounds = json.loads(hosts.check(NAMES[0], "sudo python3 /opt/bench/on_host.py"))

    for name in NAMES[4:]:
        add_host(name)
    seconds |= in_turns(
        hosts_20=Play(folder, NAMES, llm_models=models(1)).unchanged,
        hosts_2=Play(folder, NAMES[:2], llm_models=models(1)).unchanged,
    )
    return {
        "rerun_ratio": seconds["beside_plain"] / seconds["plain_8"],
        "rerun_limit": seconds["ours_8"] / seconds["ping"],
        "rerun_growth": seconds["ours_32"] / seconds["ours_1"],
        "fleet_growth": seconds["hosts_20"] / seconds["hosts_2"],
        "ready_extra_s": median(one["extra_seconds"] for one in rounds),
        "tokens_ratio": median_of_both_orders([ratio for one in rounds for ratio in one["tokens_ratios"]]),
        "boot_ratio": seconds["start_8"] / seconds["start_1"],
        "launcher_mib": max(one["mib"] for one in rounds),
        "seconds": seconds,
        "rounds": rounds,
    }


def main():
    with contextlib.ExitStack() as stack:

        def add_host(name):
            stack.callback(hosts.down, name)
            scenario.create(name, "bookworm", lab="offline")
            copies = "for n in $(seq 0 31); do cp -r --sparse=always /srv/models/Qwen3-0.6B /srv/bench/$n; done"
            hosts.check(name, f"sudo sh -c 'mkdir /srv/bench; {copies}'")

        figures = measure(Path(stack.enter_context(tempfile.TemporaryDirectory())), add_host)
    report(figures, GOALS)
    print(*(f"{name} {value:.2f} s" for name, value in figures["seconds"].items()), sep=", ")


if __name__ == "__main__":
    main()
