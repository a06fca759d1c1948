"""Who on a host can read a key, and who is told the host's state."""

import pytest
import yaml
from labs import entry
from planning import ROOT, Lab
from simulation.hardware import RTX3090, cards


def tasks_in(tasks):
    for task in tasks:
        inner = [one for key in ("block", "rescue", "always") for one in task.get(key, [])]
        yield from tasks_in(inner) if inner else [task]


@pytest.mark.parametrize(("gateways", "readers"), [({}, ("root", "0600")), ({"lab": []}, ("gpulab-agent", "0640"))])
def test_a_models_key_is_written_for_root_and_the_agent_alone(gateways, readers):
    tasks = [task for path in ROOT.glob("roles/*/tasks/*.yml") for task in tasks_in(yaml.safe_load(path.read_text()))]
    (task,) = [task for task in tasks if "_key_file" in str(task)]
    copy = task["ansible.builtin.copy"]
    assert (copy["owner"], copy["group"], copy["mode"]) == ("root", "{{ item.group }}", "{{ item.mode }}")
    assert (task["no_log"], task["diff"]) == (True, False)
    (key,) = Lab(cards(RTX3090)).plan([entry("m", "Qwen3-8B")], llm_api_key="k", gateways=gateways).changes.keys
    assert (key["group"], key["mode"]) == readers
