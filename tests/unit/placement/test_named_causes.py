"""The plan names what keeps a model out, and shows where the lab may put one."""

import pytest
from labs import Hosts, entry
from planning import Lab
from simulation.hardware import RTX3090, V100, Kind, cards

SMALL, LARGE = "/srv/models/Qwen3-0.6B", "/srv/models/Qwen3-8B"
OLD, TINY = Kind("Tesla K80", "3.7", 11441, 0), Kind("NVIDIA GeForce RTX 3050", "8.6", 8192, 200)


@pytest.mark.parametrize(
    ("keys", "check", "words"),
    [
        ({"model": "org/gated"}, "weights", "The hub does not have org/gated"),
        ({"model": "/srv/missing"}, "weights", "/srv/missing does not exist"),
        ({"model": SMALL, "gpus": [5]}, "cards", "There is no card 5"),
    ],
)
def test_a_stopped_model_that_is_left_out_is_named_with_the_cause(keys, check, words):
    result = Lab(cards(RTX3090)).plan({**keys, "state": "stopped"})
    assert result.ok and words in result.warnings(check) and "model m: " in result.text


def test_a_stopped_model_of_the_lab_that_is_left_out_is_named_with_the_cause():
    placed = Hosts(a=[RTX3090]).plan([entry("m", "org/gated", state="stopped")])
    assert "The hub does not have org/gated" in placed.warnings + placed.hosts["a"].warnings("weights")


@pytest.mark.parametrize(
    ("other", "keys"),
    [
        (TINY, {"model": LARGE}),
        (RTX3090, {"model": SMALL, "args": "--tensor-parallel-size 2"}),
        (RTX3090, {"model": SMALL, "gpu_count": 2}),
        (V100, {"model": SMALL, "variant": "stock"}),
        (OLD, {"model": SMALL}),
    ],
)
def test_a_refusal_that_a_reservation_causes_names_it(other, keys):
    lab = Lab(cards(RTX3090, other))
    assert lab.plan(keys).ok
    (refusal,) = lab.plan(keys, llm_reserved_gpus=[0]).plan.errors
    assert "`llm_reserved_gpus`" in refusal.message and "card 0" in refusal.message


def test_a_reserved_card_that_the_model_would_not_take_is_not_blamed():
    lab = Lab(cards(RTX3090, TINY))
    assert "reserved" not in lab.plan({"model": LARGE, "gpus": "3050"}, llm_reserved_gpus=[0]).refusal("memory")


@pytest.mark.parametrize("kinds", [[RTX3090], [RTX3090, TINY]])
def test_the_labs_refusal_names_a_reservation(kinds):
    (refusal,) = Hosts(a=kinds, b=[TINY]).plan([entry("m", LARGE)], llm_reserved_gpus="3090").errors
    assert "`llm_reserved_gpus`" in refusal


def test_the_view_of_the_lab_shows_among_as_it_was_read():
    models = [entry("m", SMALL, among="!b"), entry("n", SMALL, among="b"), entry("o", SMALL)]
    text = Hosts(a=[RTX3090], b=[RTX3090], c=[RTX3090]).plan(models).text
    assert "`among: !b` allows a and c for m" in text and "`among: b` allows b for n" in text
    assert text.count("among") == 2
