import json
import re

import openai
import parsers
import pytest
from simulation.chat_templates import NEW
from testlab import agents, hosts, promtool
from testlab.gateway import Gateway, as_gateway

KEY = "sk-test-c03a51"


def test_it_answers_the_openai_client(name):
    with hosts.tunnel(name, 8000) as local:
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{local}/v1", api_key=KEY)
        messages = [{"role": "user", "content": "What is the capital of France?"}]
        reply = client.chat.completions.create(model="smol", messages=messages, max_tokens=16, temperature=0)
    assert "Paris" in reply.choices[0].message.content


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/invocations", "/tokenize"])
def test_no_route_runs_the_model_without_the_key(host, path):
    assert (
        host.check_output("curl -s -o /dev/null -w %s --json {} %s", "%{http_code}", f"localhost:8000{path}") == "401"
    )


def test_its_workers_listen_on_loopback_only(host):
    listening = {socket for socket in host.socket.get_listening_sockets() if socket.startswith("tcp")}
    assert {socket for socket in listening if "127.0.0.1" not in socket and not socket.endswith(":22")} == set()


def test_its_unit_scores_2_5_or_better(host):
    assert float(re.search(r"level for \S+ ([\d.]+)", host.check_output("systemd-analyze security llm-smol"))[1]) <= 2.5


def test_its_metrics_hold_the_counters_that_the_watchdog_reads(host):
    metrics = host.check_output(f"curl -fsS --oauth2-bearer {KEY} localhost:8000/metrics")
    assert (
        "vllm:generation_tokens_total" in metrics and "vllm:kv_cache_usage_perc" in metrics and promtool.parses(metrics)
    )
    for name in ("num_requests_running", "num_requests_waiting", "prompt_tokens_total"):  # for a drain
        assert f"\nvllm:{name}{{" in metrics
    assert json.loads(host.check_output("gpulab --json"))["models"][0]["cache_tokens"]["measured"] > 512


def test_it_has_its_own_python_and_compiler(host):
    assert host.check_output("/usr/bin/python3 --version").startswith("Python 3.8.") and not host.exists("gcc")
    assert host.check_output("/opt/gpulab/installs/vllm-*/bin/gcc -dumpversion").startswith("14")


def test_its_parser_accepts_our_command_lines(host, name):
    parsers.check_vllm(name, host.check_output("echo /opt/gpulab/installs/vllm-*"))


@pytest.mark.parametrize("options", [["--check"], []])
def test_it_reads_a_config_before_weights_are_fetched_or_a_unit_changes(host, play, models, invocations, options):
    """This release is the user's own, so the plan does not know what it runs."""
    before = invocations()
    edited = {**models[0], "state": "started", "model": "distilbert/distilbert-base-uncased"}
    edited["args"] = {"hf-overrides": {"architectures": ["NovelForCausalLM"]}}
    run = play("site", *options, llm_models=[edited])
    assert run.status != 0 and re.search("refuses model smol.*NovelForCausalLM", run.output), run.output
    assert invocations() == before and "distilbert" not in host.check_output("ls /var/lib/gpulab/weights/hub")


def test_a_model_that_is_merely_listed_calls_tools_with_the_parser_that_its_engine_has_chosen(
    host, name, play, models, tmp_path
):
    """This release is the user's own and the shape of the call is new, so no record has the answer."""
    (tmp_path / "chat_template.jinja").write_text(NEW)
    host.check_output("sudo cp -r /var/lib/gpulab/weights/hub/HuggingFaceTB*/*/ /srv/tools")
    hosts.unpack(name, hosts.archive("-C", tmp_path, "chat_template.jinja"), "/srv/tools")
    listed = [{**models[0], "state": "started", "model": "/srv/tools", "context": 1024}]
    assert play("site", llm_models=listed).changed
    assert json.loads(host.check_output("gpulab --json"))["models"][0]["features"] == ["tools"]
    with hosts.tunnel(name, 8000) as local:
        agents.assert_both_clients_get_a_call(f"http://127.0.0.1:{local}", KEY, "smol")
    assert not play("site", llm_models=listed).changed


def test_a_gateway_wakes_it_and_keeps_the_keys_caches_and_responses_apart(host, name, inventory, models, tmp_path):
    sleeping = {**models[0], "state": "on_demand", "args": "--enable-prompt-tokens-details"}
    sleeping["env"] = {"VLLM_ENABLE_RESPONSES_API_STORE": 1}
    users = [{"name": one, "key": f"sk-test-{one}"} for one in ("ann", "bob")]
    assert as_gateway(inventory, name, tmp_path, llm_models=[sleeping], llm_gateway_users=users).changed
    host.check_output("sudo gpulab unload smol")
    with hosts.tunnel(name, 4000) as port:
        ann, bob = (
            openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=one["key"], max_retries=0) for one in users
        )
        chat = {"model": "smol", "messages": [{"role": "user", "content": "The cat sat. " * 80}], "max_tokens": 2}
        assert all(chunk.choices for chunk in ann.chat.completions.create(**chat, stream=True))
        recorded = Gateway(name, None, port).usage()["ann"]
        anns, bobs = (client.chat.completions.create(**chat).usage for client in (ann, bob))
        assert (recorded["prompt_tokens"], recorded["uncounted"]) == (anns.prompt_tokens, 0)
        assert anns.prompt_tokens_details.cached_tokens
        assert not (bobs.prompt_tokens_details and bobs.prompt_tokens_details.cached_tokens)

        question = {"model": "smol", "input": "Name a city.", "max_output_tokens": 16}
        stored = ann.responses.create(**question).id
        assert ann.responses.retrieve(stored).id == stored
        assert ann.responses.create(**question, previous_response_id=stored).output_text
        with pytest.raises(openai.NotFoundError):
            bob.responses.retrieve(stored)
