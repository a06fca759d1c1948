"""Slips in the inventory, a stranger's job, and a model that moves, on two hosts behind a gateway.

The tests run in order, and each leaves the lab to the next.
"""

import json
import re

import pytest
import yaml
from testlab import hosts, runs
from testlab.load import steady_clients
from testlab.pair import linked_hosts

FIRST, SECOND = "slips1", "slips2"
SMALL = "/srv/models/Qwen3-0.6B"
CHAT = {"name": "chat", "model": SMALL, "memory": "20G"}
USERS = [{"name": f"s{number}", "key": f"sk-student-{number}"} for number in range(44)]
ASK = "curl -s -o /dev/null -w '%{{http_code}}' --oauth2-bearer {} --json '{{\"model\": \"chat\"}}' {}/v1/completions"


class Lab:
    def __init__(self, inventory):
        self.inventory, self.hosts = inventory, yaml.safe_load(inventory.read_text())["all"]["hosts"]
        self.variables = {
            "llm_engines": [{"name": "stock", "source": {"path": "/opt/stand-in/engine"}}],
            "llm_api_key": "sk-models",
            "llm_lab_models": [{**CHAT, "among": FIRST}],
            "llm_gateway_users": USERS,
        }

    def run(self, playbook="site", *options, without=(), entries=None, gateway=FIRST, **changed):
        shared = {name: value for name, value in {**self.variables, **changed}.items() if name not in without}
        groups = {"llm_gateway": {"hosts": {gateway: None} if gateway else {}}}
        everything = {"hosts": entries or self.hosts, "vars": shared, "children": groups}
        self.inventory.write_text(yaml.safe_dump({"all": everything}))
        run = runs.run(self.inventory, playbook, *options)
        run.output = " ".join(run.output.split())
        return run


def status(key="sk-student-1", host=FIRST, address="localhost:4000"):
    return hosts.ssh(host, ASK.format(key, address)).stdout


def models_on(host):
    return [model["name"] for model in json.loads(hosts.check(host, "gpulab status --json"))["models"]]


def assert_refused(run, *words):
    assert run.status and all(word in run.output for word in words), run.printed
    assert not re.search("changed=[1-9]", run.output) and "Traceback" not in run.output, run.printed
    assert status() == "200" and models_on(SECOND) == ["chat"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with linked_hosts(tmp_path_factory.mktemp("lab"), (FIRST, SECOND), ("bookworm",) * 2, lab="busy") as inventory:
        yield Lab(inventory)


def test_the_plan_of_a_new_gateway_names_what_it_installs_and_whom_it_adds(lab):
    output = lab.run("plan").output
    assert "install Python and aiohttp for it" in output and "add 45 users: default, s0, s1," in output
    assert lab.run().changed and status() == "200" and models_on(FIRST) == ["chat"]


def test_a_model_moves_between_hosts_and_no_request_is_lost(lab):
    lab.variables["llm_lab_models"] = [{**CHAT, "among": SECOND}]
    with steady_clients(FIRST, "http://127.0.0.1:4000", "sk-student-1", ["chat"], threads=4, least=8) as outcomes:
        assert lab.run().changed
    assert set(outcomes) == {"whole"}, outcomes
    assert (models_on(FIRST), models_on(SECOND)) == ([], ["chat"])


def test_the_plan_names_who_is_added_changed_or_removed(lab):
    users = [{"name": "s1", "key": "sk-student-new", "max_requests": 2}, {"name": "guest", "key": "sk-guest"}]
    output = lab.run("plan", llm_gateway_users=users).output
    assert "add a user: guest" in output and "change a user: s1 (key, max_requests)" in output
    assert "remove 43 users: s0, s10," in output and "sk-student" not in output
    without_root = lab.run("plan", llm_gateway_users=users, ansible_become_exe="/bin/false")
    assert without_root.status == 0 and "Only root can read its users" in without_root.output


@pytest.mark.parametrize("options", [(), ("--tags", "llm_gateway")])
def test_users_that_are_not_loaded_are_not_removed(lab, options):
    assert_refused(lab.run("site", *options, without=["llm_gateway_users"]), "`llm_gateway_users: []`", "39 more")


def test_nor_are_they_by_the_role_alone(lab):
    playbook = lab.inventory.with_name("own.yml")
    play = {"hosts": "llm_gateway", "become": True, "gather_facts": False, "roles": ["gpulab.llm.gateway"]}
    playbook.write_text(yaml.safe_dump([play]))
    assert_refused(lab.run(playbook, without=["llm_gateway_users"]), "`llm_gateway_users: []`")


def test_a_list_that_is_not_loaded_removes_no_model(lab):
    assert_refused(lab.run(without=["llm_lab_models"]), f"forwards to chat on {SECOND}", "`[]`")
    assert_refused(lab.run("site", "--limit", SECOND, without=["llm_lab_models"]), "`llm_lab_models: []`")
    assert_refused(lab.run("site", "--limit", SECOND, without=["llm_lab_models"], llm_models=[]), "models: []`")


def test_a_user_cannot_have_a_models_key(lab):
    entries = {**lab.hosts, SECOND: {**lab.hosts[SECOND], "llm_api_keys": {"chat": "sk-student-7"}}}
    assert_refused(lab.run(entries=entries), f"The user s7 has the key of chat on {SECOND}")


@pytest.mark.parametrize(("options", "words"), [((), "are one machine"), (("--limit", "twin"), "may be one machine")])
def test_two_names_for_one_machine_are_refused(lab, options, words):
    entries = {**lab.hosts, "twin": {**lab.hosts[SECOND], "ansible_host": SECOND}}
    assert_refused(lab.run("site", *options, entries=entries), words)


def test_a_second_name_that_is_not_for_us_stops_no_gateway(lab):
    listing = {"llm_lab_models": lab.variables["llm_lab_models"]}
    entries = {name: {**entry, **listing} for name, entry in lab.hosts.items()}
    entries |= {f"{name}-admin": {**entry, "ansible_host": name} for name, entry in lab.hosts.items()}
    run = lab.run(entries=entries, without=["llm_lab_models"])
    assert run.status == 0 and run.changed == 0 and status() == "200", run.printed


def test_a_host_that_has_left_the_inventory_is_named(lab):
    output = lab.run("plan", entries={FIRST: lab.hosts[FIRST]}, llm_lab_models=[CHAT]).output
    assert output.count(f"{SECOND} has left the inventory") == 2  # by the gateway's plan and by the lab's


def test_a_model_waits_for_a_stranger_and_takes_a_new_key_meanwhile(lab):
    unit = "cat /etc/systemd/system/llm-chat.service"
    before, card = hosts.check(SECOND, unit), json.loads(hosts.check(SECOND, "gpulab status --json"))["models"][0]
    grab = (
        "from simulation.engine import *; time.sleep(3600 * (not "
        f'hold([c for c in visible_cards() if c.uuid == "{card["gpus"][0]["uuid"]}"][0], 40 * GIB)))'
    )
    hosts.check(SECOND, "sudo systemctl stop llm-chat")
    hosts.check(SECOND, f"sudo systemd-run -u training --working-directory=/opt/simulation python3 -Bc '{grab}'")
    runs.eventually(lambda: f'"used": {40 * 2**30}' in hosts.ssh(SECOND, "gpulab status --json").stdout)
    lab.variables["llm_api_key"] = "sk-newer"
    run = lab.run()
    assert run.changed and "It waits for its memory" in run.output and hosts.check(SECOND, unit) == before
    hosts.check(SECOND, "sudo systemctl stop training")
    runs.eventually(lambda: status() == "200")
    assert status("sk-models", SECOND, "localhost:8000") == "401"


def test_an_edit_of_the_last_live_replica_is_warned_of(lab):
    lab.variables["llm_lab_models"] = [{**CHAT, "replicas": 2}]
    assert lab.run().changed
    edited = [{**CHAT, "replicas": 2, "context": 2048}]
    assert "last live replica" not in lab.run("plan", llm_lab_models=edited).output
    off = {**lab.hosts, SECOND: {**lab.hosts[SECOND], "ansible_port": hosts.free_port()}}
    output = lab.run("plan", entries=off, llm_lab_models=edited).output
    assert f"{FIRST} restarts the last live replica of chat, as there is none on {SECOND} now" in output


@pytest.mark.parametrize("options", [("--tags", "llm_gateway"), ()])
def test_a_former_gateway_takes_no_more_requests_and_can_come_back(lab, options):
    assert lab.run().status == 0 and status() == "200"
    run = lab.run("site", *options, gateway=None)
    assert run.changed and "has left the group `llm_gateway`" in run.output and status() == "000"
    assert hosts.ssh(FIRST, "systemctl is-enabled gpulab-gateway").stdout == "disabled\n"
    assert hosts.check(FIRST, "sudo gpulab doctor") == "Nothing is wrong.\n"
    assert "s1" in hosts.check(FIRST, "sudo gpulab usage")
