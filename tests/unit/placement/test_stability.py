"""A deployed model keeps its cards, its memory and its port, and the plan says when it cannot."""

import pytest
from planning import Lab, known_model
from simulation.hardware import GIB, RTX3060, RTX3090, RTX4090, T4, cards
from simulation.models import files_of

M = "/srv/models/"
A = {"name": "a", "model": M + "Qwen3-0.6B"}
B = {"name": "b", "model": M + "Llama-8B-Q4_K_M.gguf"}


def untouched(plan):
    return plan.ok and not any(vars(plan.changes).values())


@pytest.fixture
def lab():
    return Lab(cards(RTX3090, RTX3090, RTX3090))


def test_a_stranger_that_comes_and_goes_restarts_nothing():
    lab = Lab(cards(RTX3090)).stranger(0, 8)
    lab.apply([A])
    lab.processes.pop(0)
    assert untouched(lab.plan([A]))
    lab.processes = [(*process[:4], 5 * GIB) for process in lab.processes]  # it uses less than it may
    assert untouched(lab.stranger(0, 18).plan([A]))


def test_a_newcomer_shrinks_a_model_only_where_it_must_and_says_so():
    lab = Lab(cards(RTX3090))
    before = lab.apply([A])["a"]["memory"]["budget"]
    plan = lab.apply([A, B])
    assert f"from {before / GIB:.2f} GiB to {plan['a']['memory']['budget'] / GIB:.2f} GiB" in plan.warnings("memory")
    assert untouched(lab.plan([A, B]))


def test_layers_shift_between_cards_only_where_they_must_and_the_plan_says_so():
    lab = Lab(cards(T4, RTX4090, RTX4090._replace(reserved_mib=RTX4090.reserved_mib + 3205)))
    models = [
        {**B, "gpus": [0, 2], "context": 2048, "concurrency": 1},
        {**A, "memory": "17G"},
        {"name": "c", "model": M + "Qwen3-8B-FP8", "context": 32768},
    ]
    lab.apply(models)
    newcomer = {**B, "name": "new", "gpus": [2, 1], "concurrency": 1}
    assert "llm-b.service" not in lab.plan([*models, {**newcomer, "context": 2048}]).changes.stop
    models.append({**newcomer, "context": 16384})
    plan = lab.apply(models)
    assert "llm-b.service" in plan.changes.stop
    assert [p["message"] for p in plan.problems if (p["model"], p["check"]) == ("b", "memory")] == [
        "So that every model has room in what is free, its budget goes from 4.28 GiB to 3.50 GiB "
        "and its split of layers goes from 29/4 to 23/10. That takes a restart."
    ]
    assert untouched(lab.plan(models))


def test_what_the_user_wrote_never_shrinks():
    lab, pinned = Lab(cards(RTX3090)), {**A, "memory": "21G"}
    lab.apply([pinned])
    plan = lab.plan([pinned, B])
    assert "a takes" in plan.refusal("memory") and plan["a"]["memory"]["budget"] == pytest.approx(21 * GIB, rel=0.001)


def test_a_model_moves_only_for_one_that_would_be_refused():
    lab, large = Lab(cards(RTX3090, RTX3090)), {"name": "a", "model": M + "Qwen3-8B", "gpu_count": 1}
    assert lab.apply([large]).cards("a") == [0]
    plan = lab.plan([large, {"name": "b", "model": large["model"], "gpus": [0]}])
    assert plan.cards("a") == [1] and "moves from card 0 to card 1" in plan.warnings("cards")


def test_a_port_is_kept(lab):
    lab.apply([B])
    assert lab.apply([A, B])["b"]["port"] == 8000
    plan = lab.plan([{**A, "port": 8000}, B])
    assert "from 8000 to 8001" in plan.warnings("port") and sorted(plan.changes.stop) == [
        "llm-a.service",
        "llm-b.service",
    ]


def test_an_index_stays_with_its_card_until_refreshed(lab):
    pinned = [{**A, "gpus": [0]}]
    lab.apply(pinned, llm_reserved_gpus=[2])
    lab.cards = [card._replace(bus=3 + index) for index, card in enumerate(lab.cards[::-1])]
    plan = lab.plan(pinned, llm_reserved_gpus=[2])
    assert untouched(plan) and "llm_refresh=a" in plan.warnings("cards")
    assert lab.plan(pinned, llm_refresh="a", llm_reserved_gpus=[]).cards("a") == [2]
    assert lab.plan([{**A, "gpus": [1]}], llm_reserved_gpus=[]).cards("a") == [1]


@pytest.mark.parametrize("gpus", [{}, {"gpus": [0]}])
def test_a_dead_card_keeps_its_model_down_and_blocks_no_edit(lab, gpus):
    models = [{**A, **gpus}, {**B, "gpus": [1]}]
    assert lab.apply(models).cards("a") == [0]
    lab.cards[0] = lab.cards[0]._replace(state="lost")
    lab.found["units"]["llm-a.service"]["state"] = "failed"
    plan = lab.apply([models[0], {**models[1], "context": 2048}])
    assert plan.changes.start == ["llm-b.service"] and "stays as it is" in plan.warnings("cards")
    if gpus:
        lab.plan([{**models[0], "context": 2048}]).refusal("cards")
    else:
        assert lab.plan(models, llm_refresh="a").cards("a") == [2]


def test_a_flag_that_takes_no_memory_keeps_the_context():
    lab, spec = Lab(cards(RTX3090)), {"name": "a", "model": M + "Qwen3-8B"}
    context = lab.apply([spec])["a"]["context"]
    assert lab.stranger(0, 1.2).plan([{**spec, "args": "--seed 1"}])["a"]["context"] == context
    longer_batches = lab.plan([{**spec, "args": "--max-num-batched-tokens 20000"}])
    assert f"from {context} to {longer_batches['a']['context']}" in longer_batches.warnings("memory")


def test_no_edit_moves_a_model_silently(lab):
    lab.apply([A])
    assert "moves from card 0 to card 1" in lab.plan([A], llm_reserved_gpus=[0]).warnings("cards")
    lab.cards, lab.driver = [], {"state": "absent", "version": None}
    assert "llm_refresh=a" in lab.plan([{**A, "port": 9000}]).refusal("cards")
    assert lab.plan([{**A, "gpus": "cpu"}]).ok


def test_other_weights_under_the_same_name_free_the_cards_that_they_do_not_need(lab):
    lab.paths[M + "Qwen3-8B"] = {**known_model(M + "Qwen3-8B"), "identity": "other"}
    assert lab.apply([{"name": "a", "model": M + "DeepSeek-V2-Lite"}]).cards("a") == [0, 1]
    plan = lab.apply([{"name": "a", "model": M + "Qwen3-8B"}])
    assert len(plan.cards("a")) == 1 and "fewer cards" in plan.warnings("cards")


def test_a_smaller_gguf_of_the_same_commit_frees_cards_too():
    lab = Lab(cards(RTX3060, RTX3060))
    files = {"x-Q8_0.gguf": "Qwen3.6-27B-Q4_K_M.gguf", "x-Q4_0.gguf": "Llama-8B-Q4_K_M.gguf"}
    lab.hub["org/x", "main"] = ("1" * 40, {name: files_of(known)[known] for name, known in files.items()})
    assert lab.apply([{"name": "a", "model": "org/x:Q8_0"}]).cards("a") == [0, 1]
    assert len(lab.apply([{"name": "a", "model": "org/x:Q4_0"}]).cards("a")) == 1


def test_other_weights_that_need_as_many_cards_stay_on_theirs(lab):
    lab.paths[M + "Qwen3-8B"] = {**known_model(M + "Qwen3-8B"), "identity": "other"}
    lab.apply([{**A, "gpus": [2]}])
    assert lab.apply([{**A, "model": M + "Qwen3-8B"}]).cards("a") == [2]


def test_an_edit_with_the_same_weights_keeps_its_cards(lab):
    lab.apply([{**A, "gpu_count": 2}])
    assert lab.apply([{**A, "context": 4096}]).cards("a") == [0, 1]
