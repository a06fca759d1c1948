"""The real playbook, on this machine with simulated cards. Nothing is installed."""

import json
import os
import subprocess
import textwrap

import pytest
from planning import ROOT
from simulation import models
from simulation.hardware import LABS
from testlab.runs import unwrapped


@pytest.fixture
def play(tmp_path, simulated):
    model = models.write(tmp_path / "model", models.files_of("Qwen3-8B"))
    (tmp_path / "no-systemctl").mkdir()

    def run(text, playbook="playbooks/plan.yml", *options, encode=str.encode, unwrap=True):
        (tmp_path / "host_vars").mkdir(exist_ok=True)
        (tmp_path / "host_vars/lab.yml").write_bytes(encode(textwrap.dedent(text).replace("MODEL", str(model))))
        # Without systemctl on its PATH, the host is one without systemd on any machine.
        python = tmp_path / "python"
        python.write_text(f'#!/bin/sh\nPATH={tmp_path}/no-systemctl exec {ROOT}/build/python3.8/bin/python "$@"\n')
        python.chmod(0o755)
        (tmp_path / "hosts").write_text(
            f"lab ansible_connection=local ansible_become=false ansible_python_interpreter={python}"
        )
        argv = ["ansible-playbook", "-i", tmp_path / "hosts", playbook, "-e", f"llm_plan_dir={tmp_path}/out", *options]
        environment = {**os.environ, **simulated(LABS["mixed"])}
        done = subprocess.run(argv, cwd=ROOT, env=environment, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        output, saved = done.stdout + done.stderr, tmp_path / "out/lab.json"
        assert "Traceback" not in output and "changed=0" in output, output
        return (
            done.returncode,
            unwrapped(output) if unwrap else output,
            json.loads(saved.read_text()) if saved.exists() else None,
        )

    return run


def test_a_host_without_systemd_is_refused_and_its_plan_is_still_written(play):
    status, output, plan = play("llm_models: [{name: chat, model: MODEL, gpus: [04:00.0]}]", "site.yml")
    assert status != 0 and "lab: This host cannot serve chat: systemd is not its init." in output
    assert " failed=1 " in output, "through the link site.yml, what follows a failure must run too"
    assert list(plan) == ["format", "host", "ok", "models", "problems", "downloads"]
    assert (plan["format"], plan["host"], plan["ok"]) == (1, "lab", False)
    (model,) = plan["models"]
    keys = "name engine variant version cuda state task features gpus dtype context port memory capacity speed"
    keys += " ram argv env after unit_name unit"
    assert list(model) == [*keys.split(), "reasons"] and model["gpus"] == [LABS["mixed"][1].uuid]
    assert list(model["memory"]) == ["weights", "kv_cache", "overhead", "budget"]
    assert list(plan["problems"][0]) == ["model", "check", "severity", "message"]


@pytest.mark.parametrize("output_of", ["ansible.builtin.default", "gpulab.llm.brief"])
@pytest.mark.parametrize("variable", ["llm_models: [{name: a, model: MODEL, memory: 1G}]", "llm_models: [[]]"])
def test_a_refusal_is_printed_once_and_wrapped_with_no_excerpt_of_our_source(play, monkeypatch, output_of, variable):
    monkeypatch.setenv("ANSIBLE_STDOUT_CALLBACK", output_of)
    status, output, plan = play(variable, unwrap=False)
    message = plan["problems"][-1]["message"]
    assert status != 0 and " ".join(output.split()).count(message) == 1
    assert max(map(len, output.splitlines())) <= 120 and "Origin:" not in output and "gpulab.llm._plan" not in output


def test_what_if_from_a_file_that_windows_saved(play):
    text = """
        base: MODEL
        llm_models:
          - name: chat
            model: "{{ base }}/"
            args: {chat-template: !unsafe "{{ messages }}"}
    """
    options = ("-e", "llm_assume_gpus=[V100-SXM2-32GB]")
    status, output, plan = play(
        text, "playbooks/plan.yml", *options, encode=lambda t: t.replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert status == 0 and "lab: assumed cards" in output
    assert plan["models"][0]["variant"] == "sm70" and "{{ messages }}" in plan["models"][0]["argv"]


def test_a_host_without_models_is_left_alone_and_a_typo_is_pointed_out(play):
    status, output, plan = play("llm_model: []", "site.yml")
    assert (status, plan) == (0, None) and "left alone" in output and "Did you mean `llm_models`?" in output


def test_a_key_that_refers_to_nothing_is_not_taken_for_no_key(play):
    status, output, plan = play('llm_models: [{name: a, model: MODEL}]\nllm_api_key: "{{ vault_kye }}"')
    assert status != 0 and "`llm_api_key` cannot be read" in plan["problems"][0]["message"] and "vault_kye" in output


def test_vaulted_and_misplaced_secrets_show_nowhere(play, tmp_path):
    (tmp_path / "password").write_text("pw")
    vault = ["--vault-password-file", tmp_path / "password"]
    argv = ["ansible-vault", "encrypt_string", *vault, "--name", "llm_api_key", "sk-vaulted"]
    key = subprocess.check_output(argv, text=True, stdin=subprocess.DEVNULL)
    models_text = "llm_models: [{name: a, model: MODEL}, {name: b, model: MODEL, args: --api-key sk-misplaced}]"
    _, output, plan = play(f"{key}\n{models_text}", "playbooks/plan.yml", "-vvv", *vault)
    assert "LoadCredential" in plan["models"][0]["unit"] or "EnvironmentFile" in plan["models"][0]["unit"]
    assert "Set `llm_api_key`" in output and "sk-vaulted" not in output and "sk-misplaced" not in output
    assert len(output) < 60_000  # the NVML bindings are not printed either


def test_gpu_facts_alone_in_check_mode(play, tmp_path):
    (tmp_path / "facts.yml").write_text(
        "- {hosts: all, gather_facts: false, tasks: [gpulab.llm.gpu_facts: {}, debug: {var: ansible_facts.gpu}]}"
    )
    status, output, _ = play("{}", str(tmp_path / "facts.yml"), "--check")
    assert status == 0 and all(card.uuid in output for card in LABS["mixed"])


@pytest.mark.parametrize(("options", "goes_on"), [([], True), (["-e", "llm_serial=2"], False)])
def test_a_rollout_in_pairs_stops_though_one_of_a_pair_is_well(tmp_path, options, goes_on):
    (tmp_path / "hosts").write_text("h1 llm_models=5\nh[2:4]\n")
    argv = ["ansible-playbook", "-i", tmp_path / "hosts", "-c", "local", "-e", "ansible_become=false", *options]
    done = subprocess.run([*argv, "site.yml"], cwd=ROOT, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode != 0 and "h2 has no `llm_models`" in done.stdout
    assert ("h3 has no `llm_models`" in done.stdout) == goes_on


def test_the_labs_list_is_planned_and_its_view_comes_first(play):
    status, output, plan = play("{llm_lab_models: [{name: chat, model: MODEL}], llm_assume_gpus: [2x3090]}")
    assert status == 0 and output.index("The lab: 1 model over 1 host") < output.index("lab: assumed cards")
    assert [model["name"] for model in plan["models"]] == ["chat"]
