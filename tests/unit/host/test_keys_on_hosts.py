"""Who on a host can read a key, and who is told the host's state."""

import pytest
from labs import entry
from planning import Lab
from simulation.hardware import RTX3090, cards


@pytest.mark.parametrize(("gateways", "readers"), [({}, ("root", "0600")), ({"lab": []}, ("gpulab-agent", "0640"))])
def test_a_models_key_is_written_for_root_and_the_agent_alone(gateways, readers):
    (key,) = Lab(cards(RTX3090)).plan([entry("m", "Qwen3-8B")], llm_api_key="k", gateways=gateways).changes.keys
    assert (key["group"], key["mode"]) == readers
