import json
import os

import pytest
from ansible.module_utils._internal._messages import ErrorSummary, Event
from ansible_collections.gpulab.llm.plugins.module_utils._apply.calls import write_keys
from labs import entry

CHAT, UNIT = entry("chat", "Qwen3-8B"), "llm-chat.service"


def ending(state):
    return {"units": {UNIT: {"state": state, "text": "It broke." if state == "failed" else ""}}}


def take_step(play, host, wave, state="ready"):
    play.answers = {"start_units": {"began": 1.0}, "watch_units": ending(state), "write_state": {"changed": True}}
    play.step("_step", host, wave=wave)
    play.step("_start", host)
    play.step("_wait", host)
    return play.step("_commit", host)


@pytest.fixture
def edited(play):
    for host in "ab":
        play[host].apply([CHAT])
    play.planned(llm_models=[{**CHAT, "env": {"NEW": 1}}])
    assert [play.step("_waves", host)["waves"] for host in "ab"] == [[0], [None, 0]]
    return play


def test_replicas_restart_in_turns(edited):
    runs = [take_step(edited, host, wave) for host, wave in [("a", 0), ("b", 0), ("b", 1)]]
    assert [run["changed"] for run in runs] == [True, False, True] and not any(run["has_failed"] for run in runs)
    assert [call[:2] for call in edited.calls] == [
        (h, name) for h in "ab" for name in ("start_units", "watch_units", "write_state")
    ]


def test_a_failed_start_is_rolled_back_and_the_other_replica_is_left_alone(edited):
    run = take_step(edited, "a", 0, "failed")
    assert run["has_failed"] and run["units"]["start"] == [UNIT] and "NEW" not in run["units"]["files"][0]["text"]
    assert "the replica of chat on a has failed" in take_step(edited, "b", 1)["errors"][0]
    assert {call[0] for call in edited.calls} == {"a"}


def test_a_rollback_that_fails_too_is_reported(edited, capsys):
    take_step(edited, "a", 0, "failed")
    edited.answers["watch_units"] = ending("failed")
    edited.step("_start", "a")
    edited.step("_wait", "a")
    assert edited.step("_fail", "a")["failed"] and "After the rollback" in capsys.readouterr().out


def test_a_failed_job_holds_its_models_back(play):
    play.planned(llm_models=[CHAT])
    play.answers["start_job"] = {"job": {"state": "failed", "text": "pip", "log": "/log", "refused": {}}}
    run = play.step("_job", "a", role="vllm", stages=["toolchain", "source", "build"])
    assert (run["held_back"], run["has_failed"], len(play.calls)) == (["chat"], True, 1)
    run = play.step("_plan_rest", "a")
    assert run["has_failed"] and not run["changed"] and UNIT not in run["work"]["steps"][0]["start"]


def test_a_key_reaches_its_file_and_no_record(play, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fchown", lambda *_: None)  # that takes root
    run = play.planned(llm_models=[CHAT], llm_api_key="sk-secret")["a"]
    play.answers["write_keys"] = {}
    result = play.task("_keys", "a", files=run["work"]["steps"][0]["keys"])
    assert "sk-secret" not in json.dumps([run, result])
    (file,) = play.calls[0][2]["files"]
    path = tmp_path / "key"
    write_keys([{**file, "path": str(path)}], False)
    assert "sk-secret" in path.read_text() and path.stat().st_mode & 0o77 == 0


def test_a_lock_is_waited_for(play, capsys):
    play.answers["deploy"] = [{"failed": True, "locked": True, "msg": "Another run has it."}, {"changed": True}]
    assert (
        play.task("_call", "a", function="service.deploy", spec={})["changed"]
        and "Waiting for it" in capsys.readouterr().out
    )


def test_a_crash_on_the_host_is_shown_with_its_cause(play, capsys):
    play.answers["start_units"] = {"failed": True, "exception": ErrorSummary(event=Event(msg="'StatusText'"))}
    assert play.task("_driver_starts", "a", units=["llm-a.service"])["failed"]
    assert "crashed: 'StatusText'" in capsys.readouterr().out
