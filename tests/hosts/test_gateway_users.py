"""A deployed gateway with the stand-in engine, on Debian 12 and 13. tests/unit/gateway has the tables of cases."""

import contextlib
import hashlib
import itertools
import json
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from testlab import hosts, promtool, runs
from testlab.gateway import MODELS, ODD, USERS, gateway_host

CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def gateway(request, tmp_path_factory):
    folder, suite = tmp_path_factory.mktemp("users"), request.param
    with gateway_host(folder, f"users-{suite}", suite, old_python=suite == "bookworm") as made:
        yield made


def served_by(gateway, body, **options):
    reply = gateway.ask(CHAT, body, X_Echo=0, **options)
    if reply.status != 200:
        return reply.error
    return reply.json["served_by"]


def test_a_second_run_changes_nothing(gateway):
    assert gateway.run().changed == 0


def test_each_key_gets_its_own_models(gateway):
    for key, names in {"sk-ops": {"chat", ODD, "private", "sleepy"}, "sk-class": {"chat", ODD}}.items():
        assert {model["id"] for model in gateway.ask("/v1/models", key=key).json["data"]} == names
    assert gateway.ask("/v1/models/chat").json["max_model_len"] == 16384
    assert served_by(gateway, {"model": ODD}, key="sk-class") == "chat"
    assert served_by(gateway, {"model": "private"}, key="sk-class") == (404, "model_not_found")
    assert {gateway.ask("/v1/models", key=key).status for key in (None, "sk-gone", "sk-models")} == {401}


def test_an_upload_of_25_mb_passes_byte_for_byte(gateway):
    fields = [(b'name="file"; filename="a.wav"', random.randbytes(25 * 2**20)), (b'name="model"', b"chat")]
    body = (
        b"".join(b"--edge\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % one for one in fields)
        + b"--edge--\r\n"
    )
    reply = gateway.ask("/v1/audio/transcriptions", body, X_Echo=0, Content_Type="multipart/form-data; boundary=edge")
    assert reply.json["sha256"] == hashlib.sha256(body).hexdigest()


def test_what_cannot_be_counted_is_shown_as_such_and_no_text_is_kept(gateway):
    gateway.forget_usage()
    with contextlib.closing(gateway.open(CHAT, {"model": ODD, "stream": True, "p": "SECRET"}, X_Pause=1)) as stream:
        stream.readline()
    gateway.ask(CHAT, {"model": "SECRET"})
    gateway.ask("/tokenize", {"model": "private", "prompt": "SECRET"}, X_Echo=0)
    rows = runs.eventually(lambda: len(found := gateway.usage("model")) == 3 and found)
    assert [(rows[name]["uncounted"], rows[name]["errors"]) for name in (ODD, None, "private")] == [
        (1, 0),
        (0, 1),
        (0, 0),
    ]
    kept = gateway.on_host("sudo sh -c 'cat /var/log/gpulab-gateway/*; journalctl -u \"gpulab-gateway*\"'")
    assert not any(word in kept for word in ("SECRET", "Paris", "sk-"))
    assert "sk-staff" not in gateway.on_host("sudo grep -rh '' /etc/gpulab /etc/systemd/system")
    assert "sudo" in hosts.ssh(gateway.name, "gpulab usage").stderr


def test_the_metrics_have_the_totals_and_the_health(gateway):
    series = 'gpulab_gateway_prompt_tokens_total{model="chat",user="staff"} '

    def scrape():
        text = gateway.ask("/metrics", key="sk-ops").body.decode()
        return text, sum(float(line.removeprefix(series)) for line in text.splitlines() if line.startswith(series))

    before = scrape()[1]
    gateway.ask(CHAT, {"model": "chat"}, X_Echo=0)
    text, after = scrape()
    assert after == before + 11 and promtool.check("metrics", text=text).returncode == 0
    assert 'gpulab_gateway_model_ready{model="chat"} 1.0\n' in text


def test_old_records_are_deleted(gateway):
    days = [time.strftime("%F", time.gmtime(time.time() - age * 86400)) for age in (91, 90)]
    gateway.on_host(
        f"cd /var/log; sudo touch gpulab-gateway/{{{','.join(days)}}}.tsv; sudo systemctl start gpulab-gateway-prune"
    )
    left = gateway.on_host("systemctl is-active gpulab-gateway-prune.timer && sudo ls /var/log/gpulab-gateway")
    assert days[0] not in left and days[1] in left


def test_a_full_disk_loses_no_record_and_no_request(gateway):
    folders = "/var/log/gpulab-gateway /var/cache/gpulab-gateway"
    inside = "sudo nsenter --mount --target $(systemctl show -P MainPID gpulab-gateway)"
    fill = "mount -t tmpfs -o size=5m,mode=777 full $f; fallocate -l 5m $f/filler"
    gateway.forget_usage()
    gateway.on_host(f"{inside} sh -ec 'for f in {folders}; do {fill}; done'")
    try:
        assert [served_by(gateway, {"model": "chat", "x": "x" * size}) for size in (1, 10**7)] == ["chat", "chat"]
        assert "No space left on device. 2 wait" in runs.unwrapped(hosts.ssh(gateway.name, "sudo gpulab doctor").stdout)
    finally:
        gateway.on_host(f"{inside} umount --lazy {folders}")
    runs.eventually(lambda: gateway.usage().get("staff", {}).get("requests") == 2)


def test_forty_large_bodies_take_little_memory(gateway):
    found = json.loads(gateway.on_host("python3 /opt/simulation/simulation/flood.py sk-staff chat"))
    assert found["statuses"] == [200] * 40 and found["peak_mib"] <= 256, found
    assert gateway.on_host("sudo ls /var/cache/gpulab-gateway") == ""


def test_silent_clients_are_dropped_and_shut_nobody_out(gateway):
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", gateway.port), 60)) for _ in range(300)]
        for one in silent:
            one.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\n")
        assert served_by(gateway, {"model": "chat"}) == "chat"
        assert all(one.recv(100) == b"" for one in silent)


def test_200_streams_survive_while_keys_are_added_and_revoked(gateway):
    assert gateway.run(llm_models=[{**MODELS[0], "concurrency": 256}, *MODELS[1:]]).changed  # so that none is queued
    starts = gateway.on_host("systemctl show -P InvocationID llm-chat gpulab-gateway")

    def stream(_):
        return gateway.open(CHAT, {"model": "chat", "stream": True}, X_Pause=9)

    with ThreadPoolExecutor(20) as pool:
        streams = list(pool.map(stream, range(200)))
    users = [*USERS[1:], {"name": "new", "key": "sk-new", "max_requests": 7, "requests_per_minute": 99}]
    assert runs.run(gateway.inventory, "site", "--tags", "llm_gateway", llm_gateway_users=users).changed
    assert [gateway.ask(CHAT, {"model": "chat"}, key=key).status for key in ("sk-new", "sk-class")] == [200, 401]
    assert runs.run(gateway.inventory, "site", "--tags", "llm_gateway").changed
    assert [gateway.ask(CHAT, {"model": "chat"}, key=key).status for key in ("sk-new", "sk-class")] == [401, 200]
    assert gateway.on_host("ss -Htn state established 'sport = 8000'").count("\n") >= 200  # so they are still open
    assert all(one.read().endswith(b"[DONE]\n\n") for one in streams)
    assert gateway.on_host("systemctl show -P InvocationID llm-chat gpulab-gateway") == starts


def states(gateway):
    return {model["name"]: model["state"] for model in gateway.ask("/status.json").json["models"]}


def test_an_agent_that_is_stopped_shows_and_a_run_starts_it_again(gateway):
    gateway.on_host("sudo systemctl stop gpulab-agent")
    runs.eventually(lambda: states(gateway)["chat"] == "unknown")
    assert "The agent was stopped" in hosts.ssh(gateway.name, "gpulab doctor").stdout
    assert gateway.run().changed and served_by(gateway, {"model": "chat"}) == "chat"


def test_looking_wakes_nothing_and_a_loaded_replica_is_preferred(gateway):
    twins = [{**MODELS[2], "name": name, "served_names": [name, "twins"]} for name in ("left", "right")]
    assert gateway.run(llm_models=[*MODELS, *twins]).changed
    for loaded, asleep in itertools.permutations(["left", "right"]):
        gateway.on_host(f"sudo gpulab unload {asleep}; sudo gpulab load {loaded}; sleep 2")
        assert {served_by(gateway, {"model": "twins", "x": "x" * 10**size}) for size in range(7)} == {loaded}
        assert (states(gateway)["twins"], states(gateway)[asleep]) == ("ready", "asleep")
        assert hosts.ssh(gateway.name, f"systemctl is-active llm-{asleep}.service").returncode


def test_an_address_that_is_shut_out_learns_nothing_about_a_key(gateway):
    def statuses(*paths):  # from the host's own address on its uplink, which is no loopback
        asks = [f"--oauth2-bearer {key} 10.0.2.100:4000{path}" for key in ("sk-staff", "sk-wrong") for path in paths]
        return gateway.on_host("; ".join(f"curl -so /dev/null -w '%{{http_code}} ' {ask}" for ask in asks)).split()

    assert gateway.run(llm_allow_from=["192.0.2.0/24", "2001:db8::/32"]).changed
    assert set(statuses("/", "/v1/models", "/nothing", "/v1/load_lora_adapter", "/status.json", CHAT)) == {"403"}
    assert json.loads(gateway.on_host("curl -s 10.0.2.100:4000/v1/models"))["error"]["code"] == "address_refused"
    assert statuses("/health") == ["200", "200"] and served_by(gateway, {"model": "chat"}) == "chat"
    assert gateway.run(llm_allow_from=["10.0.2.0/24"]).changed and statuses("/v1/models") == ["200", "401"]


def test_remove_leaves_nothing(gateway):
    assert gateway.run("remove").changed
    places = (
        "/etc/gpulab /var/log/gpulab* /var/cache/gpulab* /var/lib/gpulab-* /run/gpulab-* /etc/systemd/system/gpulab*"
    )
    assert hosts.ssh(gateway.name, f"ls -d {places}").stdout == ""
