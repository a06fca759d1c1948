"""Researchers borrow cards on two hosts behind a gateway. The first has our oldest systemd and Python.

The tests run in order, and each gives its cards back.
"""

import json
import time

import pytest
import yaml
from simulation.hardware import LABS
from testlab import hosts, runs
from testlab.borrowers import add_people, borrowers, check_as, run_as, start_as, states, status
from testlab.gateway import Client
from testlab.load import steady_clients
from testlab.pair import linked_hosts
from testlab.runs import eventually

FIRST, SECOND = NAMES = ("lending1", "lending2")
CHAT, LOANS, UUIDS = "/v1/chat/completions", "/var/lib/gpulab/loans", [card.uuid for card in LABS["busy"]]
SMALL = {"model": "/srv/models/Qwen3-0.6B", "memory": "8G"}
SOLO, NAP = {**SMALL, "name": "solo", "gpus": [0]}, {**SMALL, "name": "nap", "gpus": [1], "state": "on_demand"}
WIDE = {"name": "wide", "model": "/srv/models/gemma-3-27b-it", "gpus": [0], "hosts": list(NAMES), "listen": "0.0.0.0"}


class Lab(Client):
    def __init__(self, inventory):
        self.inventory = inventory
        self.own = {FIRST: [{**SOLO, "listen": "0.0.0.0"}, {**NAP, "listen": "0.0.0.0"}], SECOND: []}
        self.variables = {
            "llm_engines": [{"name": "stock", "source": {"path": "/opt/stand-in/engine"}}],
            "llm_api_key": "sk-models",
            "llm_lab_models": [{**SMALL, "name": "twin", "replicas": 2}],
            "llm_gateway_users": [{"name": "staff", "key": "sk-staff"}],
            "llm_lending": {"groups": ["research"], "longest": "1h"},
        }

    def run(self, playbook="site"):
        lab = yaml.safe_load(self.inventory.read_text())
        lab["all"]["vars"] = self.variables
        for name, models in self.own.items():
            lab["all"]["hosts"][name]["llm_models"] = models
        self.inventory.write_text(yaml.safe_dump(lab))
        return runs.run(self.inventory, playbook)

    def answers(self, name):
        return self.ask(CHAT, {"model": name}).status == 200

    def is_all_back(self):
        return borrowers(FIRST) == [None, None] and all(map(self.answers, ("solo", "nap", "twin")))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    groups = {"llm_gateway": {"hosts": {SECOND: None}}}
    with linked_hosts(
        tmp_path_factory.mktemp("lending"), NAMES, groups=groups, lab="busy", old_python=True
    ) as inventory:
        add_people(FIRST, ["ann", "bob", *(f"r{number}" for number in range(8))])
        add_people(SECOND)
        made = Lab(inventory)
        assert made.run().changed
        with hosts.tunnel(SECOND, 4000) as made.port:
            yield made


def used(host=FIRST):
    return [card["memory"]["used"] for card in status(host)["cards"]]


def test_two_cards_are_borrowed_under_load_and_no_request_for_a_replicated_model_is_lost(lab):
    assert lab.answers("nap")
    with steady_clients(SECOND, "http://127.0.0.1:4000", "sk-staff", ["twin"], least=100) as outcomes:
        streams = [lab.open(CHAT, {"model": name, "seconds": 4}) for name in ("solo", "nap")]
        done = run_as(
            FIRST,
            "ann",
            "gpulab borrow --count 2 -- sh -c 'id -un; echo $CUDA_VISIBLE_DEVICES; gpulab status --json; exit 7'",
        )
        user, cards, seen = done.stdout.split("\n", 2)
        assert (done.returncode, user, cards) == (7, "ann", ",".join(UUIDS)) and "Waiting for solo" in done.stderr
        assert [(card["memory"]["used"], card["loan"]["user"]) for card in json.loads(seen)["cards"]] == [
            (0, "ann")
        ] * 2
        assert {model["state"] for model in json.loads(seen)["models"]} == {"lent"}
        assert all(stream.read().endswith(b"[DONE]\n\n") for stream in streams)
        eventually(lambda: lab.is_all_back() and states(FIRST)["twin"] == "ready")
    assert set(outcomes) == {"whole"}, outcomes
    assert hosts.check(FIRST, "sudo gpulab doctor") == "Nothing is wrong.\n"


def test_the_lab_knows_of_a_loan_and_site_changes_nothing_and_puts_an_edit_off(lab):
    assert (
        check_as(FIRST, "ann", "gpulab borrow --gpus 0,1 --for 30m")
        == f"export CUDA_VISIBLE_DEVICES={','.join(UUIDS)}\n"
    )
    start_as(FIRST, "ann", f"CUDA_VISIBLE_DEVICES={UUIDS[0]} exec train 600")
    for name in ("solo", "nap"):
        refusal = lab.ask(CHAT, {"model": name})
        assert refusal.error == (503, "model_lent") and 1500 < int(refusal.headers["Retry-After"]) <= 1801
        assert (
            time.strftime("%Y-%m-%d %H:%M", time.gmtime(status(FIRST)["cards"][0]["loan"]["until"]))
            in refusal.json["error"]["message"]
        )
    port = next(one["url"] for one in status(FIRST)["models"] if one["name"] == "nap").rpartition(":")[2]
    assert "model_lent" in hosts.check(FIRST, f"curl -s --oauth2-bearer sk-models -d {{}} localhost:{port}/completions")
    eventually(lambda: b'card_lent{card="0",host="lending1",user="ann"} 1' in lab.ask("/metrics", key="sk-models").body)
    assert "Card 1 is lent to ann until" in hosts.check(FIRST, "gpulab status") and lab.answers("twin")
    assert lab.run().changed == 0
    lab.own[FIRST] = [{**model, "env": {"EDITED": "1"}} for model in lab.own[FIRST]]
    run = lab.run()
    assert run.changed == 0 and run.output.count("Its edit waits, since card") == 2, run.output
    hosts.check(FIRST, "sudo systemctl restart llm-solo; systemctl is-active job; sudo systemctl stop job")
    assert used() == [0, 0]


def test_nobody_else_gets_those_cards_or_ends_or_prolongs_that_loan(lab):
    refused = run_as(FIRST, "bob", "gpulab borrow --count 1 -- true")
    assert refused.returncode == 1 and "Card 0 is lent to ann until" in refused.stderr
    assert "Only whoever made it" in run_as(FIRST, "bob", "gpulab give-back --gpus 0").stderr
    run_as(FIRST, "bob", f"gpulab give-back; chmod u-w {LOANS}/*; rm -f {LOANS}/* {LOANS}/.lock")
    assert run_as(FIRST, "bob", "gpulab borrow --gpus 0 --for 1m --user ann").returncode == 2
    assert "Only the members of research" in run_as(FIRST, "eve", "gpulab borrow --gpus 0 --for 1m").stderr
    assert run_as(FIRST, "eve", f"touch {LOANS}/{UUIDS[0]}.x").returncode
    assert run_as(FIRST, "eve", f"flock -n {LOANS}/.lock true").returncode
    assert borrowers(FIRST) == ["ann", "ann"]


def test_a_loan_is_extended_up_to_the_longest_and_outlasts_a_reboot(lab):
    before = status(FIRST)["cards"][0]["loan"]["until"]
    assert "at most 1 hours" in run_as(FIRST, "ann", "gpulab borrow --gpus 0 --for 2h").stderr
    check_as(FIRST, "ann", "gpulab borrow --gpus 0 --for 1h")
    assert abs(status(FIRST)["cards"][0]["loan"]["until"] - before - 1800) <= 2
    hosts.reboot(FIRST)
    eventually(lambda: hosts.ssh(FIRST, "systemctl is-active --quiet llm.target").returncode == 0)
    assert borrowers(FIRST) == ["ann", "ann"] and set(states(FIRST).values()) == {"lent"} and used() == [0, 0]
    check_as(FIRST, "ann", "gpulab give-back --gpus 1")
    assert borrowers(FIRST) == ["ann", None]
    hosts.check(FIRST, "sudo gpulab give-back")
    eventually(lab.is_all_back)
    assert lab.run().changed and "EDITED" in hosts.check(FIRST, "gpulab command solo; systemctl cat llm-nap.service")


def test_an_overdue_job_is_left_alone_and_its_model_waits(lab):
    check_as(FIRST, "ann", "gpulab borrow --gpus 0 --for 4s")
    start_as(FIRST, "ann", f"CUDA_VISIBLE_DEVICES={UUIDS[0]} exec train 600")
    eventually(lambda: "The loan of card 0 to ann is overdue" in hosts.check(FIRST, "gpulab doctor"))
    assert "lent to ann, and overdue" in run_as(FIRST, "bob", "gpulab borrow --gpus 0 -- true").stderr
    for command in ("sleep 2", "sudo systemctl restart llm-solo"):
        hosts.check(FIRST, f"{command}; systemctl is-active job")
        assert states(FIRST)["solo"] == "lent" and used()[0] == 2**30
    hosts.check(FIRST, "sudo systemctl stop job")
    eventually(lab.is_all_back)


@pytest.mark.parametrize(("user", "keeps_off"), [("bob", True), ("eve", False)])
def test_a_members_job_without_a_loan_keeps_a_sleeping_model_off(lab, user, keeps_off):
    hosts.check(FIRST, "sudo gpulab unload nap")
    start_as(FIRST, user, f"CUDA_VISIBLE_DEVICES={UUIDS[1]} exec train 600")
    eventually(lambda: hosts.check(FIRST, "pgrep -x sleep || true"))
    assert lab.ask(CHAT, {"model": "nap"}).status == (503 if keeps_off else 200)
    assert run_as(FIRST, "ann", "gpulab borrow --gpus 1 -- true").returncode == keeps_off
    hosts.check(FIRST, "sudo systemctl stop job")
    eventually(lab.is_all_back)


@pytest.mark.parametrize("killed", ["-f 'cli .*borro[w]'", "-x sleep"], ids=["borrow", "command"])
def test_a_killed_borrower_holds_its_card_as_long_as_any_of_it_runs(lab, killed):
    start_as(FIRST, "ann", "exec gpulab borrow --gpus 0 -- train 600")
    eventually(lambda: used()[0] == 2**30)
    hosts.check(FIRST, f"sudo pkill -9 -u ann {killed}")
    if "borro" in killed:
        assert borrowers(FIRST) == ["ann", None] and not status(FIRST)["cards"][0]["loan"]["overdue"]
        hosts.check(FIRST, "sudo pkill -9 -u ann")
    eventually(lab.is_all_back)
    assert hosts.ssh(FIRST, "pgrep -u ann").returncode == 1


def test_a_child_that_outlives_the_command_keeps_the_loan_and_not_the_shell(lab):
    child = "import subprocess as s; s.Popen(['setsid', 'sleep', '600'], stdout=s.DEVNULL, stderr=s.DEVNULL)"
    check_as(FIRST, "ann", f'gpulab borrow --gpus 1 -- python3 -c "{child}" | cat')
    assert borrowers(FIRST) == [None, "ann"]
    hosts.check(FIRST, "sudo pkill -u ann -x sleep")
    eventually(lab.is_all_back)


def test_the_command_has_the_callers_terminal_and_signals(lab):
    command = "import signal, sys, time; n = []; signal.signal(2, lambda *_: n.append(1)); "
    command += "print('go', input()); time.sleep(1); sys.exit(40 + len(n))"
    session = f"""
import os, pty
pid, terminal = pty.fork()
if not pid:
    os.execvp("gpulab", ["gpulab", "borrow", "--gpus", "1", "--", "python3", "-c", {command!r}])
os.write(terminal, b"typed\\n")
seen = b""
while b"go typed" not in seen:
    seen += os.read(terminal, 999)
os.write(terminal, bytes([3]))
print(os.WEXITSTATUS(os.waitpid(pid, 0)[1]))
"""
    assert check_as(FIRST, "ann", f"python3 - <<'END'\n{session}\nEND") == "41\n"
    ended = (
        "gpulab borrow --gpus 1 -- sleep 600 & until pgrep -x sleep; do :; done >/dev/null; kill $!; wait $!; echo $?"
    )
    assert check_as(FIRST, "ann", ended) == "143\n"
    assert run_as(FIRST, "ann", "gpulab borrow -- no-such-command").returncode == 127
    eventually(lab.is_all_back)


def test_a_signal_to_the_whole_job_reaches_the_command_once(lab):
    command = "import os, signal, sys, time; n = []; signal.signal(15, lambda *_: n.append(1)); "
    command += "os.killpg(0, 15); time.sleep(1); sys.exit(40 + len(n))"
    assert run_as(FIRST, "ann", f"setsid -w gpulab borrow --gpus 1 -- python3 -c '{command}'").returncode == 41


def test_a_loan_that_root_has_ended_cannot_be_revived(lab):
    check_as(FIRST, "ann", "gpulab borrow --gpus 0 --for 30m")
    start_as(FIRST, "ann", f"CUDA_VISIBLE_DEVICES={UUIDS[0]} exec train 600")
    eventually(lambda: used()[0])
    hosts.check(FIRST, "sudo gpulab give-back --gpus 0")
    run_as(FIRST, "ann", f"chmod u+w {LOANS}/*")
    assert status(FIRST)["cards"][0]["loan"]["overdue"]
    hosts.check(FIRST, "sudo systemctl stop job")
    eventually(lab.is_all_back)


def test_an_edit_whose_card_is_borrowed_while_it_loads_is_not_taken_for_good(lab):
    good = lab.own[FIRST]
    lab.own[FIRST] = [{**good[0], "env": {"STANDIN_SECONDS": "15", "STANDIN_FAILURE": "broken"}}, good[1]]
    loading = "until systemctl status llm-solo | grep -q Status:.*Loading; do sleep 0.2; done"
    start_as(FIRST, "ann", f"{loading}; gpulab borrow --gpus 0 --for 10m")
    run = lab.run()
    assert run.changed and "as its card has been lent" in run.output and "solo answers at" not in run.output
    check_as(FIRST, "ann", "gpulab give-back")
    assert "goes back to its last good unit" in lab.run().output
    lab.own[FIRST] = good
    eventually(lab.is_all_back)


def test_eight_borrowers_at_once_get_no_card_twice(lab):
    each = "for n in 0 1 2 3 4 5 6 7; do sudo -u r$n gpulab borrow --count 1 --for 10m 2>&1 & done; wait"
    lines = hosts.check(FIRST, f"cd /; {each}").splitlines()
    assert sorted(line.partition("=")[2] for line in lines if line.startswith("export")) == UUIDS
    assert sum("0 can be lent now" in line for line in lines) == 6 and len(set(borrowers(FIRST))) == 2
    hosts.check(FIRST, "sudo gpulab give-back")
    eventually(lab.is_all_back)


def test_a_model_that_spans_hosts_leaves_whole_for_either(lab):
    lab.own, lab.variables["llm_lab_models"] = {name: [WIDE] for name in NAMES}, []
    assert lab.run().changed
    for name in NAMES:
        stream = lab.open(CHAT, {"model": "wide", "seconds": 3})
        check_as(name, "ann", "gpulab borrow --gpus 0 --for 10m")
        eventually(lambda: [(states(one), used(one)) for one in NAMES] == [({"wide": "lent"}, [0, 0])] * 2)
        eventually(lambda: lab.ask("/status.json").json["models"][0]["lent_until"])
        assert stream.read().endswith(b"[DONE]\n\n") and lab.ask(CHAT, {"model": "wide"}).error == (503, "model_lent")
        check_as(name, "ann", "gpulab give-back")
        eventually(lambda: lab.answers("wide"))
    assert [model["restarts"] for name in NAMES for model in status(name)["models"]] == [0, 0]


def test_a_loan_goes_on_when_the_admin_ends_lending_and_remove_leaves_nothing(lab):
    check_as(FIRST, "ann", "gpulab borrow --gpus 0 --for 10m")
    lab.variables["llm_lending"] = False
    assert lab.run().changed and borrowers(FIRST) == ["ann", None] and states(FIRST) == {"wide": "lent"}
    assert "lends no cards" in run_as(FIRST, "bob", "gpulab borrow --gpus 1 -- true").stderr
    check_as(FIRST, "ann", "gpulab give-back")
    eventually(lambda: lab.answers("wide"))
    assert lab.run("remove").changed and hosts.ssh(FIRST, "ls /var/lib/gpulab").returncode
