"""Which models a newcomer asks to leave."""

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._launcher.eviction import Resident, to_evict


def resident(name, since, *, busy=False, stays=False, **claims):
    return Resident(name, claims, 0, stays, busy, since)


@pytest.mark.parametrize(
    ("lacking", "residents", "leaving"),
    [
        ({"x": 0}, [resident("a", 1, x=5)], ""),
        ({"x": 5}, [resident("a", 2, x=5), resident("b", 1, x=5)], "b"),
        ({"x": 5}, [resident("a", 2, x=5), resident("b", 1, x=5, busy=True)], "a"),
        ({"x": 8}, [resident("a", 1, x=2), resident("b", 2, x=8)], "b"),
        ({"x": 8}, [resident("a", 1, x=4), resident("b", 2, x=4), resident("c", 3, x=8)], "ab"),
        ({"x": 5}, [resident("a", 1, x=9, stays=True), resident("b", 2, x=5, busy=True)], "b"),
        ({"x": 5, "y": -1}, [resident("a", 1, y=5), resident("b", 2, x=5)], "b"),
        ({"x": 5, "y": 5}, [resident("a", 1, x=5), resident("b", 2, x=5, y=5)], "b"),
    ],
    ids=[
        "fits",
        "least recent",
        "idle first",
        "no more than needed",
        "two old",
        "always on",
        "other card",
        "two cards",
    ],
)
def test_who_leaves(lacking, residents, leaving):
    assert "".join(one.folder for one in to_evict(lacking, residents)) == leaving
