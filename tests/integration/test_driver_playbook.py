"""When the playbook `driver` reboots. Its YAML and its action plugin run, against hosts whose answers are given."""

import json
import os
import shutil
import subprocess

import pytest
from planning import ROOT

# In place of a host. tests/unit/host/test_driver_steps.py tests when the module gives which answer.
ANSWERS = """
import os

def _answer(self, name, step, may_reboot=False, **_):
    with open(os.environ["NOTES"], "a") as notes:
        print(self.host, step, file=notes)
    if self.variables.get("fails") == step:
        raise TaskFailed({"msg": "It broke."})
    reboots = may_reboot and self.variables.get("reboots", True)
    told = {"lines": ["To do."], "version": "590.1.1", "units": [], "models": []}
    return {**told, "installs": True, "reboots": reboots, "waits": reboots}

Action.module = _answer
"""
REBOOT = """
from ..plugin_utils._run.action import Action

class ActionModule(Action):
    def act(self, **_):
        return self.module("reboot", step="reboot")
"""
WHOLE = ["plan", "install", "reboot", "confirm", "finish"]


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    copy = tmp_path_factory.mktemp("driver") / "ansible_collections/gpulab/llm"
    for folder in ("meta", "playbooks", "plugins", "roles"):
        shutil.copytree(ROOT / folder, copy / folder)
    with (copy / "plugins/plugin_utils/_run/action.py").open("a") as actions:
        actions.write(ANSWERS)
    (copy / "plugins/action/_reboot.py").write_text(REBOOT)
    for path in copy.glob("roles/driver/tasks/*"):
        path.write_text(path.read_text().replace("ansible.builtin.reboot:", "gpulab.llm._reboot:"))
    return copy


@pytest.fixture
def play(collection, tmp_path):
    def run(hosts, *options):
        """Its exit status, and each host's steps. With `false` for ssh, no task can reach a machine."""
        inventory = {"all": {"hosts": hosts, "vars": {"ansible_ssh_executable": "/bin/false"}}}
        (tmp_path / "inventory.json").write_text(json.dumps(inventory))
        environment = {"ANSIBLE_COLLECTIONS_PATH": str(collection.parents[2]), "NOTES": str(tmp_path / "notes")}
        argv = ["ansible-playbook", "-i", "inventory.json", collection / "playbooks/driver.yml", *options]
        done = subprocess.run(argv, cwd=tmp_path, env={**os.environ, **environment}, stdin=subprocess.DEVNULL)
        return done.returncode, (tmp_path / "notes").read_text().splitlines()

    return run


def steps(host, names):
    return [f"{host} {name}" for name in names]


def test_one_host_at_a_time_reboots_and_only_with_leave_and_need(play):
    hosts = {
        "unasked": {},
        "forbidden": {"llm_driver_reboot": "false"},
        "needless": {"llm_driver_reboot": True, "reboots": False},
        "asked": {"llm_driver_reboot": True},
    }
    without = [step for host in ("unasked", "forbidden", "needless") for step in steps(host, WHOLE[:2])]
    assert play(hosts) == (0, [*without, *steps("asked", WHOLE)])


def test_check_mode_only_plans(play):
    assert play({"a": {}}, "--check", "-e", "llm_driver_reboot=true") == (0, ["a plan"])


@pytest.mark.parametrize("failing", ["install", "confirm"])
def test_a_failure_ends_the_run_before_a_reboot_or_the_next_host(play, failing):
    status, done = play({"a": {"fails": failing}, "b": {}}, "-e", "llm_driver_reboot=true")
    assert status != 0 and done == steps("a", WHOLE[: WHOLE.index(failing) + 1])
