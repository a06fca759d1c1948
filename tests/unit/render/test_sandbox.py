"""Which cards, keys and files a model's unit can reach."""

import pytest
from planning import Lab
from simulation.hardware import RTX3090, cards

M = "/srv/models/"
A = {"name": "a", "model": M + "Qwen3-8B", "gpus": [1], "port": 9001}
SMALL = {"model": "/srv/models/Qwen3-0.6B"}


@pytest.fixture
def lab():
    lab = Lab(cards(RTX3090, RTX3090, RTX3090))
    lab.hub["org/repo", "main"] = ("1" * 40, "Qwen3-0.6B")
    return lab


def unit(systemd=252, **variables):
    return Lab(cards(RTX3090, RTX3090), systemd=systemd).plan({**SMALL, "gpus": [1]}, **variables)["m"]["unit"]


def test_a_unit_wants_its_disk_and_does_not_require_it(lab):
    lab.found["mounts"] = ["/proc", "/srv", "/srv/mod", "/srv/models/Qwen3-8B"]
    unit = lab.plan([A])["a"]["unit"]
    assert "RequiresMountsFor" not in unit and f"--weights={M}Qwen3-8B/config.json " in unit
    assert all(f"{name}=srv.mount srv-models-Qwen3\\x2d8B.mount\n" in unit for name in ("Wants", "After"))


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
