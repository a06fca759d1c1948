"""Rules of the planner whose loss would show only later: at a restart, or once a card is back."""

import pytest
from planning import Lab
from simulation.hardware import GIB, RTX3090, cards

A = {"name": "a", "model": "/srv/models/Qwen3-0.6B"}
B = {**A, "name": "b"}


@pytest.fixture
def lab():
    return Lab(cards(RTX3090, RTX3090))


def ports(plan):
    return {model.spec.name: model.launch.port for model in plan.plan.models}


def test_only_root_can_look_into_the_folder_of_keys(lab):
    modes = {folder["path"]: int(folder["mode"], 8) for folder in lab.plan([A], llm_api_key="k").changes.folders}
    assert modes["/etc/gpulab/keys"] & 0o077 == 0


def test_every_port_that_needs_no_root_can_be_had(lab):
    assert all(lab.plan([{**A, "port": port}]).ok for port in (1024, 65535))
    assert "is for root" in lab.plan([{**A, "port": 1023}]).refusal("port")


def test_a_refresh_keeps_the_port_that_clients_know(lab):
    known = ports(lab.apply([A, B]))["b"]
    lab.apply([B])
    assert ports(lab.plan([B], llm_refresh="b")) == {"b": known}


def test_a_model_whose_card_is_lost_keeps_its_port(lab):
    first = {**A, "gpus": [0]}
    kept = ports(lab.apply([first]))["a"]
    lab.cards[0] = lab.cards[0]._replace(state="lost")
    lab.found["units"]["llm-a.service"]["state"] = "failed"
    assert ports(lab.plan([first, B]))["b"] != kept
    assert "also that of a" in lab.plan([first, {**B, "port": kept}]).refusal("port")


def test_a_model_that_has_lost_one_card_keeps_its_memory_on_the_other(lab):
    wide, newcomer = {**A, "gpus": [0, 1], "memory": "20 GiB"}, {**B, "gpus": [1], "memory": "10 GiB"}
    lab.apply([wide])
    lab.cards[0], lab.processes = lab.cards[0]._replace(state="lost"), []
    lab.found["units"]["llm-a.service"]["state"] = "failed"
    assert lab.plan([wide, newcomer]).refusal("memory")
    assert lab.plan([newcomer]).ok


def test_a_model_on_the_cpu_leaves_half_the_ram_to_others():
    lab = Lab(ram=24 * GIB)
    [model] = lab.plan({"model": "/srv/models/Llama-8B-Q4_K_M.gguf"}).plan.models
    assert sum(model.placement.fit.claims) <= 12 * GIB


def test_an_engine_that_is_installed_anew_restarts_its_models_and_no_other(lab):
    models = [A, {**B, "model": "/srv/models/Llama-8B-Q4_K_M.gguf"}]
    engine = lab.apply(models).plan.models[0].install.job.folder
    lab.found["finished"].remove(engine)
    changes = lab.plan(models).changes
    assert engine in [job.folder for job in changes.jobs]
    assert changes.stop == changes.start == ["llm-a.service"]


def test_an_install_that_is_named_as_ones_own_program_is_not_deleted(lab):
    install = "/opt/gpulab/installs/vllm-0.1.0-0123456789ab"
    lab.apply([A])
    lab.found["made"].append(install)
    assert install in lab.plan([A]).changes.prune
    variants = [{"name": "stock", "source": {"path": f"{install}/bin/vllm"}}]
    assert install not in lab.apply([A], llm_engines=variants).changes.prune
    assert install not in lab.plan([A], llm_engines=variants).changes.prune
