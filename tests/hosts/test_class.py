"""A class on one gateway, from its roster to its coding agents, with Prometheus and alerts. The tests run in order."""

import csv
import json
import math
import re
import shlex

import pytest
import yaml
from simulation.tool_calls import TASK
from testlab import hosts, promtool, runs
from testlab.browser import chromium, settings_for, visits
from testlab.gateway import MODELS, gateway_host

HOST, CHAT, ASKED = "class", "/v1/chat/completions", {"model": "chat", "stream": True}
MONITORING = hosts.ROOT / "examples/monitoring"
WEBHOOK = """
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.rfile.read(int(self.headers["Content-Length"])).decode(), flush=True)
        self.send_response(200)
        self.end_headers()
HTTPServer(("127.0.0.1", 9999), Handler).serve_forever()
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("class")
    variables = {
        "llm_models": [{**MODELS[0], "context": 32768, "served_names": ["chat"], "tool_parser": "hermes"}],
        "llm_gateway_groups": [{"name": "course", "models": ["chat"], "tokens_per_day": 30}],
        "llm_gateway_users": [],
    }
    with gateway_host(folder, HOST, "bookworm", variables=variables) as made:
        server = shlex.join(["python3", "-c", WEBHOOK])
        made.on_host(f"sudo systemd-run -p StandardOutput=file:/run/alerts -p StandardError=null {server}")
        yield made


@pytest.fixture(scope="module")
def keys(gateway):
    folder = gateway.inventory.parent
    rows = ["Name;Group;Tokens per day;Metrics only", *(f"s{number:04};course;;" for number in range(60))]
    (folder / "class.csv").write_text("\r\n".join([*rows, "tutor;course;2M;", "prometheus;;;TRUE"]), "utf-8-sig")
    files = {"llm_keys_from": "class.csv", "llm_keys_to": f"host_vars/{HOST}.yml", "llm_keys_out": "keys.csv"}
    made = runs.run(gateway.inventory, "keys", "-vvv", "--diff", **files)
    deployed = runs.run(gateway.inventory, "site", "-vvv", llm_alert_webhook="http://127.0.0.1:9999/secret-path")
    assert made.changed and deployed.changed and "add 62 users" in deployed.output
    found = {row["name"]: row["key"] for row in csv.DictReader((folder / "keys.csv").read_text().splitlines())}
    assert not [secret for secret in (*found.values(), "secret-path") if secret in made.output + deployed.output]
    assert runs.run(gateway.inventory, "keys", **files).changed == 0
    return found


def test_a_roster_becomes_keys_whose_budget_holds_through_a_restart(gateway, keys):
    assert [gateway.ask(CHAT, ASKED, key=keys[f"s{n:04}"], X_Pause=0.001).status for n in range(60)] == [200] * 60
    reply = gateway.ask(CHAT, ASKED, key=keys["s0007"])
    for _ in range(2):
        assert gateway.ask(CHAT, ASKED, key=keys["s0007"]).error == (429, "budget_exceeded")
        gateway.on_host("sudo systemctl restart gpulab-gateway")
    assert gateway.ask(CHAT, ASKED, key=keys["s0008"]).status == 200
    record = json.loads(gateway.on_host(f"sudo gpulab usage --json --request {reply.headers['X-Request-Id']}"))
    assert (record["user"], record["host"], record["completion_tokens"]) == ("s0007", HOST, 8)
    assert record["first_token_seconds"] + 0.5 < record["seconds"]
    assert re.search(r"estimated +no", gateway.on_host(f"sudo gpulab usage --request {record['id']}"))
    assert gateway.usage("group")["course"]["requests"] == 64
    assert hosts.ssh(HOST, "grep -rs secret-path /etc/gpulab /var/lib/gpulab* /etc/systemd").stdout == ""


def test_each_query_of_the_dashboard_and_of_the_rules_finds_something_in_a_real_prometheus(gateway, keys, tmp_path):
    manual = (hosts.ROOT / "docs/watching.md").read_text()
    config = yaml.safe_load(re.search(r"(?s)```yaml\n(rule_files:.*?)```", manual)[1])
    (job,), config["rule_files"] = config["scrape_configs"], [str(MONITORING / "rules.yml")]
    (tmp_path / "key").write_text(keys["prometheus"])
    job["authorization"]["credentials_file"], job["scrape_interval"] = "key", "3s"
    job["static_configs"][0]["targets"] = [f"127.0.0.1:{gateway.port}"]
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = {target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]}
    (group,) = yaml.safe_load((MONITORING / "rules.yml").read_text())["groups"]
    queries |= {re.sub(r" [=>]+ [\d.]+$", "", rule["expr"]) for rule in group["rules"]}

    def have_all_found_something():
        assert gateway.ask(CHAT, ASKED, key=keys["tutor"]).status == 200
        queries.difference_update(
            [one for one in queries if any(math.isfinite(float(found["value"][1])) for found in query(one))]
        )
        print(queries)
        return not queries

    with promtool.prometheus(tmp_path, config) as query:
        runs.eventually(have_all_found_something, 120)
        assert query("gpulab_gateway_card_power_watts == 250.5") and query("gpulab_gateway_places == 16")
    assert promtool.check("metrics", text=gateway.ask("/metrics", key=keys["prometheus"]).body.decode()).returncode == 0


AGENTS = {
    "OpenCode": (".config/opencode/opencode.json", "opencode/bin/opencode", "opencode run"),
    "Codex": (
        ".codex/config.toml",
        "codex/vendor/x86_64-unknown-linux-musl/bin/codex",
        "codex exec --skip-git-repo-check --sandbox danger-full-access",  # the test host is its sandbox
    ),
}


@pytest.mark.parametrize("agent", AGENTS)
def test_a_coding_agent_with_the_pages_settings_finishes_a_task_with_no_route_out(gateway, keys, agent):
    file, program, command = AGENTS[agent]
    with chromium() as browser, visits(browser, gateway.port) as visit:
        settings = settings_for(visit(keys["tutor"]), agent).replace(f":{gateway.port}/", ":4000/")  # past the tunnel
    installed = hosts.ROOT / "build/agents" / program
    hosts.unpack(HOST, hosts.archive("-C", installed.parent, installed.name), "/usr/local/bin")
    assert hosts.ssh(HOST, "sudo ip route del default; ip route get 192.0.2.1").returncode
    before = gateway.usage().get("tutor", {}).get("requests", 0)
    gateway.on_host(f"mkdir -p $(dirname {file}) {agent}; echo {shlex.quote(settings)} >{file}")
    printed = gateway.on_host(
        f"cd {agent}; echo swordfish >note.txt; timeout 200 {command} {shlex.quote(TASK)} </dev/null"
    )
    assert (
        re.search("The tool said .*swordfish", printed) and gateway.on_host(f"cat {agent}/proof.txt") == "swordfish\n"
    )
    assert gateway.usage()["tutor"]["requests"] >= before + 2


def test_a_model_that_dies_is_told_once_with_its_cause_and_once_when_it_is_back(gateway, keys):
    def told():
        return [json.loads(line)["text"] for line in gateway.on_host("cat /run/alerts").splitlines()]

    gateway.on_host("sudo systemctl restart llm-chat")
    gateway.on_host("sudo sed -i.good '2a sys.exit(\"CUDA error: out of memory\")' /opt/stand-in/engine")
    assert told() == [] and gateway.ask(CHAT, {"model": "chat", "user": "POISON"}, key=keys["tutor"]).status == 502
    (down,) = runs.eventually(told)
    assert down.startswith(f"Down: the model chat on {HOST}. ") and "CUDA error: out of memory" in down
    gateway.on_host("sudo mv /opt/stand-in/engine.good /opt/stand-in/engine; sudo systemctl restart llm-chat")
    assert runs.eventually(lambda: told()[1:]) == [f"Back: the model chat on {HOST}."]
