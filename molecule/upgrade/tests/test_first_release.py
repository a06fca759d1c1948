"""The first release has set this host up, and the current code has taken it over."""

import json

import openai
import pytest
from testlab import hosts

testinfra_hosts = ["ansible://upgrade1"]


def test_cards_and_ports_have_stayed(host, placement):
    def places(text):
        models = [model for model in json.loads(text)["models"] if model["state"] == "ready"]
        return {model["name"]: (model["url"], [gpu["uuid"] for gpu in model["gpus"]]) for model in models}

    before = places(host.check_output("sudo cat /root/status.json"))
    assert set(before) == {"chat", "coder", "smol"} and places(host.check_output("gpulab status --json")) == before
    assert placement(8000)["cards"] == before["chat"][1] and placement(9000)["cards"] == before["coder"][1]


def test_keys_have_stayed(host):
    assert host.check_output("sudo ls /root/keys").split() == ["llm-chat.service", "llm-smol.service"]
    assert host.run("sudo diff -r /root/keys /etc/gpulab/keys").rc == 0


def test_nothing_was_installed_downloaded_or_converted_again(host):
    find = "sudo find /opt/gpulab/installs /var/lib/gpulab/weights -name gpulab.json"
    assert all(name in host.check_output(find) for name in ("llama-cpu-", "/hub/", "/converted/"))
    # The record of a verification installs nothing.
    assert host.check_output(f"{find} -newer /root/released ! -path '*/installs/verified-*' ! -path '*/relay-*'") == ""


@pytest.mark.parametrize("model", ["chat", "org/chat", "coder", "smol"])
def test_the_gateway_answers_with_the_same_key(name, model):
    with hosts.tunnel(name, 4000) as port:
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="sk-test-gateway", max_retries=0)
        messages = [{"role": "user", "content": "What is the capital of France?"}]
        reply = client.chat.completions.create(model=model, messages=messages, max_tokens=16, temperature=0)
    assert "Paris" in reply.choices[0].message.content


def test_nothing_is_wrong(doctor):
    assert doctor() == "Nothing is wrong.\n"
