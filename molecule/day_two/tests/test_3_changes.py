"""Edits, good and bad, and runs that do not end well."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from simulation.hardware import LABS

_, FIRST, SECOND = (card.uuid for card in LABS["mixed"])
BAD = {"STANDIN_FAILURE": "ValueError: no such parser"}
UNIT = "/etc/systemd/system/llm-a.service"


def test_a_bad_edit_is_rolled_back_and_a_good_one_beside_it_stays(doctor, host, play, models, placement):
    good = host.file(UNIT).content_string
    models[0]["context"], models[1]["env"] = 2048, BAD
    run = play("site", llm_models=models)
    assert run.status != 0 and re.search(r"Its log says, at [\d: -]+: ValueError: no such parser", run.output)
    assert host.file(UNIT).content_string == good and host.service("llm-a").is_running
    assert "--ctx-size 8192 --parallel 4" in " ".join(placement(9000)["argv"])
    assert "rolled back" in doctor() and "ValueError: no such parser" in doctor()


def test_a_bad_engine_is_rolled_back(host, play, all_up):
    host.check_output("printf '#!/bin/sh\\necho ImportError: libcudart; exit 1' | sudo install /dev/stdin /opt/new")
    variants = [{"name": name, "source": {"path": "/opt/new"}} for name in ("stock", "stock-cu12", "cuda12")]
    run = play("site", llm_engines=variants)
    assert run.status != 0 and run.output.count("ImportError: libcudart") == 3, run.output
    assert all_up()
    assert "/opt/new" not in host.check_output("systemctl cat 'llm-*'")


def test_two_models_swap_cards_and_if_one_fails_both_go_back(host, play, models, placement):
    models[1]["gpus"], models[2]["gpus"] = [2], [1]
    assert play("site", llm_models=[*models[:2], {**models[2], "env": BAD}]).status != 0
    assert (placement(9001)["cards"], placement(9002)["cards"]) == ([FIRST], [SECOND])
    since = host.check_output("sleep 1; date +@%s")
    assert play("site", llm_models=models).changed
    assert (placement(9001)["cards"], placement(9002)["cards"]) == ([SECOND], [FIRST])
    log = host.check_output(f"sudo journalctl --since={since} --output=cat -u llm-a -u llm-b")
    assert log.rindex("Stopped") < log.index("Starting") and play("site").changed


@pytest.mark.parametrize("stage", ["Record what is about", "Stop what changes", "Write units", "Loading the model"])
def test_the_next_run_finishes_one_that_was_killed(play, models, placement, stage):
    models[1]["env"] = {"STAGE": stage, "STANDIN_SECONDS": 10 * ("Loading" in stage)}
    assert play("site", llm_models=models, kill_at=stage).status < 0
    assert play("site", llm_models=models).changed and placement(9001)["env"]["STAGE"] == stage


def test_a_bad_edit_is_rolled_back_by_the_run_after_a_killed_one(doctor, host, play, models):
    good = host.file(UNIT).content_string
    models[1]["env"] = BAD
    assert play("site", llm_models=models, kill_at="Reload systemd").status < 0
    assert "STANDIN_FAILURE" in host.file(UNIT).content_string
    assert "was cut short" in doctor()
    assert play("site", llm_models=models).status != 0
    assert host.file(UNIT).content_string == good and host.service("llm-a").is_running


def test_of_two_runs_at_once_one_gives_way(play, models, placement):
    def run(word):
        return play("site", llm_models=[models[0], {**models[1], "env": {"RUN": word}}, models[2]])

    with ThreadPoolExecutor() as pool:
        both = dict(zip("xy", pool.map(run, "xy"), strict=True))
    assert any(done.status == 0 for done in both.values())
    assert all(done.status == 0 or "Another run has changed this host" in done.output for done in both.values())
    assert both[placement(9001)["env"]["RUN"]].status == 0 and play("site").changed


def test_edits_by_hand_are_shown_and_repaired(doctor, host, play, placement, all_up):
    with host.sudo():
        host.check_output(f"sed -i '1d; s/--port 9001/--port 9001 --by-hand/' {UNIT} && systemctl daemon-reload")
        host.check_output("systemctl restart llm-a && systemctl stop llm-b")
    shown = play("site", "--check", "--diff").output
    assert "-    --port 9001 --by-hand" in shown and "start b" in shown
    assert "model a: Its unit was edited by hand" in doctor() and "model b: It was stopped by hand" in doctor()
    assert play("site").changed and all_up() and "--by-hand" not in placement(9001)["argv"]


def test_stopped_stays_stopped(doctor, host, play, models, invocations):
    models[1]["state"] = "stopped"
    assert play("site", llm_models=models).changed
    host.check_output("sudo systemctl restart llm.target")
    assert play("site", llm_models=models).changed == 0 and "llm-a.service" not in invocations()
    assert doctor() == "Nothing is wrong.\n"
    assert play("site").changed
