"""A copy of the collection gains tests/third_engine and two lines in each registry. Nothing else is edited."""

import functools
import json
import re
import shutil

import pytest
import yaml
from simulation.hardware import LABS
from testlab import hosts, runs, scenario

NAME = "third"
ECHO = {"name": "parrot", "model": "/srv/models/Qwen3-0.6B", "engine": "echo", "gpus": [1], "args": {"say": "Paris"}}
BESIDE = {"name": "other", "model": "/srv/models/Qwen3-0.6B", "gpus": [1]}
REGISTRIES = {"plugin_utils": ("echo.engine", "Echo"), "module_utils": ("echo", "EchoOnHost")}


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    tree = tmp_path_factory.mktemp("third")
    for name in ("collections", "meta", "playbooks", "plugins", "roles"):
        shutil.copytree(hosts.ROOT / name, tree / name, symlinks=True)
    for name in ("ansible.cfg", "galaxy.yml"):
        shutil.copy(hosts.ROOT / name, tree)
    shutil.copytree(hosts.ROOT / "tests/third_engine", tree, dirs_exist_ok=True)
    for side, (module, engine) in REGISTRIES.items():
        registry = tree / f"plugins/{side}/_engines/__init__.py"
        text = registry.read_text().replace("\n_ALL", f"from .{module} import {engine}\n\n_ALL")
        registry.write_text(text.replace("(),\n]", f"(),\n    {engine}(),\n]"))
    variables = {
        "ansible_ssh_common_args": f"-F {hosts.ssh_config(NAME)}",
        "llm_models": [ECHO, BESIDE],
        "llm_api_key": "sk-test-third",
        "llm_engines": [{"name": "stock", "source": {"path": "/opt/stand-in/engine"}}],
    }
    (tree / "inventory.yml").write_text(yaml.safe_dump({"all": {"hosts": {NAME: variables}}}))
    scenario.create(NAME, "bookworm", lab="mixed")
    yield functools.partial(runs.run, tree / "inventory.yml", tree=tree)
    hosts.down(NAME)


def test_the_tag_llm_plan_only_plans(play):
    run = play("site", "--tags", "llm_plan")
    assert run.changed == 0 and hosts.ssh(NAME, "ls /opt/gpulab").returncode
    assert (run.model("parrot")["engine"], run.model("parrot")["gpus"]) == ("echo", [LABS["mixed"][1].uuid])


def test_the_tag_llm_install_installs_it_and_writes_no_unit(play):
    run = play("site", "--tags", "llm_install")
    assert run.changed and "TASK [gpulab.llm.echo : Install Echo]" in run.output
    assert hosts.check(NAME, "ls /opt/gpulab/installs/echo-*/bin /etc/systemd/system").count("llm-") == 0


def test_it_is_deployed_and_probed_beside_another_engine(play):
    assert "llm-parrot.service: Serving parrot" in play("site").output and play("site").changed == 0
    other, parrot = json.loads(hosts.check(NAME, "gpulab status --json"))["models"]
    assert (other["state"], parrot["state"], parrot["cache_tokens"]["measured"]) == ("ready", "ready", 777)
    assert "Paris" in hosts.check(
        NAME, f"curl -fsS --oauth2-bearer sk-test-third -d {{}} {parrot['url']}/chat/completions"
    )
    assert hosts.check(NAME, "gpulab command parrot").startswith("ECHO_KEY=")


def test_its_own_check_of_flags_and_the_probe_both_count(play):
    assert "it cannot shout" in play("site", llm_models=[{**ECHO, "args": "--shout"}, BESIDE]).output
    mute = play("site", llm_models=[{**ECHO, "args": {"say": " "}}, BESIDE]).output
    assert "The answer is empty" in mute and "parrot goes back to its last good unit" in mute


def test_its_state_is_rebuilt_and_its_own_settings_reach_systemd(play):
    hosts.check(NAME, "sudo rm /var/lib/gpulab/state.json")
    run = play(
        "site", llm_models=[ECHO, {**BESIDE, "systemd": {"MemoryMax": "2G", "RestartSec": 9, "CPUQuota": "50%"}}]
    )
    assert run.changed and re.findall(r"- (?:re)?start (\w+)", run.output) == ["other"]
    shown = hosts.check(NAME, "systemctl show llm-other -p MemoryMax,RestartUSec,CPUQuotaPerSecUSec")
    assert set(shown.split()) == {f"MemoryMax={2**31}", "RestartUSec=9s", "CPUQuotaPerSecUSec=500ms"}
