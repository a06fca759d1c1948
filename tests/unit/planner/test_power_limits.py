"""The variable `llm_power_limits`."""

import pytest
from planning import Lab
from simulation.hardware import RTX3090, cards

A = {"name": "a", "model": "/srv/models/Qwen3-8B", "gpus": [0]}


@pytest.fixture
def lab():
    return Lab(cards(RTX3090, RTX3090))


def test_a_power_limit_outside_the_cards_range_is_refused(lab):
    assert "100 to 350 W" in lab.plan([A], llm_power_limits=[{"gpus": "3090", "watts": "400 W"}]).refusal("cards")


def test_a_power_limit_stays_with_its_card(lab):
    limits = [{"gpus": [0], "watts": 280}]
    lab.apply([A], llm_power_limits=limits)
    lab.cards = [card._replace(bus=3 + n) for n, card in enumerate(reversed(lab.cards))]
    assert not lab.plan([A], llm_power_limits=limits).changes.summary
