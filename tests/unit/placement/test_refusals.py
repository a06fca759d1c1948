"""A refusal names the card that is the true cause."""

import re

import pytest
from planning import Lab
from simulation.hardware import RTX3060, RTX3090, V100, cards

M = "/srv/models/"


@pytest.mark.parametrize("kinds", [(RTX3090, RTX3060), (RTX3060, RTX3090)])
def test_a_refusal_names_the_card_that_is_too_small(kinds):
    message = Lab(cards(*kinds)).plan({"model": M + "Llama-2-13B", "gpus": [0, 1]}).refusal("memory")
    needed, left = map(float, re.search(r"needs ([\d.]+) GiB.*, ([\d.]+) GiB is left", message).groups())
    assert "RTX 3060" in message and "RTX 3090" not in message and needed > left


def test_a_refusal_says_when_the_same_share_of_a_larger_card_is_what_does_not_fit():
    plan = Lab(cards(RTX3090, RTX3060)).stranger(0, 8).plan({"model": M + "Qwen3-8B", "gpus": [0, 1], "context": 1024})
    pattern = r"same share of each card, which is ([\d.]+) GiB of card 0 .*, ([\d.]+) GiB is left"
    taken, left = map(float, re.search(pattern, plan.refusal("memory")).groups())
    assert taken > left


def test_a_refusal_names_the_card_that_is_too_old():
    spec = {"model": M + "Qwen3-8B", "gpus": [0, 1], "variant": "both", "dtype": "bfloat16"}
    both = {"name": "both", "based_on": "stock-cu12", "architectures": ["7.0", "8.6"]}
    assert "set by card 1 (Tesla V100" in Lab(cards(RTX3090, V100)).plan(spec, llm_engines=[both]).refusal("dtype")
