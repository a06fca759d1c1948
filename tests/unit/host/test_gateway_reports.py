"""What the gateway makes of its hosts' states."""

import base64
import json
from types import SimpleNamespace

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.backends import Backend, StatusPort, write_backends
from ansible_collections.gpulab.llm.plugins.module_utils._reports import hosts, lab

ADMIN = {
    "name": "ops",
    "admin": True,
    "models": None,
    "max_requests": None,
    "requests_per_minute": None,
    "expires": None,
}


def answer(monkeypatch, path, state="ready", *, on_demand=False):
    told = {"driver": None, "cards": [], "problems": [], "models": [{"name": "m", "state": state, "why": None}]}
    monkeypatch.setattr(hosts, "_ask", lambda _: (0, told))
    monkeypatch.setattr(lab.Usage, "rows", lambda *_: [])
    backend = Backend("h", "m", ["m"], "http://127.0.0.1:1", None, on_demand=on_demand)
    headers = {"X-Gpulab-User": base64.b64encode(json.dumps(ADMIN).encode())}
    stored = write_backends([backend], [StatusPort("h", "127.0.0.1:1", "k")])
    return lab.Lab(stored).answer(SimpleNamespace(path=path, headers=headers))[1]


@pytest.mark.parametrize(
    ("state", "on_demand", "ready"),
    [("ready", False, 1), ("loading", False, 0), ("asleep", True, 1), ("loading", True, 1), ("failed", True, 0)],
)
def test_a_wake_raises_no_alert(monkeypatch, state, on_demand, ready):
    text = answer(monkeypatch, "/metrics", state, on_demand=on_demand)
    assert f'gpulab_gateway_model_ready{{model="m"}} {ready}\n' in text


@pytest.mark.parametrize("path", ["/status.json", "/usage.json"])
def test_its_json_names_its_format(monkeypatch, path):
    assert answer(monkeypatch, path)["format"] == 1


def test_a_model_has_the_features_that_all_its_replicas_have():
    offers = {"a": ["tools", "reasoning"], "b": ["tools", "images"]}
    backends = [Backend(host, "m", ["m"], "http://127.0.0.1:1", None, features=its) for host, its in offers.items()]
    headers = {"X-Gpulab-User": base64.b64encode(json.dumps(ADMIN).encode())}
    status = lab.Lab(write_backends(backends, [])).answer(SimpleNamespace(path="/status.json", headers=headers))[1]
    assert status["models"][0]["features"] == ["tools"]
