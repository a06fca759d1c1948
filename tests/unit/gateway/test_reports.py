"""What the gateway makes of its hosts' states."""

import pytest
from scripted_engine import HOST, Entry


@pytest.mark.parametrize(
    ("state", "on_demand", "ready"),
    [("ready", False, 1), ("loading", False, 0), ("asleep", True, 1), ("loading", True, 1), ("failed", True, 0)],
)
def test_a_wake_raises_no_alert(lab_of, state, on_demand, ready):
    lab = lab_of(**{HOST: [Entry("m", state=state, on_demand=on_demand)]})
    assert f'gpulab_gateway_model_ready{{model="m"}} {ready}.0\n' in lab.ask("/metrics", key="sk-default").body.decode()


def test_its_json_names_its_format(lab):
    assert lab.ask("/status.json").json["format"] == lab.ask("/usage.json").json["format"] == 1


def test_a_model_has_the_features_that_all_its_replicas_have(lab_of):
    lab = lab_of(a=[Entry("m", features=("tools", "reasoning"))], b=[Entry("m", features=("tools", "images"))])
    assert lab.ask("/status.json").json["models"][0]["features"] == ["tools"]
