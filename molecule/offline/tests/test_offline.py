import json

from simulation.hardware import LABS
from testlab import hosts
from testlab.gateway import Client, as_gateway

SMOL = {"name": "smol", "model": "HuggingFaceTB/SmolLM2-135M-Instruct", "variant": "cpu", "port": 8100}
NO_HUB = {"hub": "http://127.0.0.1:9"}  # the controller is offline too


def ask(host, port):
    body = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "max_tokens": 16}
    options = "-fsS --retry 20 --retry-all-errors --retry-delay 1"
    command = f"curl {options} --json %s localhost:{port}/v1/chat/completions"
    return json.loads(host.check_output(command, json.dumps({**body, "temperature": 0})))["choices"][0]["message"]


def test_by_hand_gemma_is_healthy_and_says_nothing(host):
    vllm = "/opt/stand-in/engine serve /srv/models/gemma-3-27b-it --dtype float16 --port 3000"
    host.check_output(f"sudo systemd-run --unit=by-hand --setenv=CUDA_VISIBLE_DEVICES=15 {vllm}")
    assert ask(host, 3000)["content"] == "" and host.run("curl -f localhost:3000/health").rc == 0
    host.check_output("sudo systemctl stop by-hand")


def test_the_plan_serves_both(host, play, placement):
    run = play("plan")
    large, small = run.model("gemma"), run.model("gemma-small")
    assert (large["variant"], large["dtype"], len(placement(large["port"])["cards"])) == ("stock-sm70", "float32", 8)
    assert placement(small["port"])["cards"] == [LABS["offline"][10].uuid]
    assert ask(host, large["port"])["content"] and "GGUF" in run.output


def test_an_on_demand_model_has_its_nginx_from_the_bundle(host):
    assert ask(host, 9000)["content"] and not host.socket("tcp://0.0.0.0:80").is_listening
    host.check_output("sudo gpulab unload sleeper")


def test_float16_is_refused_and_if_forced_never_counts_as_ready(host, play, models):
    forced = {**models[0], "name": "forced", "dtype": "float16"}
    assert [error["check"] for error in play("site", llm_models=[*models, forced]).errors] == ["dtype"]
    run = play("site", llm_models=[*models, {**forced, "ignore": ["dtype"]}])
    assert run.status != 0 and "The answer is empty" in run.output and not host.service("llm-forced").is_running
    assert play("site").changed


def test_the_small_gemma_has_no_safe_type_in_vllm(play):
    small = {"name": "small", "model": "/srv/models/gemma-3-1b-it", "gpus": [10]}
    assert "engine: llama_cpp" in play("plan", llm_models=[small]).errors[0]["message"]


def test_after_a_cold_boot_they_wait_for_the_fabric_manager(doctor, host, name, status, eventually, invocations):
    host.check_output("sudo touch /etc/simulated-gpus/no-fabric")
    hosts.reboot(name)
    eventually(lambda: "nvidia-fabricmanager.service is not running" in status("gemma"))
    assert not invocations()
    assert "nvidia-fabricmanager.service is not running" in doctor()
    host.check_output("sudo rm /etc/simulated-gpus/no-fabric && sudo systemctl start nvidia-fabricmanager")
    eventually(lambda: len(invocations()) == 2)


def test_real_llama_cpp_and_a_model_come_from_a_bundle(host, name, play, models, tmp_path):
    folder = hosts.SSH_FOLDER / name / "bundle"
    assert host.run("ip route get 192.0.2.1").rc != 0

    def site():
        return play("site", llm_models=[*models, SMOL], llm_mirrors=NO_HUB)

    assert "lacks the weights of HuggingFaceTB" in site().errors[0]["message"]
    (tmp_path / "offline.json").write_text(json.dumps(play("plan", llm_models=[*models, SMOL], llm_bundle="").plan))
    from_plans = {"llm_bundle_plans": str(tmp_path), "llm_bundle": str(folder), "llm_bundle_weights": True}
    assert play("bundle", **from_plans).changed
    assert play("bundle", llm_models=[*models, SMOL], llm_bundle_weights=True).changed == 0

    package = next(folder.glob("conda/*/llama.cpp-*"))
    flip_a_byte(package)
    assert (
        f"damaged. Missing, or not matching the checksum: conda/linux-64/{package.name}" in site().errors[0]["message"]
    )
    assert play("bundle", **from_plans).changed

    assert site().changed and "Paris" in ask(host, 8100)["content"]
    assert not host.check_output("sudo find /opt/gpulab /var/lib/gpulab -name 'parcels-*'")
    assert site().changed == 0


def test_it_becomes_a_gateway_from_a_bundle(host, name, inventory, tmp_path):
    def run(playbook):
        return as_gateway(inventory, name, tmp_path, playbook, llm_gateway_api_key="sk-staff")

    packages = host.check_output("dpkg-query --show")
    assert "lacks the packages of relay.pip" in str(run("site").errors)
    assert run("bundle").changed and run("site").changed and host.check_output("dpkg-query --show") == packages
    with hosts.tunnel(name, 4000) as port:
        assert [Client(port).ask("/v1/completions", {"model": one}).status for one in ("gemma", "sleeper")] == [
            200,
            200,
        ]


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
