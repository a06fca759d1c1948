"""The model key `systemd`."""

import pytest
from planning import Lab
from readers import unit_settings
from simulation.hardware import RTX3090, cards

SMALL = {"model": "/srv/models/Qwen3-0.6B"}


def plan(systemd):
    return Lab(cards(RTX3090)).plan({**SMALL, "systemd": systemd})


def test_they_follow_ours_in_the_service_section():
    result = plan({"MemoryMax": "64G", "cpu_quota": "400%", "Nice": 5, "RestartSec": 9, "IPAccounting": True})
    settings = unit_settings(result["m"]["unit"].partition("[Service]")[2].partition("[Install]")[0])
    assert not result.problems and settings[-5:] == [
        ("MemoryMax", "64G"), ("CPUQuota", "400%"), ("Nice", "5"), ("RestartSec", "9"), ("IPAccounting", "yes"),
    ]  # fmt: skip


def test_a_list_gives_several_lines_and_an_empty_text_resets():
    assert "\nExecStopPost=\nExecStopPost=/bin/a b\n" in plan({"ExecStopPost": ["", "/bin/a b"]})["m"]["unit"]


def test_an_edit_restarts_the_model():
    lab = Lab(cards(RTX3090))
    lab.apply(SMALL)
    assert lab.plan({**SMALL, "systemd": {"MemoryMax": "1G"}}).changes.stop == ["llm-m.service"]


@pytest.mark.parametrize(
    ("setting", "loosens"),
    [
        ({"ProtectHome": False}, True),
        ({"User": "root"}, True),
        ({"SystemCallFilter": "@mount"}, True),
        ({"ExecStartPre": "-+/bin/true"}, True),
        ({"ReadWritePaths": "/srv"}, True),
        ({"ExecStartPre": "/bin/true"}, False),
        ({"SystemCallFilter": "~@resources"}, False),
        ({"ProtectHome": True}, False),
    ],
)
def test_what_loosens_the_sandbox_gets_a_warning(setting, loosens):
    assert ("loosens" in plan(setting).warnings("exposure")) == loosens


def test_resetting_any_setting_of_the_sandbox_gets_a_warning():
    unit = Lab(cards(RTX3090)).plan(SMALL, llm_allow_from="10.0.0.1")["m"]["unit"]
    sandbox = unit_settings(unit[unit.index("IPAddressDeny") : unit.index("[Install]")])
    quiet = {name for name, _ in sandbox if not plan({name: ""}).warnings("exposure")}
    # Emptied, the first three allow less, and the last ends the process in place of an error.
    assert len(sandbox) > 25 and quiet == {
        "IPAddressAllow",
        "DeviceAllow",
        "CapabilityBoundingSet",
        "SystemCallErrorNumber",
    }


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"MemoryMaxx": "1G"}, "Did you mean `MemoryMax`?"),
        ({"Nice": "5\nUser=root"}, "line break"),
        ({"Nice": "5\\"}, "backslash"),
        ({"[Unit]\nX": 1}, "no setting"),
        ({"ExecStart": "/bin/sh"}, "Use `args`"),
        ({"UMask": 23}, "needs quotes"),
        ({"Nice": None}, "Give it a value"),
        ({"Environment": "A=1 HF_TOKEN=x"}, "llm_hf_token"),
        ("MemoryMax=1G", "must be a mapping"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(setting, words):
    assert words in plan(setting).refusal("input")


def test_a_setting_of_a_later_systemd_is_written_with_a_warning():
    result = plan({"BPFDelegateWholeThing": 1})
    assert "BPFDelegateWholeThing=1" in result["m"]["unit"] and "may ignore it" in result.warnings("input")
