"""What holds for any host and any inventory. Each case is made from its seed alone."""

import itertools
import random

import pytest
from planning import Lab
from simulation import hardware, models
from simulation.hardware import GIB

KINDS = [kind for kind in vars(hardware).values() if isinstance(kind, hardware.Kind)]
NAMES = [*models.SAFETENSORS, *models.GGUF, *["Qwen3-0.6B", "Llama-8B-Q4_K_M.gguf", "Qwen3-8B-FP8"] * 5]
SEEDS = range(150)


def any_lab(chance):
    lab = Lab(hardware.cards(*chance.choices(chance.sample(KINDS, 2), k=chance.randint(1, 6))))
    for card in lab.cards:
        if chance.random() < 0.25:
            lab.stranger(card.serial, chance.uniform(0.2, card.total / GIB / 2), pid=100 + card.serial)
    return lab


def any_spec(chance, lab, name):
    options = {
        "gpus": chance.sample(range(len(lab.cards)), min(chance.choice([1, 1, 2]), len(lab.cards))),
        "context": chance.choice([2048, 16384, 32768]),
        "concurrency": chance.choice([1, 4, 32]),
        "memory": f"{chance.randint(6, 20)}G",
    }
    chosen = {key: value for key, value in options.items() if chance.random() < 0.2}
    return {"name": name, "model": "/srv/models/" + chance.choice(NAMES), **chosen}


def any_case(seed):
    chance = random.Random(seed)
    lab = any_lab(chance)
    return chance, lab, [any_spec(chance, lab, f"m{number}") for number in range(chance.randint(1, 6))]


def deployed_case(seed):
    chance, lab, specs = any_case(seed)
    while not (plan := lab.plan(specs)).ok:
        refused = {problem["model"] for problem in plan.problems if problem["severity"] == "error"}
        specs = [spec for spec in specs if spec["name"] not in refused]
    return chance, lab, specs, lab.apply(specs)


def assert_not_overbooked(lab, plan):
    for card in lab.cards:
        used = sum(process[4] for process in lab.processes if process[0] == card.serial and not process[3])
        for model in plan.plan.models:
            described = plan[model.spec.name]
            memory = described["memory"]
            assert memory["weights"] + memory["kv_cache"] + memory["overhead"] <= memory["budget"]
            if card.uuid in described["gpus"] and described["engine"] == "vllm":  # by what vLLM itself is told
                used += float(plan.flag("--gpu-memory-utilization", model.spec.name)) * card.total + GIB / 2
            elif card.uuid in described["gpus"]:
                used += model.placement.fit.claims[described["gpus"].index(card.uuid)]
        assert used <= card.total


@pytest.mark.parametrize("seed", SEEDS)
def test_no_card_is_overbooked_and_the_order_does_not_matter(seed):
    chance, lab, specs = any_case(seed)
    plan = lab.plan(specs)
    assert_not_overbooked(lab, plan)
    assert lab.plan(chance.sample(specs, len(specs))).json == plan.json


@pytest.mark.parametrize("seed", SEEDS)
def test_planning_again_changes_nothing(seed):
    _, lab, specs, first = deployed_case(seed)
    second = lab.plan(specs)
    assert not any(vars(second.changes).values())
    assert [model["unit"] for model in second.models.values()] == [model["unit"] for model in first.models.values()]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_newcomer_that_fits_elsewhere_moves_no_other(seed):
    chance, lab, specs, first = deployed_case(seed)
    newcomer = any_spec(chance, lab, "a-newcomer")
    # Whether it fits elsewhere is asked of a host on which all that we run is a stranger's.
    frozen = Lab(lab.cards)
    frozen.processes = [(*process[:3], None, process[4] + 3 * GIB // 2) for process in lab.processes]
    after = lab.plan([*specs, newcomer])
    assert_not_overbooked(lab, after)
    if frozen.plan([newcomer]).ok:
        assert after.ok and not after.changes.stop
    elif after.ok:
        for name in first.models:
            changed = any(after[name][key] != first[name][key] for key in ("gpus", "context", "memory"))
            assert changed == any(p["model"] == name and "every model has room" in p["message"] for p in after.problems)
        lab.apply([*specs, newcomer])
        assert not lab.plan([*specs, newcomer]).changes.summary


@pytest.mark.parametrize("seed", range(60))
def test_whatever_fits_by_brute_force_is_placed(seed):
    chance = random.Random(seed)
    host = hardware.cards(*chance.choices([hardware.RTX3090, hardware.RTX5090, hardware.RTX3060], k=3))
    sizes = [chance.randint(5, 14) for _ in range(chance.randint(4, 7))]
    specs = [
        {"name": f"m{number}", "model": "/srv/models/Qwen3-0.6B", "memory": f"{size}G", "gpu_count": 1, "context": 1024}
        for number, size in enumerate(sizes)
    ]
    possible = any(
        all(
            sum(size + 0.5 for size, at in zip(sizes, places, strict=True) if at == card) * GIB <= card.total
            for card in host
        )
        for places in itertools.product(host, repeat=len(sizes))
    )
    assert Lab(host).plan(specs).ok == possible
