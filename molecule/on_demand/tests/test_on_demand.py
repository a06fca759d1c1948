"""Eight models on simulated cards that hold three, behind the gateway. The tests build on each other."""

import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from testlab import hosts
from testlab.load import steady_clients
from testlab.upgrades import later_release, running_code

EIGHT, GATEWAY = list("abcdefgh"), "http://127.0.0.1:4000"


@pytest.fixture
def ask(host):
    """Gives the status and the body."""

    def post(model, port=4000, key=None):
        key = key or ("sk-test-gateway" if port == 4000 else "sk-test-models")
        line = "curl -sS -m 200 -w ' %%{http_code}' --oauth2-bearer %s -d %s %s"
        said = host.check_output(line, key, json.dumps({"model": model}), f"localhost:{port}/v1/completions")
        body, _, status = said.rpartition(" ")
        return int(status), json.loads(body)

    return post


def states(host):
    return {model["name"]: model["state"] for model in json.loads(host.run("gpulab status --json").stdout)["models"]}


def total(host, metric, model=r"\w+"):
    samples = re.findall(rf'gpulab_model_{metric}{{model="{model}"}} (\S+)', host.check_output("gpulab metrics"))
    assert samples
    return sum(map(float, samples))


def last_starts(host):
    return host.check_output("systemctl show 'llm-?.service' --all -p Id,InactiveExitTimestampMonotonic | sort")


def units_with_processes(host):
    return set(re.findall(r"llm-\w+", host.run("cat /proc/[0-9]*/cgroup").stdout))


def edited(models, name, **keys):
    return [{**model, **keys} if model["name"] == name else model for model in models]


def test_after_a_run_each_has_answered_once_and_holds_nothing(host):
    assert states(host) == {**dict.fromkeys(EIGHT, "asleep"), "ready": "ready"}
    assert [total(host, "loads_total", name) for name in EIGHT] == [1] * 8
    assert host.run("gpulab status").rc == 0 and total(host, "ready") == 9
    assert units_with_processes(host) == {"llm-ready"}
    ports = {int(port) for port in re.findall(r":(\d+) ", host.check_output("ss -Hltn"))}
    assert ports == {22, 4000, 4001, *range(9001, 9010)}


def test_looking_wakes_nothing(host, play, doctor):
    before = last_starts(host)
    assert play("site").changed == play("plan").changed == play("status", "--become").changed == 0
    assert "Error" not in doctor() and "Warning" not in doctor()
    assert '"id":"h"' in host.check_output(f"curl -fsS --oauth2-bearer sk-test-gateway {GATEWAY}/v1/models")
    assert before and last_starts(host) == before


def test_a_request_loads_it_and_it_unloads_when_idle(host, ask, eventually):
    assert ask("h", 9008, key="wrong")[0] == 401 and total(host, "loads_total", "h") == 1
    assert ask("h", 9008)[1]["model"] == "h" and total(host, "loads_total", "h") == 2
    eventually(lambda: host.run("systemctl is-active llm-h").rc)
    assert states(host)["h"] == "asleep"


def test_load_and_unload(host):
    assert "needs root" in host.run("gpulab load f").stderr and host.run("sudo gpulab load ready").rc == 2
    assert host.check_output("sudo gpulab load f") == "f is loaded." and states(host)["f"] == "ready"
    host.check_output("sudo gpulab load g")
    assert (states(host)["f"], total(host, "evictions_total", "f")) == ("asleep", 1)
    host.check_output("sudo gpulab unload g")
    assert states(host)["g"] == "asleep"


def test_no_request_is_lost_through_evictions_edits_restarts_and_an_upgrade(host, name, play, models, tmp_path):
    before = {running_code(name, one) for one in ("gateway", "agent")}
    with steady_clients(name, GATEWAY, "sk-test-gateway", [*EIGHT, "ready"], threads=16, least=500) as outcomes:
        changed = [
            {**model, "env": {"EDITED": "1"}} if model["name"] in ("a", "e", "ready") else model for model in models
        ]
        assert play("site", llm_models=edited(changed, "f", port=9016), tree=later_release(tmp_path / "later")).changed
        assert not before & {running_code(name, one) for one in ("gateway", "agent")}
        for unit in ("b", "g", "ready", "e"):
            host.check_output(f"sudo systemctl restart llm-{unit}")
        assert play("site", llm_api_keys={"c": "sk-test-new", "ready": "sk-test-new"}).changed
    assert set(outcomes) == {"whole"}, outcomes
    # The stand-in fails on a card that is too full, as the engines do.
    assert total(host, "failures_total") == 0 and total(host, "evictions_total") > 8
    assert play("site", llm_api_keys={}).changed


def test_a_bad_edit_is_found_and_rolled_back(play, models, ask):
    run = play("site", llm_models=edited(models, "a", env={"STANDIN_FAILURE": "ValueError: no such thing"}))
    assert run.status and "no such thing" in run.output and "a goes back to its last good unit" in run.output
    assert ask("a")[0] == 200


def test_a_model_that_cannot_load_says_why_and_does_not_loop(host, ask, doctor, play, eventually):
    weights = "/srv/models/Llama-8B-Q4_K_M.gguf"
    host.check_output(f"sudo gpulab unload f && sudo mv {weights} {weights}.gone")
    try:
        answers = [ask("f", port) for port in (4000, 9006, 4000, 9006, 4000)]
        eventually(lambda: host.run("systemctl is-active llm-f").rc)
    finally:
        host.check_output(f"sudo mv {weights}.gone {weights}")
    assert all(status == 503 and "weights are missing" in body["error"]["message"] for status, body in answers)
    assert total(host, "failures_total", "f") < len(answers) and host.run("gpulab status").rc == 1
    assert "model f: Its last load failed" in doctor()
    assert play("site").changed and ask("f")[0] == 200


def test_a_request_outlasts_a_restart_that_gives_up_on_its_load(host, ask, play, models):
    assert play("site", llm_models=edited(models, "d", env={"STANDIN_SECONDS": "4"}, drain_timeout=0)).changed
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(ask, "d")
        host.check_output(
            "timeout 120 sh -c 'until systemctl status llm-d | grep -q Status:.*Loading; do sleep 0.1; done'"
        )
        host.check_output("sudo systemctl restart llm-d")
        assert answer.result()[0] == 200


@pytest.mark.parametrize("moment", ["loading", "ready"])
@pytest.mark.parametrize("victim", ["engine", "launcher"])
def test_the_request_after_a_kill_is_answered(host, ask, eventually, victim, moment):
    host.check_output("sudo gpulab unload d && sudo systemctl start llm-d")
    launcher = host.check_output("systemctl show llm-d -P MainPID")
    engine = eventually(lambda: host.run(f"pgrep -P {launcher} -x engine").stdout.strip())
    if moment == "ready":
        eventually(lambda: states(host)["d"] == "ready")
    host.check_output(f"sudo kill -9 {engine if victim == 'engine' else launcher}")
    assert [ask(model)[1].get("model") for model in "dec"] == list("dec")


def test_after_a_reboot_during_a_load_all_listen_and_none_holds_memory(host, name, ask, eventually):
    host.check_output("sudo gpulab unload d && sudo systemctl start llm-d")
    hosts.reboot(name)
    eventually(lambda: states(host) == {**dict.fromkeys(EIGHT, "asleep"), "ready": "ready"})
    assert units_with_processes(host) == {"llm-ready"}
    assert ask("d")[1]["model"] == "d"


HOLD_ALL = """
import fcntl, os, sys, time
for place in sys.argv[1:]:
    for folder, _, names in os.walk(place):
        for path in [folder, *(os.path.join(folder, name) for name in names)]:
            try:
                fcntl.flock(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                pass
open("/tmp/holding", "w").close()
time.sleep(900)
"""


@contextlib.contextmanager
def holder(host, account, code, *arguments):
    start = "sudo systemd-run --unit=holder --collect -p LimitNOFILE=65536 --uid=%s python3 -c %s"
    host.check_output(f"{start} {' '.join(arguments)}", account, code)
    try:
        host.check_output("timeout 60 sh -c 'until [ -e /tmp/holding ]; do sleep 0.1; done'")
        yield
    finally:
        host.run("sudo systemctl stop holder; sudo rm -f /tmp/holding")


def test_an_ordinary_account_cannot_put_off_the_end_of_its_key(host, ask, play, models):
    alice, bob = ({"name": name, "key": f"sk-test-{name}-0123456789"} for name in ("alice", "bob"))
    assert play("site", llm_gateway_users=[alice, bob]).changed and ask("ready", key=bob["key"])[0] == 200
    host.check_output("sudo rm /opt/gpulab/runtime/current")  # so that the run installs it again
    places = ["/etc/systemd/system", "/etc/gpulab", "/var/lib/gpulab", "/opt/gpulab/runtime", "/run/gpulab", "/usr/src"]
    with holder(host, "nobody", HOLD_ALL, *places):
        assert host.run("flock -n /etc/systemd/system true").rc == 1
        run = play("site", llm_gateway_users=[alice], llm_models=edited(models, "d", idle_timeout="1h"))
        assert run.changed and host.run("flock -n /etc/systemd/system true").rc == 1
        assert [ask("d", key=user["key"])[0] for user in (alice, bob)] == [200, 401]
    assert play("site", "--tags", "llm_gateway", llm_gateway_users=[]).changed


def test_a_run_says_which_other_run_it_waits_for(host, play):
    code = """
import pathlib, sys, time
sys.path.insert(0, "/opt/gpulab/runtime/current")
from gpulab_host._contract.locks import host_lock
with host_lock("gateway"):
    pathlib.Path("/tmp/holding").touch()
    time.sleep(900)
"""
    with holder(host, "root", code):
        pid = host.check_output("systemctl show holder -P MainPID")
        output = play("site", kill_at="Waiting for it.").output
    assert f"this host's gateway: /run/gpulab-gateway.lock is held by process {pid} of uid 0" in output
    assert "Waiting for it." in output and play("site").status == 0 and not host.file("/run/gpulab-gateway.lock").exists


def test_a_new_always_on_model_gets_its_room(host, ask, play, models):
    assert ask("f")[0] == 200
    smaller = [{**model, "memory": "7GiB"} if model["name"] in "gh" else model for model in models]
    kept = [model for model in edited(smaller, "f", state="stopped") if model["name"] in ("f", "g", "h", "ready")]
    assert play("site", llm_models=kept).changed
    assert ask("g")[0] == 200 and host.run("curl -s localhost:9006/health || curl -s localhost:9001/health").rc
    large = {"name": "large", "model": "/srv/models/Llama-8B-Q4_K_M.gguf", "memory": "15GiB", "gpus": [0]}
    lasting = edited(kept, "h", idle_timeout=0)
    assert play("site", llm_models=lasting).changed and ask("h")[0] == ask("g")[0] == 200
    assert play("site", llm_models=[*lasting, large]).changed
    assert states(host) == {"f": "stopped", "g": "ready", "h": "asleep", "large": "ready", "ready": "ready"}


def test_remove_leaves_no_port(host, play):
    assert play("remove").changed
    assert set(re.findall(r":(\d+) ", host.check_output("ss -Hltn"))) == {"22"}
