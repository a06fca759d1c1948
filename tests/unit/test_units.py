import os

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._survey.access import Account, binds_for, obstacle
from planning import Lab
from simulation.hardware import RTX3090, cards

SMALL = {"model": "/srv/models/Qwen3-0.6B"}
STRANGER = Account("gpulab", os.getuid() + 1, frozenset())


def unit(systemd=252, **variables):
    return Lab(cards(RTX3090, RTX3090), systemd=systemd).plan({**SMALL, "gpus": [1]}, **variables)["m"]["unit"]


def test_the_kernel_allows_only_its_own_card():
    own, other = (card.uuid for card in reversed(cards(RTX3090, RTX3090)))
    assert f"DevicePolicy=closed\nDeviceAllow=/dev/gpulab/{own} rw" in unit() and other not in unit()


def test_the_device_filter_can_be_turned_off_whole():
    assert not any(word in unit(llm_device_filter=False) for word in ("DevicePolicy", "DeviceAllow", "ProtectClock"))


def test_systemd_245_gets_nothing_that_it_does_not_know():
    assert "LoadCredential=" in unit(llm_api_key="k")
    old = unit(245, llm_api_key="k")
    assert (
        "EnvironmentFile=/etc/gpulab/keys/llm-m.service" in old
        and "LoadCredential" not in old
        and "ProtectProc" not in old
    )


def test_what_it_needs_under_home_is_bound_in():
    lab = Lab(cards(RTX3090))
    lab.named = {"/home/a/chat 1.jinja": 1, "/srv/plain": 1}
    args = {"chat-template": "/home/a/chat 1.jinja", "lora-modules": "x=/srv/plain"}
    variants = [{"name": "stock", "source": {"path": "/home/a/venv/bin/vllm"}}]
    text = lab.plan({**SMALL, "args": args}, llm_engines=variants)["m"]["unit"]
    binds = [line.partition("=")[2] for line in text.splitlines() if line.startswith("BindReadOnlyPaths")]
    assert binds == ["/home/a/venv", '-"/home/a/chat 1.jinja"']


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model").mkdir(0o755)
    (tmp_path / "blob").touch(0o644)
    (tmp_path / "model/weights").symlink_to("../blob")
    assert tmp_path.is_relative_to("/tmp")  # which units cannot see, like a home
    return tmp_path / "model"


def test_links_that_leave_the_folder_are_bound_too(model):
    assert binds_for(model, ["weights"], whole_folder=True) == [str(model.parent / "blob"), str(model)]


@pytest.mark.parametrize(("closed", "mode"), [("../blob", 0o640), (".", 0o750)])
def test_what_the_account_cannot_read_is_named(model, closed, mode):
    assert obstacle(STRANGER, model, ["weights"], whole_folder=True) is None  # though the folders above are closed
    (model / closed).chmod(mode)
    assert f"cannot read {(model / closed).resolve()}" in obstacle(STRANGER, model, ["weights"], whole_folder=True)
    member = STRANGER._replace(groups=frozenset({model.stat().st_gid}))
    assert obstacle(member, model, ["weights"], whole_folder=True) is None
