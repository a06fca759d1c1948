"""A new model of the lab never pushes a deployed one to other cards."""

import pytest
from labs import Hosts, entry
from simulation.hardware import A6000, RTX3090

LARGE = entry("large", "DeepSeek-V2-Lite")  # of these cards, it needs the A6000


@pytest.fixture(params=["started", "on_demand"])
def chat(request):
    return entry("chat", "Qwen3-8B", state=request.param)


@pytest.fixture
def hosts(chat):
    hosts = Hosts(a=[A6000, RTX3090])
    assert hosts.apply([chat]).hosts["a"].cards("chat") == [0]
    return hosts


def test_it_is_refused_until_the_deployed_one_is_refreshed(hosts, chat):
    (error,) = hosts.plan([chat, LARGE]).errors
    assert "llm_refresh=chat" in error
    plan = hosts.plan([chat, LARGE], llm_refresh="chat").hosts["a"]
    assert (plan.cards("large"), plan.cards("chat")) == ([0], [1])


def test_it_goes_to_a_host_that_has_room(hosts, chat):
    hosts.add("b", [A6000])
    placed = hosts.plan([chat, LARGE])
    assert placed.where == {"chat": "a", "large": "b"} and not placed.hosts["a"].changes.stop
