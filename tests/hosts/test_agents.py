"""The gateway and the agents of two hosts, through upgrades, crashes, silence and strangers, with the stand-in.

The tests run in order, and each leaves the lab to the next.
"""

import http.client
import json
import shlex
import ssl

import pytest
import yaml
from testlab import hosts, runs
from testlab.gateway import Client
from testlab.load import steady_clients
from testlab.pair import linked_hosts
from testlab.upgrades import later_release, running_code

FIRST, SECOND = NAMES = ("agents1", "agents2")
SMALL, CHAT = {"model": "/srv/models/Qwen3-0.6B", "memory": "8G"}, "/v1/chat/completions"
TWIN = {**SMALL, "name": "twin", "replicas": 2}
MOVER = {**SMALL, "name": "mover", "listen": "127.0.0.1", "among": FIRST}
# Only one of the two fits beside the others.
SLEEPERS = [{**SMALL, "name": name, "memory": "28G", "gpus": [0], "state": "on_demand"} for name in "ab"]
OWN = {FIRST: SLEEPERS, SECOND: [{**SMALL, "name": "inner", "gpus": [1]}]}
USERS = [{"name": "staff", "key": "sk-staff"}]
STRANGER = """
import socket
server = socket.create_server(("127.0.0.1", int(__import__("sys").argv[1])))
while True:
    client = server.accept()[0]
    client.settimeout(0.5)
    try:
        print(client.recv(65536).decode(), end="", flush=True)
        client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n{}")
    except OSError:
        pass
    client.close()
"""


class Lab(Client):
    def __init__(self, inventory, port):
        super().__init__(port)
        self.inventory, self.tree = inventory, hosts.ROOT
        self.variables = {
            "llm_engines": [{"name": "stock", "source": {"path": "/opt/stand-in/engine"}}],
            "llm_api_key": "sk-models",
            "llm_lab_models": [TWIN, MOVER],
            "llm_gateway_users": USERS,
        }

    def run(self, *options, tree=None, **changed):
        lab = yaml.safe_load(self.inventory.read_text())
        lab["all"]["vars"] = {**self.variables, **changed}
        for name, models in OWN.items():
            lab["all"]["hosts"][name]["llm_models"] = models
        self.inventory.write_text(yaml.safe_dump(lab))
        return runs.run(self.inventory, "site", *options, tree=tree or self.tree)

    def pids(self, count=6):
        """Of the engines that answer."""
        bodies = (self.ask(CHAT, {"model": "twin", "seconds": 0}).body for _ in range(count))
        return {json.loads(body.splitlines()[0][6:])["pid"] for body in bodies}

    def states(self):
        found = self.ask("/status.json", key="sk-models").json["hosts"]
        return {(host["name"], model["name"]): model["state"] for host in found for model in host["models"]}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    groups = {"llm_gateway": {"hosts": {FIRST: None}}}
    with linked_hosts(tmp_path_factory.mktemp("agents"), NAMES, groups=groups, lab="busy") as inventory:
        made = Lab(inventory, None)
        assert made.run().changed
        with hosts.tunnel(FIRST, 4000) as made.port:
            yield made


def root(name, command):
    return hosts.check(name, f"sudo sh -c {shlex.quote(command)}")


def test_neither_runs_as_root_and_no_model_is_exposed_that_was_not(lab):
    assert [model["id"] for model in lab.ask("/v1/models").json["data"]] == ["a", "b", "mover", "twin"]
    assert set(root(FIRST, "ps -o user:20= -p $(pgrep -d, -f '(wor[k]|supervis[e]) (gateway|agent)')").split()) == {
        "gpulab-gateway",
        "gpulab-agent",
    }
    assert hosts.ssh(FIRST, "sudo -u gpulab-gateway cat /etc/gpulab/keys/llm-twin.service").returncode
    assert hosts.ssh(FIRST, "sudo -u gpulab cat /etc/gpulab/agent/key.pem").returncode
    assert hosts.ssh(FIRST, "curl -fsSk -m 5 https://192.0.2.2:4001/models").returncode


def test_no_request_is_lost_through_evictions_edits_a_move_new_users_and_an_upgrade(lab, tmp_path):
    programs = [(FIRST, "gateway"), (FIRST, "agent"), (SECOND, "agent")]
    before, lab.tree = [running_code(*one) for one in programs], later_release(tmp_path / "later")
    names = ["a", "b", "mover", "twin"]
    with steady_clients(FIRST, "http://127.0.0.1:4000", "sk-staff", names, threads=16, least=500) as outcomes:
        lab.variables["llm_lab_models"] = [{**TWIN, "env": {"EDITED": "1"}}, {**MOVER, "among": SECOND}]
        lab.variables["llm_gateway_users"] = [*USERS, {"name": "new", "key": "sk-new"}]
        assert lab.run().changed
    assert set(outcomes) == {"whole"}, outcomes
    assert not {running_code(*one) for one in programs} & {*before}
    assert (SECOND, "mover") in lab.states() and (FIRST, "mover") not in lab.states()
    assert 'evictions_total{model="a"} 0' not in root(FIRST, "gpulab metrics")
    assert lab.ask("/v1/models", key="sk-new").status == 200 and lab.run().changed == 0


@pytest.mark.parametrize("name", ["gateway", "agent"])
def test_broken_code_leaves_the_old_running(lab, tmp_path, name):
    before = running_code(FIRST, name)
    with steady_clients(FIRST, "http://127.0.0.1:4000", "sk-staff", ["mover", "twin"], threads=2) as outcomes:
        run = lab.run("--limit", FIRST, tree=later_release(tmp_path / "broken", **{f"_{name}": "import missing"}))
    assert run.status and f"The {name} goes on as it was" in run.output and set(outcomes) == {"whole"}, outcomes
    root(FIRST, f"systemctl restart gpulab-{name}")
    assert running_code(FIRST, name) == before and lab.run().changed


@pytest.mark.parametrize("process", ["wor[k]", "supervis[e]"])
@pytest.mark.parametrize(("host", "name"), [(FIRST, "gateway"), (SECOND, "agent")])
def test_the_request_after_a_crash_is_answered(lab, host, name, process):
    root(host, f"pkill -9 -f '{process} {name}'; sleep 0.2")
    assert lab.ask(CHAT, {"model": "mover"}).status == 200


def test_a_frozen_replica_is_passed_over_and_its_open_request_ends(lab):
    stream = lab.open(CHAT, {"model": "mover", "stream": True}, X_Pause=600)
    root(SECOND, "systemctl kill -s STOP llm-twin llm-mover")
    try:
        assert len(lab.pids()) == 1
        with pytest.raises(http.client.IncompleteRead):
            stream.read()
        assert lab.states()[SECOND, "twin"] == "unresponsive"
        assert "twin: It accepts no connection" in hosts.ssh(SECOND, "sudo gpulab doctor").stdout
    finally:
        root(SECOND, "systemctl kill -s CONT llm-twin llm-mover")
    runs.eventually(lambda: len(lab.pids()) == 2)


def test_a_host_that_loses_its_link_is_passed_over_and_misses_new_weights(lab):
    stream = lab.open(CHAT, {"model": "mover", "stream": True}, X_Pause=600)
    root(SECOND, "ip link set eth1 down")
    try:
        assert len(lab.pids()) == 1
        with pytest.raises(http.client.IncompleteRead):
            stream.read()
        assert f"The gateway cannot use {SECOND}" in root(FIRST, "gpulab doctor")
        root(FIRST, "cp -a --sparse=always /srv/models/Qwen3-0.6B /srv/models/newer")
        lab.variables["llm_lab_models"][0] = {**TWIN, "model": "/srv/models/newer"}
        assert lab.run("--limit", FIRST).changed
    finally:
        root(SECOND, "ip link set eth1 up")
    runs.eventually(lambda: lab.states()[SECOND, "twin"] == "ready")
    assert len(lab.pids(8)) == 1 and "twin has outdated weights" in root(FIRST, "gpulab doctor")
    root(SECOND, "cp -a --sparse=always /srv/models/Qwen3-0.6B /srv/models/newer")
    assert lab.run().changed and len(lab.pids()) == 2


def test_a_program_that_takes_a_port_while_its_model_loads_is_sent_nothing(lab):
    models = json.loads(hosts.check(SECOND, "gpulab status --json"))["models"]
    port = next(model["url"] for model in models if model["name"] == "twin").rpartition(":")[2].removesuffix("/v1")
    loading = "until systemctl status llm-twin | grep -q Status:.*Loading; do sleep 0.1; done"
    slow = "mkdir -p $d && printf '[Service]\\nEnvironment=STANDIN_SECONDS=6' > $d/slow.conf && systemctl daemon-reload"
    stranger = shlex.join(["python3", "-c", STRANGER, port])
    root(SECOND, f"d=/run/systemd/system/llm-twin.service.d; {slow}; systemctl stop llm-twin")
    root(SECOND, f"systemctl start --no-block llm-twin; {loading}")
    root(SECOND, f"systemd-run -u stranger --uid=nobody -p StandardOutput=file:/run/stranger.log {stranger}")
    try:
        runs.eventually(lambda: len(lab.pids()) == 1 and "already in use" in root(SECOND, "journalctl -u llm-twin"))
        assert root(SECOND, "systemctl is-active stranger; cat /run/stranger.log") == "active\n"
    finally:
        root(SECOND, "systemctl stop stranger; rm -r /run/systemd/system/llm-twin.service.d; systemctl daemon-reload")
        root(SECOND, "systemctl restart llm-twin")


def test_port_443_and_a_renewed_certificate_that_cuts_no_answer(lab):
    def renew():
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
        return root(FIRST, f"openssl {request} -keyout /etc/lab.key | tee /etc/lab.crt")

    def connection(certificate):
        return http.client.HTTPSConnection("127.0.0.1", port, context=ssl.create_default_context(cadata=certificate))

    first, tls = renew(), {"llm_gateway_tls_certificate": "/etc/lab.crt", "llm_gateway_tls_key": "/etc/lab.key"}
    assert lab.run("--tags", "llm_gateway", llm_gateway_port=443, **tls).changed
    with hosts.tunnel(FIRST, 443) as port:
        stream = lab.open(CHAT, {"model": "twin", "stream": True}, over=connection(first), X_Pause=0.5)
        second = renew()
        root(FIRST, "systemctl reload gpulab-gateway")
        assert lab.ask("/health", over=connection(second)).status == 200 and stream.read().endswith(b"[DONE]\n\n")
        root(FIRST, "echo broken > /etc/lab.key")
        assert hosts.ssh(FIRST, "sudo systemctl reload gpulab-gateway").returncode
        root(FIRST, "systemctl restart gpulab-gateway")
        assert lab.ask("/health", over=connection(second)).status == 200


def test_a_gateway_that_is_stopped_stays_stopped(lab):
    root(FIRST, "systemctl stop gpulab-gateway")
    assert hosts.ssh(FIRST, "curl -sk https://localhost/health").returncode == 7
