"""What models reach of each other, what the network reaches of them, and what a run leaves to other people."""

import contextlib
import os
from pathlib import Path

import pytest
from testlab import runs

SMALL = {"model": "/srv/models/Qwen3-0.6B", "gpus": [1], "context": 1024, "memory": "5GiB"}
OPEN = {"listen": "0.0.0.0"}
# With that flag, the stand-in listens on every address, as PyTorch's store does.
MODELS = [
    {**SMALL, **keys, "name": name, "port": 3010 + n, "args": {"master-port": 3020 + n}}
    for n, (name, keys) in enumerate(
        {
            "local": {},
            "fetching": {"media_domains": "images.example.org"},
            "open": OPEN,
            "sleepy": {**OPEN, "state": "on_demand"},
        }.items()
    )
]
EDITED = [{**MODELS[0], "env": {"EDITED": "1"}}, *MODELS[1:]]
KEY = "sk-test-77b2e0"
HOST = "198.51.100.1"
SCOPE = f"docker-{'c0ffee' * 2}{'0' * 52}.scope"


@pytest.fixture(scope="module", autouse=True)
def deployed():
    run = runs.run(Path(os.environ["MOLECULE_SCENARIO_DIRECTORY"], "inventory"), llm_models=MODELS)
    assert run.status == 0, run.output


@pytest.fixture
def from_the_network(host):
    """Runs a command in a network namespace of the test host, at the other end of a cable."""
    steps = [
        "ip netns add lan",
        "ip link add near type veth peer name far netns lan",
        f"ip address add {HOST}/24 dev near && ip link set near up",
        "ip -n lan address add 198.51.100.2/24 dev far && ip -n lan link set far up",
    ]
    host.check_output("sudo sh -ec %s", "; ".join(steps))
    yield "sudo ip netns exec lan"
    host.check_output("sudo ip link delete near && sudo ip netns delete lan")


def test_the_network_reaches_only_the_ports_that_are_meant_for_it(host, from_the_network):
    def answering(where, address):
        ports = [*range(3010, 3014), *range(3020, 3024)]
        ask = f"{where} curl -s --connect-timeout 2 -o /dev/null {address}:%s/health"
        return [port for port in ports if host.run(ask, str(port)).rc == 0]

    wake = f"curl -fsS --oauth2-bearer {KEY} -d {{}} {HOST}:3013/v1/chat/completions"
    assert "Paris" in host.check_output(f"{from_the_network} {wake}")
    assert answering("", "127.0.0.1") == [3010, 3011, 3012, 3013, 3020, 3021, 3022, 3023]
    assert answering(from_the_network, HOST) == [3012, 3013]


def test_each_model_has_shared_memory_of_its_own(host):
    def inside(model, command):
        pid = host.check_output(f"systemctl show --property=MainPID --value llm-{model}")
        return host.check_output(f"sudo nsenter --target {pid} --mount setpriv --reuid gpulab {command}")

    host.check_output("touch /dev/shm/theirs")
    inside("local", "touch /dev/shm/ours")
    assert (inside("local", "ls /dev/shm"), inside("open", "ls /dev/shm")) == ("ours", "")
    assert not host.file("/dev/shm/ours").exists
    ram = int(host.check_output("awk '/MemTotal/ {print $2}' /proc/meminfo"))
    assert int(inside("local", "df -k --output=size /dev/shm").split()[1]) == pytest.approx(ram / 2, rel=0.01)


@contextlib.contextmanager
def container(host, kind):
    """Gives a function that tells whether it may open a device."""
    rules = ["/dev/null rwm", "char-* m"]
    if kind == "listed":
        rules += [f"/dev/char/{numbers} rwm" for numbers in ("195:0", "195:255", "511:0")]
    properties = " ".join(f"-p 'DeviceAllow={rule}'" for rule in rules)
    start = f"systemd-run --scope --unit={SCOPE} -p Delegate=yes -p DevicePolicy=strict {properties}"
    host.check_output(f"cd /opt/simulation; sudo {start} python3 -B -m simulation.container {kind} >/tmp/log 2>&1 &")
    processes = f"/sys/fs/cgroup/system.slice/{SCOPE}/cgroup.procs"

    def may_open(node):
        failure = host.run("sudo sh -c %s", f"echo $$ > {processes}; : <> /dev/{node}").stderr
        assert "not permitted" in failure or "No such device" in failure  # there is no driver behind it
        return "not permitted" not in failure

    try:
        runs.eventually(lambda: "sleep 3600" in host.run(f"systemctl status {SCOPE}").stdout, 60)
        yield may_open
    finally:
        host.check_output(f"sudo systemctl stop {SCOPE}")


@pytest.mark.parametrize(("kind", "keeps"), [("hook", False), ("made", False), ("listed", True)])
def test_a_plain_reload_cuts_off_the_cards_that_systemd_does_not_know_of(host, kind, keeps):
    with container(host, kind) as may_open:
        assert may_open("nvidia0")
        host.check_output("sudo systemctl daemon-reload")
        assert may_open("nvidia0") == keeps


def test_a_run_that_would_cut_a_container_off_is_refused_and_no_other(host, play, invocations):
    before = invocations()
    with container(host, "made") as may_open:
        [error] = play("site", llm_models=EDITED).errors
        assert "would cut the container c0ffeec0ffee off its cards" in error["message"]
        assert play("site", llm_models=MODELS).changed == 0
        assert may_open("nvidia0") and invocations() == before


def test_a_container_keeps_the_cards_that_the_hook_gave_it_and_gains_none(host, play):
    with container(host, "hook") as may_open:
        run = play("site", llm_models=EDITED)
        assert run.changed and "the container c0ffeec0ffee" in run.output
        assert list(map(may_open, ("nvidia0", "nvidiactl", "nvidia-uvm", "nvidia1"))) == [True, True, True, False]


def test_removing_the_collection_leaves_a_container_its_cards(host, play):
    with container(host, "made") as may_open:
        assert play("remove").changed and may_open("nvidia0")
        assert not host.check_output("find /etc/systemd/system -name 'llm*'")
