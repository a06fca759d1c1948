"""What a unit gives its launcher, so that a drain and an eviction go as planned."""

import re

import pytest
from planning import Lab
from simulation.hardware import GIB, RTX3090, cards

SMALL = {"model": "/srv/models/Qwen3-0.6B"}


@pytest.mark.parametrize("state", ["started", "on_demand"])
@pytest.mark.parametrize(("keys", "seconds"), [({}, 120), ({"drain_timeout": 3000}, 3000)])
def test_systemd_waits_longer_than_the_drain_and_signals_only_the_launcher(state, keys, seconds):
    unit = Lab(cards(RTX3090)).plan({**SMALL, "state": state, **keys})["m"]["unit"]
    assert f" --drain-timeout={seconds} " in unit
    assert int(re.findall(r"(?m)^TimeoutStopSec=(\d+)$", unit)[-1]) > seconds
    assert re.findall(r"(?m)^KillMode=(.*)$", unit) == ["mixed"]


def test_the_launcher_is_told_the_margin_of_its_engine():
    assert f" --margin={GIB} " in Lab(cards(RTX3090)).plan({**SMALL, "state": "on_demand"})["m"]["unit"]
