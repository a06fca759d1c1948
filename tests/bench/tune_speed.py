"""`make bench`: what `tune` recommends, beside trying every combination of its candidates. See docs/measurements.md."""

import itertools
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from ansible_collections.gpulab.llm.plugins.plugin_utils._changes.runtime import runtime_digest
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import parse_settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.repositories import Repositories
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.steps import read_surveyed
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.survey_request import survey_request
from ansible_collections.gpulab.llm.plugins.plugin_utils._run.hosts import hub_of
from ansible_collections.gpulab.llm.plugins.plugin_utils._tuning.subject import Subject
from ansible_collections.gpulab.llm.plugins.plugin_utils._tuning.trials import HostBench, label
from figures import report
from testlab import hosts, runs, scenario

HOST, USE, RIVALS, TURNS = "bench_tune", "agents", 2, 3
MODEL = {
    "name": "m",
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "variant": "cpu",
    "context": 1024,
    "concurrency": 1,
}
VARIABLES = {"llm_models": [MODEL]}
GOALS = {"tune_quality": "at least 0.95", "tune_cost": "at most 0.35", "tune_gain": "above 1.0"}


def call(name, **arguments):
    argv = ["ssh", "-F", hosts.ssh_config(HOST), HOST, "sudo python3 -I /opt/gpulab/runtime/current call"]
    asked = json.dumps({"name": name, "arguments": arguments, "check_mode": False})
    return json.loads(subprocess.run(argv, input=asked, capture_output=True, text=True, check=True).stdout)


def deployed_subject():
    settings = parse_settings(VARIABLES, HOST)[0]
    survey = json.loads(call("survey.answer", request=survey_request(settings), key_digests={})["survey"])
    sources = (lambda given: Repositories(hub_of(given))), None, runtime_digest()
    return Subject("m", read_surveyed(HOST, settings, survey, *sources, applying=True), VARIABLES)


def play(inventory, playbook, **variables):
    if (run := runs.run(inventory, playbook, **VARIABLES, **variables)).status:
        sys.exit(run.output)
    return run


def main(folder):
    inventory = runs.inventory(folder, HOST)
    play(inventory, "site")
    began = time.monotonic()
    print(play(inventory, "tune", llm_tune="m", llm_tune_for=USE, llm_tune_to=str(folder / "found.json")).printed)
    tuning_seconds, best = time.monotonic() - began, json.loads((folder / "found.json").read_text())["best"]

    subject = deployed_subject()
    bench = HostBench(subject, USE, 4 * 3600, call, lambda _: None)
    choices = [[None, *itertools.chain(*one.series)] for one in subject.parameters(USE) if not one.changes_answers]
    space = [edits for chosen in itertools.product(*choices) if bench.planned(edits := tuple(filter(None, chosen)))]
    recommended = next(edits for edits in space if bench.planned(edits).keys == best)

    def seconds_of(edits):
        found = bench.measure(edits, math.inf, 0)
        return math.inf if found["failure"] else found["seconds"]

    began = time.monotonic()
    bench.begin()
    once = {edits: seconds_of(edits) for edits in space}
    all_seconds = time.monotonic() - began
    finalists = dict.fromkeys([(), recommended, *sorted(once, key=once.get)[:RIVALS]])
    rounds = [{edits: seconds_of(edits) for edits in finalists} for _ in range(TURNS)]
    bench.end()
    afresh = {edits: median(one[edits] for one in rounds) for edits in finalists}
    figures = {
        "tune_quality": min(afresh.values()) / afresh[recommended],
        "tune_cost": tuning_seconds / all_seconds,
        "tune_gain": afresh[()] / afresh[recommended],
        "tune": {"settings": len(space), "seconds": [tuning_seconds, all_seconds], "best": best},
    }
    report(figures, GOALS)
    print(f"{len(space)} settings in {all_seconds:.0f} s, and tune in {tuning_seconds:.0f} s")
    print(*(f"{seconds:.2f} s  {label(edits)}" for edits, seconds in afresh.items()), sep="\n")


if __name__ == "__main__":
    scenario.create(HOST, "bookworm")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
    finally:
        hosts.down(HOST)
