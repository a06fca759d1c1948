"""No unit that takes requests can write to the system, gain rights, or look into homes and other models."""

import re

import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import Settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.gateway import gateway_code
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.services import agent_spec
from planning import Lab
from simulation.hardware import RTX3090, cards

CONFINED = {
    "NoNewPrivileges": "yes",
    "ProtectSystem": "strict",
    "ProtectHome": "tmpfs",
    "PrivateTmp": "yes",
    "ProtectControlGroups": "yes",
    "ProtectKernelModules": "yes",
    "ProtectKernelTunables": "yes",
    "RestrictSUIDSGID": "yes",
    "UMask": "0077",
}
UNPRIVILEGED = {"User": "gpulab", "CapabilityBoundingSet": ""}
APART = {"PrivateUsers": "yes", "CacheDirectoryMode": "0700"}  # as all models have one account


def in_force(unit, names):
    """Of two lines, systemd takes the last."""
    found = dict(re.findall(r"(?m)^(\w+)=(.*)$", unit))
    return {name: found.get(name) for name in names}


@pytest.mark.parametrize("systemd", [245, 252])
@pytest.mark.parametrize("state", ["started", "on_demand"])
def test_a_models_unit(systemd, state):
    unit = Lab(cards(RTX3090), systemd=systemd).plan({"model": "/srv/models/Qwen3-0.6B", "state": state})["m"]["unit"]
    wanted = CONFINED | UNPRIVILEGED | APART
    assert in_force(unit, wanted) == wanted
    assert "\nTemporaryFileSystem=/var/cache/gpulab:ro\n" in unit and "\nSystemCallFilter=@system-service\n" in unit


@pytest.mark.parametrize("name", ["gateway", "agent"])
def test_the_gateway_and_the_agent_are_confined_and_capped(name):
    codes = gateway_code("g", Settings(), "v1"), agent_spec(Settings().places, "v1", 4001, ["g"], ["192.0.2.1"])["code"]
    unit = codes[name == "agent"]["units"][f"gpulab-{name}.service"]
    # Whoever reaches the socket in its runtime folder can ask it things.
    wanted = CONFINED | {"User": f"gpulab-{name}", "RuntimeDirectoryMode": "0700", "CapabilityBoundingSet": ""}
    if name == "gateway":  # its logs tell who asked when
        wanted |= {"LogsDirectoryMode": "0750", "CacheDirectoryMode": "0700", "StateDirectoryMode": "0700"}
    assert in_force(unit, wanted) == wanted and re.search(r"(?m)^MemoryMax=\dG$", unit)
