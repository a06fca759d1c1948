"""A host whose state is lost, whose run was cut short, or one of whose jobs has failed."""

import json
import os
import pwd

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils import _starting
from ansible_collections.gpulab.llm.plugins.module_utils._ownership import hand_over
from fake_host import STOPPED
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
def test_the_units_of_the_first_release_give_their_cards_and_ports_too(name):
    recorded = json.loads((ROOT / f"tests/released/eda666f/labs/{name}.json").read_text())
    lab, host = Lab(LABS[recorded["cards"]], **recorded["host"]["machine"]), recorded["host"]
    ports = [model["port"] for model in recorded["plan"]["models"] if model["name"] != "org/d"]
    lab.found.update(host["found"], state="", ports=ports)
    lab.keys, lab.processes, lab.hub["org/repo", "main"] = host["keys"], host["processes"], ("1" * 40, "Qwen3-0.6B")
    assert places(lab.apply(recorded["variables"])) == {
        m["name"]: (m["gpus"], m["port"]) for m in recorded["plan"]["models"]
    }


def test_status_shows_the_models_of_a_lost_state_and_is_not_content(lab, fake_host):
    lab.apply([A, B])
    before = fake_host.deploy(lab).json("status")["models"]
    fake_host.path(STATE).unlink()
    assert fake_host.json("status")["models"] == before and fake_host.gpulab("status")[0] == 1
    assert "state.json is missing. site.yml rebuilds it" in fake_host.json("doctor")["problems"][0]["message"]


def test_the_port_of_a_unit_that_a_killed_run_did_not_reach_is_still_ours(lab):
    lab.apply([A])
    lab.found.update(state=lab.plan([{**A, "port": 9002}]).changes.state["text"], ports=[9001])
    assert lab.plan([A]).ok


def test_a_unit_wants_its_disk_and_does_not_require_it(lab):
    lab.found["mounts"] = ["/proc", "/srv", "/srv/mod", "/srv/models/Qwen3-8B"]
    unit = lab.plan([A])["a"]["unit"]
    assert "RequiresMountsFor" not in unit and f"--weights={M}Qwen3-8B/config.json " in unit
    assert all(f"{name}=srv.mount srv-models-Qwen3\\x2d8B.mount\n" in unit for name in ("Wants", "After"))


def test_a_start_is_not_judged_by_an_earlier_one(fake_host):
    unit = "llm-a.service"
    fake_host.write("/run/gpulab/models/llm-a/failures", "3 The engine died of signal 9.")
    fake_host.log(unit, "gpulab: failed: The old error.", ago=5)
    began = _starting.begin([unit])
    assert not fake_host.path("/run/gpulab/models/llm-a/failures").exists()
    fake_host.units[unit] = {**STOPPED, "Job": "7", "StatusText": "Waiting to start: a pause of 20 s"}
    assert _starting.watch([unit], began, 0)[unit] == {"state": "starting", "text": ""}
    fake_host.units[unit] = {**STOPPED, "Result": "success"}
    assert "old error" not in _starting.watch([unit], began, 0)[unit]["text"]


def test_each_job_knows_the_models_that_need_it(lab):
    plan = lab.plan([A, B, C])
    waiting = {job.title.partition(" for ")[0]: plan.plan.job_places[job.folder].models for job in plan.changes.jobs}
    assert waiting["Download org/repo"] == ["c"] and waiting["Build llama.cpp f5e6915"] == ["org/b"]
    assert waiting["Verify vLLM 0.34.0"] == ["a", "c"] and waiting["Install uv and the conda installer"] == [
        "a",
        "c",
        "org/b",
    ]


def test_the_others_start_while_one_is_held_back(lab):
    lab.found["finished"] = [job.folder for job in lab.plan([A, B, C]).changes.jobs if not job.for_weights]
    changes = lab.plan([A, B, C], held_back=frozenset("c")).changes
    assert changes.start[:2] == ["llm-a.service", "llm-org--b.service"] and not changes.jobs
    assert "llm-c.service" not in str(changes)


def test_gpulab_is_installed_though_all_are_held_back(lab):
    assert [file["path"] for file in lab.plan([C], held_back=frozenset("c")).changes.files] == ["/usr/local/bin/gpulab"]


def test_a_model_that_is_held_back_keeps_serving_and_keeps_its_place(lab):
    lab.apply([A, B], llm_api_key="k")
    edited = [{**A, "model": "org/repo", "port": 9002}, {**B, "port": 9001}]
    plan = lab.plan(edited, held_back=frozenset("a"), llm_api_key="k")
    assert plan.ok and not plan.changes.stop and plan.plan.held_back == {"a", "org/b"}
    rotated = lab.plan([edited[0], B], held_back=frozenset("a"), llm_api_key="new").changes
    assert sorted(rotated.stop) == sorted(rotated.start) == ["llm-a.service", "llm-org--b.service"]


def test_a_job_takes_over_its_own_folder_and_follows_no_link(tmp_path):
    folder, theirs = tmp_path / "hub/org--x/1", tmp_path / "theirs"
    (folder / "sub").mkdir(parents=True)
    theirs.mkdir()
    (folder / "sub/link").symlink_to(theirs)
    (tmp_path / "hub/org--x/2").symlink_to(theirs)
    account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    hand_over(folder, account.pw_name)
    with pytest.raises(OSError):
        hand_over(tmp_path / "hub/org--x/2", account.pw_name)
    assert {path.stat().st_uid for path in (folder, folder / "sub")} == {account.pw_uid}
    assert {path.stat().st_uid for path in (theirs, folder.parent, tmp_path / "hub")} == {os.geteuid()}


def test_no_folder_that_is_there_is_touched_and_none_for_weights_is_made(lab):
    lab.found["folders"] = ["/opt/gpulab"]
    made = [folder["path"] for folder in lab.plan([C], llm_weights_dir="/home/a/hf").changes.folders]
    assert made and not [path for path in made if path == "/opt/gpulab" or path.startswith("/home")]


def test_what_weakens_the_walls_between_accounts_is_said(lab):
    lab.found["prefix_owner"], lab.machine["user_namespaces"] = "/opt/gpulab", False
    plan = lab.plan([A, B])
    assert "is not root's" in plan.warnings("host") and "one model can read another's key" in plan.warnings("host")
    assert "PrivateUsers" not in plan["a"]["unit"]
