"""A host whose state is lost or damaged."""

import json

import pytest
from planning import ROOT, STATE, Lab
from simulation.hardware import LABS, RTX3090, cards

M = "/srv/models/"
A = {"name": "a", "model": M + "Qwen3-8B", "gpus": [1], "port": 9001}
B = {"name": "org/b", "model": M + "Llama-8B-Q4_K_M.gguf"}
C = {"name": "c", "model": "org/repo", "memory": "10G"}
DAMAGE = ["", "{", "[]", '{"format": 1}', '{"format": "1"}', "\ufffd"]


@pytest.fixture
def lab():
    lab = Lab(cards(RTX3090, RTX3090, RTX3090))
    lab.hub["org/repo", "main"] = ("1" * 40, "Qwen3-0.6B")
    return lab


def places(plan):
    return {name: (model["gpus"], model["port"]) for name, model in plan.models.items()}


def shuffle(lab):
    lab.cards = [card._replace(bus=3 + n) for n, card in enumerate([*lab.cards[1:], lab.cards[0]])]


@pytest.mark.parametrize("text", DAMAGE)
def test_a_lost_state_is_rebuilt_and_restarts_nothing(lab, text):
    lab.apply([B])  # so that the ports are not in the order of the names
    before = lab.apply([A, B, C], llm_api_key="k")
    lab.found.update(state=text, ports=[model["port"] for model in before.models.values()])
    lab.hub["org/repo", "main"] = ("2" * 40, "Qwen3-0.6B")
    shuffle(lab)
    plan = lab.apply([A, B, C], llm_api_key="k")
    assert places(plan) == places(before) and "rebuilt from the units" in plan.warnings("host")
    assert not (plan.changes.stop or plan.changes.start or plan.changes.jobs or plan.changes.files)
    again = lab.plan([A, B, C], llm_api_key="k")
    assert not again.changes.summary and not again.warnings("host")


def test_a_state_with_a_part_of_the_wrong_kind_counts_as_damaged(lab, fake_host):
    lab.apply([A])
    good = json.loads(lab.found["state"])
    for key in [*good["models"]["a"], "about/argv", "seat/claims"]:
        state = json.loads(json.dumps(good))
        outer, _, inner = key.partition("/")
        (state["models"]["a"][outer] if inner else state["models"]["a"])[inner or outer] = [1.5]
        lab.found["state"] = json.dumps(state)
        assert "is damaged" in lab.plan([A]).warnings("host") and "is damaged" in str(
            fake_host.deploy(lab).json("doctor")
        )


@pytest.mark.parametrize("edit", [{"gpus": [2]}, {"context": 2048}, {"memory": "21G"}, {"port": 9002}])
def test_an_edit_counts_though_the_state_is_lost(lab, edit):
    lab.apply([A])
    expected = lab.plan([{**A, **edit}])["a"]
    lab.found["state"] = ""
    assert [lab.plan([{**A, **edit}])["a"][key] for key in ("argv", "gpus")] == [expected["argv"], expected["gpus"]]


def test_only_a_unit_that_ran_is_gone_back_to(lab):
    good = lab.apply([A, B])["a"]["unit"]
    lab.found["state"], lab.found["units"]["llm-org--b.service"]["state"] = "", "failed"
    rollback = lab.apply([{**A, "env": {"X": 1}}, {**B, "env": {"X": 1}}], failing=["a", "org/b"]).rollback
    assert [file["text"] for file in rollback.files] == [good]


@pytest.mark.parametrize("name", ["mixed", "busy", "volta", "offline", "everything"])
def test_units_of_the_first_release_without_a_state_are_replaced_once_they_are_stopped(name):
    recorded = json.loads((ROOT / f"tests/released/eda666f/labs/{name}.json").read_text())
    lab, host = Lab(LABS[recorded["cards"]], **recorded["host"]["machine"]), recorded["host"]
    stopped = {name: {**unit, "state": "stopped"} for name, unit in host["found"]["units"].items()}
    lab.found.update(host["found"], state="", ports=[], units=stopped)
    lab.keys, lab.hub["org/repo", "main"] = host["keys"], ("1" * 40, "Qwen3-0.6B")
    assert lab.apply(recorded["variables"]).models.keys() == {model["name"] for model in recorded["plan"]["models"]}
    assert not lab.plan(recorded["variables"]).changes.summary


def test_status_shows_the_models_of_a_lost_state_and_is_not_content(lab, fake_host):
    lab.apply([A, B])
    before = fake_host.deploy(lab).json("status")["models"]
    fake_host.path(STATE).unlink()
    assert fake_host.json("status")["models"] == before and fake_host.gpulab("status")[0] == 1
    assert "state.json is missing. site.yml rebuilds it" in fake_host.json("doctor")["problems"][0]["message"]
