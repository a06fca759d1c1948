"""Values of a model's keys that are taken, refused or warned about."""

import runpy

import pytest
from planning import ROOT, Lab
from simulation.hardware import RTX3090, cards

M = "/srv/models/"
SMALL = M + "Qwen3-0.6B"


@pytest.mark.parametrize("env", [{"CUDA_DEVICE_ORDER": "02:00.0"}, {"CUDA_VISIBLE_DEVICES": "1"}])
def test_variables_that_undo_the_pin_are_refused(env):
    assert "`gpus`" in Lab(cards(RTX3090)).plan({"model": SMALL, "env": env}).refusal("input")


@pytest.mark.parametrize("never", [0, "0", "0s", "0 min", False, "off"])
def test_the_check_for_hangs_can_be_turned_off(never):
    assert (
        "--hang-timeout" not in Lab(cards(RTX3090)).plan({"model": M + "Qwen3-8B", "hang_timeout": never})["m"]["unit"]
    )


def test_each_default_and_choice_that_the_reference_offers_is_taken():
    options = runpy.run_path(str(ROOT / "tools/reference.py"))["options_of"]("models")["llm_models"]["options"]
    offered = [
        (key, value) for key, o in options.items() for value in [*o.get("choices", ()), o.get("default")] if value
    ]
    plans = {pair: Lab(cards(RTX3090)).plan({"model": M + "Qwen3-8B", pair[0]: pair[1]}) for pair in offered}
    unable = [("task", "classify"), ("task", "transcription")]  # it is a model for chat
    assert len(plans) > 5 and [pair for pair, plan in plans.items() if not plan.ok] == unable
    assert all("`task` is" in plans[pair].refusal("engine") for pair in unable)
