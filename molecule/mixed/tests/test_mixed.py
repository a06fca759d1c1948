import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from simulation.hardware import GIB, LABS, render
from testlab import hosts

V100, *RTX3090S = (card.uuid for card in LABS["mixed"])
KEY = "sk-test-77b2e0"
SMALL = {"name": "small", "model": "/srv/models/Llama-8B-Q4_K_M.gguf", "gpus": [0], "port": 3002, "context": 1024}
PIECES = ["%h", "$HOME", "${X}", "{{ x }}", "\nUser=root", "\\n", "--", *"\"'\\\n\t ;#é"]


def drawn(strategy, count):
    """A batch of examples, seeded as in tests/conftest.py, so that one playbook run can try them all."""
    batch = []

    @settings(max_examples=count, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(strategy)
    def collect(example):
        batch.append(example)

    collect()
    return batch


def assert_each_on_its_own_cards(placement):
    assert placement(3000)["cards"] == placement(3000)["openable"] == [V100]
    assert placement(3001)["cards"] == placement(3001)["openable"] == RTX3090S


def test_the_host_runs_python_3_8(host):
    assert host.check_output("/usr/bin/python3 --version").startswith("Python 3.8.")


def test_they_started_side_by_side(placement):
    (begin, end), (other_begin, other_end) = placement(3000)["loading"], placement(3001)["loading"]
    assert begin < other_end and other_begin < end


def test_by_hand_they_collide(host, placement):
    with host.sudo():
        host.check_output("systemctl stop llm.target llm-coder llm-chat")
        llama_cpp = "/opt/stand-in/engine --model /srv/models/Qwen3.6-27B-Q4_K_M.gguf --port 3000"
        host.check_output(f"systemd-run --unit=by-hand --setenv=CUDA_VISIBLE_DEVICES=0 {llama_cpp}")
        assert placement(3000)["cards"] == RTX3090S[:1]
        vllm = "/opt/stand-in/engine serve --tensor-parallel-size 2 --gpu-memory-utilization 0.85"
        result = host.run(f"env CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1,2 timeout 20 {vllm}")
        host.check_output("systemctl stop by-hand")
    assert "Free memory on cuda:0" in result.stderr


@pytest.mark.parametrize("order", [("coder", "chat"), ("chat", "coder")])
def test_each_lands_on_its_own_cards_in_either_order(host, placement, order):
    with host.sudo():
        host.check_output("systemctl stop llm-coder llm-chat")
        for model in order:
            host.check_output(f"systemctl start llm-{model}")
    assert_each_on_its_own_cards(placement)


def test_the_key_is_asked_for_and_shown_nowhere(host, play):
    ask = "curl -s -o /dev/null -w '%{http_code}' -d {} localhost:3001/v1/chat/completions".replace("%", "%%")
    assert host.check_output(ask + " -H %s", f"Authorization: Bearer {KEY}") == "200"
    assert host.check_output(ask + " -H %s", "Authorization: Bearer wrong") == "401"
    rotated = play("site", "-vvv", "--diff", vault_llm_api_key="sk-test-rotated")
    restored = play("site", "-vvv", "--diff")
    with host.sudo():
        seen = host.check_output("systemctl cat 'llm*'; ps -efww; journalctl; cat /var/lib/gpulab/state.json")
    assert rotated.changed and restored.changed
    assert "sk-test-" not in rotated.output + restored.output + json.dumps(restored.plan) + seen.replace(
        f"Bearer {KEY}", ""
    )


def test_after_a_reboot_that_shuffles_the_cards(host, name, play, placement):
    shuffled = [card._replace(bus=3 + n, minor=n) for n, card in enumerate(LABS["mixed"][1:] + LABS["mixed"][:1])]
    with host.sudo():
        host.check_output("printf %%s %s > /etc/simulated-gpus/cards", render(shuffled))
    hosts.reboot(name)
    assert_each_on_its_own_cards(placement)
    run = play("site")
    assert run.changed == 0 and "llm_refresh=chat" in run.output
    with host.sudo():
        host.check_output("printf %%s %s > /etc/simulated-gpus/cards", render(LABS["mixed"]))
    hosts.reboot(name)
    assert_each_on_its_own_cards(placement)


def test_bad_input_gets_one_message_and_changes_nothing(play, models, invocations):
    before = invocations()
    wrong = [
        {**SMALL, "name": "a", "contxt": 1},
        {**SMALL, "name": "b", "model": "/srv/x"},
        {**SMALL, "name": "c", "gpus": [7]},
    ]
    run = play("site", llm_models=[{**models[0], "context": 4096}, *wrong])
    assert [(error["model"], error["check"]) for error in run.errors] == [
        ("a", "input"),
        ("b", "weights"),
        ("c", "cards"),
    ]
    assert "mixed: model a: `contxt` is not a key. Did you mean `context`?" in run.output
    assert invocations() == before


def test_any_text_reaches_the_engine_as_it_is(play, models, placement):
    batch = drawn(st.permutations(PIECES * 2), 40)
    texts = ["".join(["x", *pieces]) for pieces in batch]
    args, env = {f"flag-{n}": text for n, text in enumerate(texts)}, {f"V{n}": text for n, text in enumerate(texts)}
    assert play("site", llm_models=[*models, {**SMALL, "args": args, "env": env}]).changed
    seen = placement(3002)
    assert seen["argv"][-79::2] == texts and [seen["env"][name] for name in env] == texts


def test_an_empty_answer_never_counts_as_ready(host, play, models):
    run = play("site", llm_models=[*models, {**SMALL, "name": "mute", "env": {"STANDIN_ANSWER": ""}}])
    assert run.status != 0 and "llm-mute.service did not start. The answer is empty." in run.output
    assert not host.service("llm-mute").is_running
    assert play("site").changed and "llm-mute" not in host.check_output("systemctl list-units --all 'llm-*'")


def test_the_facts_name_the_units_that_hold_the_cards(host):
    cards = host.ansible("gpulab.llm.gpu_facts", check=True)["ansible_facts"]["gpu"]["cards"]
    assert [[process["unit"] for process in card["processes"]] for card in cards] == [
        ["llm-coder.service"], ["llm-chat.service"], ["llm-chat.service"],
    ]  # fmt: skip
    assert cards[1]["processes"][0]["memory"] > 20 * GIB
