"""Which folders a run makes, and with which modes."""

import pytest
from planning import Lab
from simulation.hardware import RTX3090, cards

C = {"name": "c", "model": "org/repo", "memory": "10G"}
A = {"name": "a", "model": "/srv/models/Qwen3-0.6B"}


@pytest.fixture
def lab():
    lab = Lab(cards(RTX3090, RTX3090, RTX3090))
    lab.hub["org/repo", "main"] = ("1" * 40, "Qwen3-0.6B")
    return lab


def test_no_folder_that_is_there_is_touched_and_none_for_weights_is_made(lab):
    lab.found["folders"] = ["/opt/gpulab"]
    made = [folder["path"] for folder in lab.plan([C], llm_weights_dir="/home/a/hf").changes.folders]
    assert made and not [path for path in made if path == "/opt/gpulab" or path.startswith("/home")]


def test_only_root_can_look_into_the_folder_of_keys(lab):
    modes = {folder["path"]: int(folder["mode"], 8) for folder in lab.plan([A], llm_api_key="k").changes.folders}
    assert modes["/etc/gpulab/keys"] & 0o077 == 0
