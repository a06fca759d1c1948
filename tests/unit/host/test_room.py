"""When a model that loads asks its neighbour on a card of 24 GiB to leave."""

import argparse

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._launcher import neighbours
from simulation.hardware import GIB

CARD = "GPU-0"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads a model, and returns the names of those that are then loaded. Each leaves as soon as it is asked to."""
    loaded, memory = {}, {"total": 24 * GIB, "reserved": 0, "free": 24 * GIB}
    monkeypatch.setattr(neighbours, "seen_cards", lambda: [{"uuid": CARD, "memory": memory}])

    def make_way():
        for name in [name for name, one in loaded.items() if one.is_asked_to_leave()]:
            loaded.pop(name).vacate()

    def run(name, gib, margin=0, reserved=0, on_demand=True):
        memory["reserved"] = reserved * GIB
        (tmp_path / name).mkdir()
        monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path / name))
        sizes = {"cards": [CARD], "needs": [gib * GIB], "claims": [(CARD, gib * GIB)], "margin": margin * GIB}
        one = neighbours.Neighbours(
            argparse.Namespace(**sizes, nginx="nginx" if on_demand else None, timeout=5), make_way
        )
        with one.turn():
            one.make()
        one.reserve()
        loaded[name] = one
        return sorted(loaded)

    return run


@pytest.mark.parametrize(
    ("first", "second", "loaded"),
    [
        ({}, {}, ["a", "b"]),
        ({"margin": 2}, {"margin": 2}, ["a", "b"]),
        ({}, {"margin": 3}, ["b"]),
        ({"margin": 3}, {}, ["b"]),
        ({"margin": 2}, {"reserved": 1}, ["b"]),
    ],
    ids=["no margin", "a shared margin", "the newcomer's", "the resident's", "the driver's reserve"],
)
def test_the_larger_margin_stays_free_though_the_engines_have_not_grown_yet(load, first, second, loaded):
    load("a", 11, **first)
    assert load("b", 11, **second) == loaded


def test_an_always_on_model_is_never_asked_to_leave_and_its_margin_counts(load):
    load("a", 7, margin=4, on_demand=False)
    assert load("b", 7) == ["a", "b"]
    assert load("c", 7) == ["a", "c"]
