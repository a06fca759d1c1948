"""Engines that die, hang or share cards."""

import itertools
import re
import time

import pytest
from testlab import hosts


@pytest.fixture
def no_failures(host):
    """A unit counts its failures until it is stopped, and those of earlier tests would lengthen its pauses."""
    host.check_output("sudo systemctl restart llm-a")


@pytest.mark.usefixtures("no_failures")
def test_an_engine_that_ends_with_status_0_comes_back_and_leaves_no_worker(doctor, host, all_up, eventually, restarted):
    before = all_up()
    worker = host.check_output("curl -sS localhost:9001/become/dead")
    assert eventually(lambda: restarted(before)) == {"a"} and not host.file(f"/proc/{worker}").exists
    assert "Last: The engine exited with status 0." in doctor()


@pytest.mark.usefixtures("no_failures")
def test_pauses_grow_while_it_keeps_dying(host, all_up, eventually, restarted):
    since = host.check_output("sleep 1; date +@%s")
    for _ in range(3):
        before = all_up()
        host.check_output("curl -sS localhost:9001/become/dead")
        eventually(lambda before=before: restarted(before))
    log = host.check_output(f"sudo journalctl --since={since} -u llm-a")
    pauses = re.findall(r"a pause of (\d+) s, after (\d+) failures. The engine exited with status 0", log)
    assert pauses == [("20", "2"), ("40", "3")]


def test_a_hung_engine_is_restarted_and_a_busy_or_idle_one_is_not(
    doctor, host, play, models, invocations, eventually, restarted
):
    small = {"model": "/srv/models/Qwen3-0.6B", "gpus": [1], "hang_timeout": 5}
    gguf = {**models[0], "hang_timeout": 5, "context": 1024}
    specs = [{**small, "name": name, "port": 9100 + n} for n, name in enumerate(("idle", "busy", "hung"))]
    specs += [{**gguf, "name": name, "port": 9103 + n} for n, name in enumerate(("busy-gguf", "hung-gguf"))]
    assert play("site", llm_models=specs).changed
    before = invocations()
    for spec in specs:
        host.check_output(f"curl -sS localhost:{spec['port']}/become/{spec['name'][:4].replace('idle', 'well')}")
    eventually(lambda: restarted(before) >= {"hung", "hung-gguf"})
    time.sleep(6)
    assert restarted(before) == {"hung", "hung-gguf"} and len(invocations()) == 5
    assert "model hung: It was restarted 1 times. Last: The engine hangs" in doctor()


@pytest.mark.parametrize("event", ["a boot", "a start", "a crash"])
def test_loads_never_overlap_where_card_sets_do(host, name, play, placement, invocations, eventually, restarted, event):
    cards = {"x": [1], "y": [1, 2], "z": [2, 1], "w": [2]}
    slow = {"model": "/srv/models/Qwen3-0.6B", "env": {"STANDIN_SECONDS": 1}}
    assert (
        play(
            "site", llm_models=[{**slow, "name": m, "gpus": cards[m], "port": 9200 + n} for n, m in enumerate(cards)]
        ).status
        == 0
    )
    before = invocations()
    if event == "a boot":
        hosts.reboot(name)
    elif event == "a start":
        host.check_output("sudo systemctl stop 'llm-*' && sudo systemctl start llm-z llm-y llm-x llm-w")
    else:
        host.check_output("sudo systemctl kill --signal=KILL 'llm-*'")
    eventually(lambda: restarted(before) == set(cards))
    for one, other in itertools.combinations([placement(9200 + n) for n in range(4)], 2):
        first, second = sorted([one["loading"], other["loading"]])
        assert first[1] <= second[0] or not set(one["cards"]) & set(other["cards"])


def test_one_token_repeated_is_never_ready(doctor, eventually, play, models, invocations):
    run = play("site", llm_models=[*models[:2], {**models[2], "env": {"STANDIN_ANSWER": "!" * 16}}])
    assert run.status != 0 and "repeats one token" in run.output and "dtype: float32" in run.output
    assert "llm-b.service" not in invocations()
    eventually(lambda: "The answer repeats one token" in doctor())
    assert play("site").changed
