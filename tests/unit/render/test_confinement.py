"""No unit that takes requests can write to the system, gain rights, or look into homes and other models."""

import re

import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import Settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.gateway import gateway_units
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


def test_the_gateways_units():
    units = gateway_units("http://g", Settings())
    # The sockets in its runtime folder lead to the models with no key, and its logs tell who asked when.
    closed = {"RuntimeDirectoryMode": "0750", "LogsDirectoryMode": "0770", "CacheDirectoryMode": "0750"}
    assert in_force(units["gpulab-gateway.service"], CONFINED | closed) == CONFINED | closed
    assert in_force(units["gpulab-gateway-report.service"], CONFINED) == CONFINED
    # It believes what it is told about the user.
    assert in_force(units["gpulab-gateway-report.socket"], ["SocketMode"]) == {"SocketMode": "0660"}
