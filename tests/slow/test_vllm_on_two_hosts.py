"""Real vLLM on the CPU, as a pipeline over two hosts."""

import functools

import openai
import yaml
from testlab import hosts, runs
from testlab.pair import linked_hosts

HEAD, WORKER = NAMES = ("cpu1", "cpu2")
SCENARIO = hosts.ROOT / "molecule/vllm"


def answer():
    with hosts.tunnel(HEAD, 8000) as port:
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="k", max_retries=0)
        messages = [{"role": "user", "content": "What is the capital of France?"}]
        reply = client.chat.completions.create(model="smol", messages=messages, max_tokens=16, temperature=0)
    return reply.choices[0].message.content


def invocation(name):
    return hosts.ssh(name, "systemctl is-active -q llm-smol && systemctl show llm-smol -P InvocationID").stdout


def test_it_answers_and_again_after_its_worker_is_killed(tmp_path):
    alone = yaml.safe_load((SCENARIO / "inventory/testlab.yml").read_text())["all"]["hosts"]["vllm"]
    # In eager mode the CPU's runner skips the warm-up that a pipeline needs.
    variants = [{**alone["llm_engines"][0], "args": "-cc.mode=2 -cc.backend=eager --dtype float32"}]
    smol = {**alone["llm_models"][0], "hosts": list(NAMES), "state": "started"}
    with linked_hosts(tmp_path, NAMES) as inventory:
        site = functools.partial(runs.run, inventory, "site", llm_engines=variants, llm_api_key="k")
        assert site(llm_models=[{**smol, "state": "stopped"}]).changed
        for name in NAMES:
            hosts.unpack(name, hosts.archive("-C", SCENARIO, "cpu_kernels.sh"), "/opt/test")
            hosts.check(name, "sudo sh /opt/test/cpu_kernels.sh")
        assert site(llm_models=[smol]).changed and "Paris" in answer()
        assert site(llm_models=[smol]).changed == 0

        before = invocation(HEAD)
        worker = hosts.check(WORKER, "pgrep --newest --uid gpulab -f VLLM::Worker").strip()
        hosts.check(WORKER, f"sudo kill -9 {worker}")
        runs.eventually(lambda: invocation(HEAD) not in ("", before), seconds=1500)
        assert "Paris" in answer()
