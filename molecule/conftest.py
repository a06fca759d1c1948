"""Fixtures for the scenarios' tests. `host` is testinfra's."""

import functools
import json
import os
from pathlib import Path

import pytest
import yaml
from testlab import runs

INVENTORY = Path(os.environ["MOLECULE_SCENARIO_DIRECTORY"], "inventory")


@pytest.fixture
def name(host):
    return host.backend.get_hostname()


@pytest.fixture(scope="session")
def inventory():
    return INVENTORY


@pytest.fixture
def play():
    """`play("site", "--check", llm_models=...)` runs a playbook on the scenario's inventory."""
    return functools.partial(runs.run, INVENTORY)


@pytest.fixture
def models(name):
    """A fresh copy of the scenario's `llm_models`."""
    files = [yaml.safe_load(path.read_text())["all"]["hosts"][name] for path in sorted(INVENTORY.glob("*.yml"))]
    return [variables["llm_models"] for variables in files if "llm_models" in variables][-1]


@pytest.fixture
def invocations(host):
    """By running model unit, an id that changes whenever it starts."""

    def read():
        shown = host.check_output(
            "systemctl show 'llm-*.service' --state=active --property=Id,InvocationID --value"
        ).split()
        return {unit: run for pair in zip(shown[::2], shown[1::2], strict=True) for run, unit in [sorted(pair)]}

    return read


@pytest.fixture
def eventually():
    return runs.eventually


@pytest.fixture
def doctor(host):
    """What `gpulab doctor` says. Its exit status must agree with that."""

    def ask():
        result = host.run("sudo gpulab doctor")
        assert result.rc == any(line.startswith("Error: ") for line in result.stdout.splitlines()), result
        return runs.unwrapped(result.stdout)

    return ask


@pytest.fixture
def status(host):
    """By model, what `systemctl status` says."""
    return lambda model: host.run(f"sudo systemctl status --full llm-{model}").stdout


@pytest.fixture
def driver(host):
    """Changes the simulated driver; see simulation/kernel.py."""
    command = "cd /opt/simulation && sudo python3 -B -m simulation.kernel %s"
    return lambda **settings: host.check_output(command, json.dumps(settings))


@pytest.fixture
def placement(host):
    """What the stand-in engine on a port says about itself."""
    return lambda port: json.loads(
        host.check_output(f"curl -fsS --retry 20 --retry-all-errors --retry-delay 1 localhost:{port}/placement")
    )
