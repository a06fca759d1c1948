"""One list over hosts with different cards, behind a gateway. The cards and the engine are simulated.

The tests run in order, and each leaves the lab to the next.
"""

import contextlib
import json

import pytest
import yaml
from testlab import hosts, runs, scenario
from testlab.load import steady_clients

SMALL, MIDDLE, LARGE, ADDED = "list1", "list2", "list3", "list4"
CARDS = {SMALL: "desktop", MIDDLE: "workstation", LARGE: "server", ADDED: "busy"}
VARIANTS = [{"name": "stock", "source": {"path": "/opt/stand-in/engine"}}]
MODELS = {
    "large": {"model": "/srv/models/Qwen3.6-27B"},
    "chat": {"model": "/srv/models/Qwen3-8B"},
    "tiny": {"model": "/srv/models/Qwen3-0.6B"},
}
FIRST = {"large": [LARGE], "chat": [MIDDLE], "tiny": [SMALL]}


class Lab:
    def __init__(self, folder):
        self.inventory, self.names, self.models = folder / "inventory.yml", [SMALL, MIDDLE, LARGE], dict(MODELS)

    def run(self, *options, playbook="site", **variables):
        entries = {
            name: {"ansible_ssh_common_args": f"-F {hosts.ssh_config(name)}", "llm_address": f"192.0.2.{name[-1]}"}
            for name in self.names
        }
        listed = [{"name": name, **keys} for name, keys in self.models.items()]
        shared = {"llm_lab_models": listed, "llm_engines": VARIANTS, "llm_api_key": "k"}
        groups = {"llm_gateway": {"hosts": {SMALL: None}}}
        self.inventory.write_text(yaml.safe_dump({"all": {"hosts": entries, "vars": shared, "children": groups}}))
        return runs.run(self.inventory, playbook, *options, **variables)

    def starts(self, *without):
        """By host and model, the number that systemd gave its start."""
        listing = (
            "for unit in $(systemctl list-units --plain --no-legend --state=active 'llm-*.service' | cut -d' ' -f1)"
        )
        script = f"{listing}; do echo $unit $(systemctl show -P InvocationID $unit); done"
        found = [
            (name, line.split())
            for name in self.names
            if name not in without
            for line in hosts.check(name, script).splitlines()
        ]
        return {(name, unit[4:-8]): start for name, (unit, start) in found if unit[4:-8] in self.models}

    def where(self, *without):
        found = {}
        for host, model in self.starts(*without):
            found.setdefault(model, []).append(host)
        return found


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        for name, cards in CARDS.items():
            stack.callback(hosts.down, name)
            scenario.create(name, "bookworm", lab=cards)
        hosts.link(*CARDS)
        yield Lab(tmp_path_factory.mktemp("lab"))


def clients(*names):
    return steady_clients(SMALL, "http://127.0.0.1:4000", "k", names, threads=4, least=8)


def assert_answers(*names):
    for name in names:
        with clients(name) as outcomes:
            pass
        assert set(outcomes) == {"whole"}, (name, outcomes)


def test_a_model_that_fits_nowhere_stops_all_hosts_before_anything_changes(lab):
    lab.models["huge"] = {"model": "/srv/models/Qwen3.6-35B-A3B", "context": 262144, "among": f"!{LARGE}"}
    run = lab.run()
    del lab.models["huge"]
    assert [error["model"] for error in run.errors] == ["huge"]
    assert run.output.count(f"{SMALL} comes nearest") == 1 and lab.where() == {}


def test_one_list_converges_and_every_name_answers(lab):
    run = lab.run()
    assert run.changed and lab.where() == FIRST
    assert run.output.index("The lab: 3 models over 3 hosts") < run.output.index(f"{SMALL}: Debian")
    assert_answers(*MODELS)
    stored = [json.loads(hosts.check(name, "cat /var/lib/gpulab/state.json"))["lab"] for name in lab.names]
    assert stored == [stored[0]] * 3 and {name: one["hosts"] for name, one in stored[0]["models"].items()} == FIRST


def test_bench_prints_its_figures_beside_the_estimate(lab):
    printed = hosts.check(MIDDLE, "sudo gpulab bench chat")
    assert "the plan expected" in printed and "16 at once" in printed


def test_a_second_run_changes_nothing(lab):
    journal = "sudo journalctl --sync; sudo journalctl --identifier sudo --output cat | grep BECOME-SUCCESS"
    before = hosts.check(MIDDLE, journal)
    assert lab.run().changed == 0
    assert hosts.check(MIDDLE, journal).removeprefix(before).count(" survey") == 1
    limited = lab.run("--limit", MIDDLE)
    assert limited.changed == 0 and "Survey the lab's other hosts" not in limited.output


def test_a_new_host_moves_nothing(lab):
    before = lab.starts()
    lab.names.append(ADDED)
    assert lab.run("--limit", ADDED).changed and lab.starts() == before
    assert "chat" in json.loads(hosts.check(ADDED, "cat /var/lib/gpulab/state.json"))["lab"]["models"]
    assert lab.run().changed and lab.starts() == before


def test_a_host_that_is_off_keeps_its_models_while_another_is_added(lab):
    hosts.switch_off(MIDDLE)
    lab.models["extra"] = {"model": "/srv/models/Qwen3-8B"}
    run = lab.run()
    assert f"{MIDDLE} does not answer" in run.output and "-e llm_refresh=chat" in run.output
    assert lab.where(MIDDLE) == {"large": [LARGE], "tiny": [SMALL], "extra": [ADDED]}
    assert_answers("extra")


def test_and_comes_back(lab):
    before = lab.starts(MIDDLE)
    assert hosts.revive(MIDDLE)
    hosts.plug_in(SMALL, MIDDLE, 2)
    assert lab.run().changed and lab.starts(MIDDLE) == before
    assert lab.where() == {**FIRST, "extra": [ADDED]}
    assert_answers("chat")


@pytest.mark.parametrize(("host", "variables"), [(ADDED, {}), (MIDDLE, {"llm_serial": 1}), (ADDED, {"llm_serial": 2})])
def test_a_model_moves_under_load_and_no_request_is_lost(lab, host, variables):
    lab.models["chat"] = {**MODELS["chat"], "among": host}
    with clients("chat") as outcomes:
        assert lab.run(**variables).changed
    assert set(outcomes) == {"whole"}, outcomes
    assert lab.where() == {**FIRST, "chat": [host], "extra": [ADDED]}


def test_a_model_that_fails_on_its_new_host_goes_on_serving_on_the_old(lab):
    before, good = lab.starts(), lab.models["chat"]
    lab.models["chat"] = {**good, "among": MIDDLE, "env": {"STANDIN_FAILURE": "no"}}
    with clients("chat") as outcomes:
        assert lab.run().status
    assert set(outcomes) == {"whole"} and lab.starts() == before
    lab.models["chat"] = good
    assert lab.run().changed and lab.starts() == before
    assert lab.run().changed == 0
