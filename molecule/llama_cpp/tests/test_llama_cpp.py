import json
import re
import threading
import time

import openai
import pytest
from simulation import models as sparse
from simulation.hub import FakeHub
from testlab import hosts, promtool

KEY = "sk-test-4f1d9c"
MIB = 2**20


def answer(name, port=8000, key=KEY):
    with hosts.tunnel(name, port) as local:
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{local}/v1", api_key=key, max_retries=0)
        messages = [{"role": "user", "content": "What is the capital of France?"}]
        reply = client.chat.completions.create(model="smol", messages=messages, max_tokens=16, temperature=0)
    return reply.choices[0].message.content


def test_it_answers_the_openai_client_and_only_with_its_key(name):
    assert "Paris" in answer(name)
    with pytest.raises(openai.AuthenticationError):
        answer(name, key="wrong")


def test_the_embedding_model_embeds(name):
    with hosts.tunnel(name, 8001) as local:
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{local}/v1", api_key="none")
        reply = client.embeddings.create(model="sentence-transformers/mini", input=["a cat", "a kitten", "income tax"])
    cat, kitten, tax = (item.embedding for item in reply.data)
    assert sum(a * b for a, b in zip(cat, kitten, strict=True)) > 2 * sum(a * b for a, b in zip(cat, tax, strict=True))


def test_it_runs_unprivileged_and_only_the_needed_files_were_fetched(host):
    assert {process.user for process in host.process.filter(comm="llama-server")} == {"gpulab"}
    fetched = host.check_output("find /var/lib/gpulab/weights/hub -type f")
    assert "model.safetensors" in fetched and not re.search(r"\.(onnx|bin|h5|ot|md)$", fetched, re.MULTILINE)


def test_gpulab_bench_measures_it(host):
    found = json.loads(host.check_output("sudo gpulab bench smol --json"))
    assert found["unit"] == "tokens" and found["alone"] > 0 and found["together"] > 0 and found["estimate"] is None
    refused = host.run("gpulab bench smol")
    assert refused.rc == 1 and "sudo" in refused.stderr


def test_it_answers_after_a_reboot(host, name):
    hosts.reboot(name)
    host.check_output("for i in $(seq 120); do systemctl is-active -q llm.target && exit; sleep 1; done; false")
    assert "Paris" in answer(name)


def test_an_unchanged_run_needs_no_network_and_touches_nothing(host, play, invocations):
    def reloads():
        return host.check_output("sudo journalctl _PID=1 | grep -ci reload || true")

    before = invocations(), reloads()
    route = host.check_output("ip route show default")
    host.check_output("sudo ip route del default")
    try:
        run = play("site", llm_mirrors={"hub": "http://127.0.0.1:9"})  # nor does the controller have a hub
    finally:
        host.check_output(f"sudo ip route add {route}")
    assert run.changed == 0 and "http://127.0.0.1:8000/v1" in run.output
    assert (invocations(), reloads()) == before


def test_an_edit_restarts_one_model_and_check_mode_shows_it_first(play, models, invocations):
    before = invocations()
    models[0]["context"] = 2048
    assert "+    --ctx-size 8192" in play("site", "--check", "--diff", llm_models=models).output
    assert invocations() == before
    assert play("site", llm_models=models).changed
    assert [unit for unit, run in invocations().items() if run != before[unit]] == ["llm-smol.service"]


def test_models_in_a_home_and_the_estimate_against_the_servers_own_log(host, name, play, models):
    path = "/home/admin/my 100% models/smol.gguf"
    host.check_output("chmod 750 ~ && install -D -m 600 /var/lib/gpulab/weights/converted/Smol*/model.gguf %s", path)
    more = [
        {"name": kind, "model": path, "kv_cache_dtype": kind, "context": 5000, "args": "-lv 4"}
        for kind in ("f16", "q8_0", "q4_0")
    ]
    template = "/home/admin/templates/rome.jinja"
    host.check_output("printf %%s %s | install -D -m 644 /dev/stdin %s", "The capital of Italy is", template)
    more[1]["args"] += f" --jinja --chat-template-file {template}"
    assert "gpulab cannot read" in play("site", llm_models=[*models, more[0]]).errors[0]["message"]
    host.check_output("chmod o+r %s", path)
    run = play("site", llm_models=[*models, *more])
    assert run.changed and "Paris" in answer(name, run.model("f16")["port"])
    assert "Rome" in answer(name, run.model("q8_0")["port"])  # so the path in `args` was read
    for model in more:
        log, memory = host.check_output(f"sudo journalctl -u llm-{model['name']}"), run.model(model["name"])["memory"]
        logged = {
            what: float(size) * MIB for what, size in re.findall(r"(KV|model|compute) buffer size = +([\d.]+)", log)
        }
        assert 4 * memory["kv_cache"] == pytest.approx(logged["KV"], rel=0.001)
        assert memory["weights"] == pytest.approx(logged["model"], rel=0.02)
        assert memory["overhead"] - 3 * memory["kv_cache"] >= logged["compute"]
    assert play("site").changed and not host.file("/etc/systemd/system/llm-f16.service").exists


def test_two_models_take_turns_in_ram_and_a_restart_cuts_no_answer(host, name, play, models):
    half = int(host.check_output("grep MemTotal /proc/meminfo").split()[1]) // 2048
    # With one thread, since two wait for each other on a busy machine.
    always = {"name": "always", "model": models[0]["model"], "context": 1024, "port": 8012, "args": "--threads 1"}
    in_turns = {**always, "memory": f"{half}MiB", "state": "on_demand"}
    pair = [{**in_turns, "name": f"turn{n}", "port": 8010 + n} for n in range(2)]
    keys = dict.fromkeys(("smol", "always", "turn0", "turn1"), KEY)
    assert play("site", llm_models=[*models, always, *pair], llm_api_keys=keys).changed
    for port in (8010, 8011, 8010):
        assert "Paris" in answer(name, port)
        states = [model["state"] for model in json.loads(host.check_output("gpulab status --json"))["models"][-2:]]
        assert states == (["ready", "asleep"] if port == 8010 else ["asleep", "ready"])
    counting = {"model": "smol", "prompt": "One, two,", "max_tokens": 200, "extra_body": {"ignore_eos": True}}
    for unit, port in (("turn0", 8010), ("always", 8012)):
        with hosts.tunnel(name, port) as local:
            client = openai.OpenAI(base_url=f"http://127.0.0.1:{local}/v1", api_key=KEY, max_retries=0)
            stream = client.completions.create(stream=True, **counting)
            next(stream)
            host.check_output(f"sudo systemctl restart llm-{unit}")
            assert list(stream)[-1].choices[0].finish_reason == "length"
    assert "Draining: " in host.check_output("sudo journalctl -u llm-always")
    assert play("site").changed


def test_a_flag_that_the_engine_refuses_stops_no_running_model(play, models, invocations):
    before = invocations()
    for options in (["--check"], []):
        run = play("site", *options, llm_models=[{**models[0], "args": "--no-such-flag"}, models[1]])
        assert run.status != 0 and "refuses the flags of model smol" in run.output and invocations() == before


def test_a_failed_conversion_and_a_refused_flag_hold_back_no_other_model(host, name, play, models, doctor):
    source = host.check_output("echo /var/lib/gpulab/weights/hub/HuggingFaceTB*/*/")
    host.check_output(
        f"sudo cp -r {source} /srv/broken && cd /srv/broken && sudo sed -i 1s/model.norm/model.nrom/ model.safetensors"
    )
    more = [{**models[0], "name": "good", "port": 8002}, {"name": "broken", "model": "/srv/broken", "context": 512}]
    more.append({**models[0], "name": "typo", "port": 8003, "args": "--no-such-flag"})
    run = play("site", llm_models=[*models, *more])
    assert run.status != 0 and "Paris" in answer(name, 8002, "none") and "Paris" in answer(name)
    assert re.search(r"Error: .*Convert /srv/broken to GGUF failed.*model\.nrom.* holds back broken\.", run.output)
    assert "refuses the flags of model typo" in run.output and "Convert /srv/broken to GGUF failed" in doctor()
    assert not any(host.file(f"/etc/systemd/system/llm-{model}.service").exists for model in ("broken", "typo"))


def test_status_shows_what_was_measured_beside_the_estimate(host, play):
    assert play("site").status == 0
    smol = next(
        model for model in json.loads(host.check_output("gpulab status --json"))["models"] if model["name"] == "smol"
    )
    assert smol["cache_tokens"]["measured"] == smol["cache_tokens"]["planned"] > 0
    assert smol["ready_seconds"] > 0 and smol["tokens_per_second"] > 0


def test_its_own_metrics_pass_promtool(host):
    metrics = host.check_output(f"curl -fsS --oauth2-bearer {KEY} localhost:8000/metrics")
    assert "llamacpp:tokens_predicted_total" in metrics and promtool.parses(metrics)


def test_an_install_that_was_deleted_is_shown_and_comes_back(host, name, play, invocations, doctor):
    before = invocations()
    host.check_output("sudo rm /opt/gpulab/installs/llama-cpu-*/bin/llama-server")
    assert "llama-server is gone" in doctor() and "install llama.cpp" in play("site", "--check").output
    assert play("site").changed and "Paris" in answer(name) and not set(before.values()) & set(invocations().values())


def test_a_disk_that_fills_is_named_and_the_next_run_finishes(host, name, play, models, doctor):
    files = {"x.gguf": sparse.gguf_file("llama", {**sparse.LLAMA_GGUF, "vocab_size": 256}, 40 * MIB)}
    store = "/var/lib/gpulab/weights/hub/org--large"
    host.check_output(f"sudo mkdir {store} && sudo mount -t tmpfs -o size=10M,uid=$(id -u gpulab) none {store}")
    with FakeHub({"org/large": files}) as hub, hosts.tunnel(name, hub.port, to_controller=hub.port):
        spec = {"name": "large", "model": "org/large", "state": "stopped"}
        variables = {"llm_models": [*models, spec], "llm_mirrors": {"hub": hub.url}}
        assert "No space left on device" in play("site", **variables).output and "No space left" in doctor()
        assert not host.file("/etc/systemd/system/llm-large.service").exists
        host.check_output(f"sudo mount -o remount,size=100M {store}")
        run = play("site", **variables)
    assert run.changed and host.file(run.model("large")["argv"][2]).size == files["x.gguf"].size


def test_a_download_from_a_mirror_with_a_token_outlives_the_connection_and_resumes(host, name, play, models):
    files = {"x-Q4_K_M.gguf": sparse.gguf_file("llama", {**sparse.LLAMA_GGUF, "vocab_size": 256}, 40 * MIB)}
    files["x-Q8_0.gguf"] = files["x-Q4_K_M.gguf"]
    spec = {"name": "private", "model": "org/private:q4_k_m", "state": "stopped"}
    with (
        FakeHub({"org/private": files}, token="hf_test_91") as hub,
        hosts.tunnel(name, hub.port, to_controller=hub.port),
    ):

        def interfere():
            hub.stalled.wait(120)
            time.sleep(2)
            hosts.drop_session_of(name, "BECOME-SUCCESS")
            time.sleep(2)
            hub.cut()

        hub.stall_after = 25 * MIB
        threading.Thread(target=interfere, daemon=True).start()
        variables = {"llm_models": [*models, spec], "llm_mirrors": {"hub": hub.url}, "llm_hf_token": "hf_test_91"}
        run = play("site", "-vvv", **variables)
    assert run.changed and "hf_test_91" not in run.output + host.check_output("sudo journalctl")
    assert "The connection dropped" in run.output
    assert any(start >= 20 * MIB for _, start in hub.reads) and {file for file, _ in hub.reads} == {"x-Q4_K_M.gguf"}
    assert host.file(run.model("private")["argv"][2]).size == files["x-Q4_K_M.gguf"].size
