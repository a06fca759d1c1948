"""What holds for any host and any inventory."""

import itertools
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planning import Lab
from simulation import hardware, models
from simulation.hardware import GIB

KINDS = [kind for kind in vars(hardware).values() if isinstance(kind, hardware.Kind)]
NAMES = [*models.SAFETENSORS, *models.GGUF, *["Qwen3-0.6B", "Llama-8B-Q4_K_M.gguf", "Qwen3-8B-FP8"] * 5]
# After about ten examples, Hypothesis mostly varies earlier ones. So a short run for each kind of card reaches twice as
# many different hosts as one long run.
EACH_KIND = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
EXAMPLES = settings(max_examples=12)


class Case(NamedTuple):
    kinds: list
    strangers: dict  # by card, the GiB that someone else's process uses
    specs: list
    newcomer: dict

    def lab(self):
        lab = Lab(hardware.cards(*self.kinds))
        for serial, gib in self.strangers.items():
            lab.stranger(serial, gib, pid=100 + serial)
        return lab

    def deployed(self):
        """The lab, the models that it can take, and the plan that has deployed them."""
        lab, specs = self.lab(), self.specs
        while not (plan := lab.plan(specs)).ok:
            refused = {problem["model"] for problem in plan.problems if problem["severity"] == "error"}
            specs = [spec for spec in specs if spec["name"] not in refused]
        return lab, specs, lab.apply(specs)


def one_in(count):
    return st.sampled_from([False] * (count - 1) + [True])


@st.composite
def model_specs(draw, name, card_count):
    options = {
        "gpus": st.lists(st.integers(0, card_count - 1), min_size=1, max_size=2, unique=True),
        "context": st.sampled_from([2048, 16384, 32768]),
        "concurrency": st.sampled_from([1, 4, 32]),
        "memory": st.integers(6, 20).map("{}G".format),
    }
    model = draw(st.sampled_from(NAMES))
    chosen = {key: draw(values) for key, values in options.items() if draw(one_in(4))}
    return {"name": name, "model": f"/srv/models/{model}", **chosen}


@st.composite
def cases(draw, kind):
    """A host with cards of this kind and one other, and an inventory for it."""
    # The counts are drawn first, because st.lists would favour small hosts and short inventories.
    card_count, model_count = draw(st.integers(1, 6)), draw(st.integers(1, 6))
    pair = [kind, draw(st.sampled_from([other for other in KINDS if other != kind]))]
    kinds = [draw(st.sampled_from(pair)) for _ in range(card_count)]
    strangers = {
        card.serial: draw(st.integers(20, card.total * 50 // GIB)) / 100
        for card in hardware.cards(*kinds)
        if draw(one_in(3))
    }
    specs = [draw(model_specs(f"m{number}", card_count)) for number in range(model_count)]
    return Case(kinds, strangers, specs, draw(model_specs("a-newcomer", card_count)))


def assert_not_overbooked(lab, plan):
    for card in lab.cards:
        used = sum(process[4] for process in lab.processes if process[0] == card.serial and not process[3])
        for model in plan.plan.models:
            described = plan[model.spec.name]
            memory = described["memory"]
            if model.placement.fit.is_tight:  # within the estimate's error, and at nobody's risk but its own
                assert "its start will decide" in plan.warnings("memory") or lab.found["state"]
                if described["engine"] != "vllm":
                    assert sum(bool({*one["gpus"]} & {*described["gpus"]}) for one in plan.models.values()) == 1
                    continue
                memory = {**memory, "budget": memory["budget"] + GIB}
            assert memory["weights"] + memory["kv_cache"] + memory["overhead"] <= memory["budget"]
            if card.uuid in described["gpus"] and described["engine"] == "vllm":  # by what vLLM itself is told
                used += float(plan.flag("--gpu-memory-utilization", model.spec.name)) * card.total + GIB / 2
            elif card.uuid in described["gpus"]:
                used += model.placement.fit.claims[described["gpus"].index(card.uuid)]
        assert used <= card.total


@EACH_KIND
@EXAMPLES
@given(st.data())
def test_no_card_is_overbooked_and_the_order_does_not_matter(kind, data):
    case = data.draw(cases(kind))
    lab = case.lab()
    plan = lab.plan(case.specs)
    assert_not_overbooked(lab, plan)
    assert lab.plan(data.draw(st.permutations(case.specs))).json == plan.json


@EACH_KIND
@EXAMPLES
@given(st.data())
def test_planning_again_changes_nothing(kind, data):
    case = data.draw(cases(kind))
    lab, specs, first = case.deployed()
    second = lab.plan(specs)
    assert not any(vars(second.changes).values())
    assert [model["unit"] for model in second.models.values()] == [model["unit"] for model in first.models.values()]


@EACH_KIND
@EXAMPLES
@given(st.data())
def test_a_newcomer_that_fits_elsewhere_moves_no_other(kind, data):
    case = data.draw(cases(kind))
    lab, specs, first = case.deployed()
    newcomer = case.newcomer
    # Whether it fits elsewhere is asked of a host on which all that we run is a stranger's.
    frozen = Lab(lab.cards)
    frozen.processes = [(*process[:3], None, process[4] + 3 * GIB // 2) for process in lab.processes]
    after = lab.plan([*specs, newcomer])
    assert_not_overbooked(lab, after)
    if (alone := frozen.plan([newcomer])).ok and "its start will decide" not in alone.warnings("memory"):
        assert after.ok and not after.changes.stop
    elif after.ok:
        for name in first.models:
            changed = any(after[name][key] != first[name][key] for key in ("gpus", "context", "memory"))
            changed |= after.flag("--tensor-split", name) != first.flag("--tensor-split", name)
            assert changed == any(p["model"] == name and "every model has room" in p["message"] for p in after.problems)
        lab.apply([*specs, newcomer])
        assert not lab.plan([*specs, newcomer]).changes.summary


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([hardware.RTX3090, hardware.RTX5090, hardware.RTX3060]), min_size=3, max_size=3),
    st.lists(st.integers(5, 14), min_size=4, max_size=7),
)
def test_whatever_fits_by_brute_force_is_placed(kinds, sizes):
    host = hardware.cards(*kinds)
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
