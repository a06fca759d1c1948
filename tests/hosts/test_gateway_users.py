"""Keys, limits, routes and records on a real gateway, with the stand-in engine, on both releases of Debian."""

import contextlib
import hashlib
import itertools
import json
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from simulation.answers import USAGE
from testlab import hosts, promtool, runs
from testlab.gateway import MODELS, ODD, USERS, gateway_host

CHAT = "/v1/chat/completions"
EVERY = {"chat", ODD, "private", "sleepy"}
MAY_USE = {"sk-default": EVERY, "sk-ops": EVERY, "sk-staff": EVERY, "sk-class": {"chat", ODD}, "sk-none": set()}
REFUSED = [None, "sk-wrong", "sk-gone", "sk-models", USERS[2]["key_sha256"]]
ROUTES = [
    CHAT, "/v1/completions", "/v1/embeddings", "/v1/responses", "/v1/messages", "/v1/messages/count_tokens",
    "/v1/rerank", "/rerank", "/v2/rerank", "/score", "/classify", "/pooling", "/tokenize", "/detokenize", "/infill",
]  # fmt: skip
SHUT = [
    "/v1/load_lora_adapter", "/v1/unload_lora_adapter", "/v1//load_lora_adapter", "/v1/%6coad_lora_adapter", "/sleep",
    "/v1/../sleep", "/v1/%2e%2e/props", "/reset_prefix_cache", "/collective_rpc", "/props", "/slots/0", "/tools",
    "/lora-adapters", "/models/load", "/.check", "/.loaded", "/table.js", "/page/../table.js", "/report.json",
]  # fmt: skip


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def gateway(request, tmp_path_factory):
    folder, suite = tmp_path_factory.mktemp("users"), request.param
    with gateway_host(folder, f"users-{suite}", suite, old_python=suite == "bookworm") as made:
        yield made


def code_of(reply):
    assert reply.headers["Content-Type"].startswith("application/json"), reply.body
    return reply.status, reply.json["error"]["code"]


def served_by(gateway, body, **options):
    reply = gateway.ask(CHAT, body, X_Echo=0, **options)
    if reply.status != 200:
        return code_of(reply)
    assert not isinstance(body, bytes) or reply.json["sha256"] == hashlib.sha256(body).hexdigest()
    return reply.json["served_by"]


def test_a_second_run_changes_nothing(gateway):
    assert gateway.run().changed == 0


def test_each_key_against_each_route_and_model(gateway):
    for key, path, name in itertools.product([*MAY_USE, *REFUSED], ROUTES, ["chat", ODD, "private", "nothing"]):
        reply = gateway.ask(path, {"model": name}, key=key, X_Echo=0)
        if name in MAY_USE.get(key, ()):
            assert (reply.json["path"], reply.json["served_by"]) == (path, name.replace(ODD, "chat"))
        else:
            assert code_of(reply) == ((401, "invalid_api_key") if key in REFUSED else (404, "model_not_found"))


def test_each_key_against_the_lists_and_reports(gateway):
    for key, names in MAY_USE.items():
        is_admin, status = key in ("sk-default", "sk-ops"), gateway.ask("/status.json", key=key).json
        assert {model["id"] for model in gateway.ask("/v1/models", key=key).json["data"]} == names
        assert {model["name"] for model in status["models"]} == names and ("hosts" in status) == is_admin
        assert gateway.ask("/v1/models/private", key=key).status == (200 if "private" in names else 404)
        assert gateway.ask("/metrics", key=key).status == (200 if is_admin else 403)
        users = {row["user"] for row in gateway.ask("/usage.json", key=key).json["rows"]}
        assert len(users) > 1 if is_admin else users == {key.removeprefix("sk-")}
    for key, path in itertools.product(REFUSED, ["/v1/models", "/status.json", "/usage.json", "/metrics"]):
        assert code_of(gateway.ask(path, key=key, X_Gpulab_User="e30=")) == (401, "invalid_api_key")
    assert gateway.ask("/v1/models/chat").json["max_model_len"] == 16384
    assert "2020-01-01" in gateway.ask("/v1/models", key="sk-gone").json["error"]["message"]
    hidden, missing = (gateway.ask(CHAT, {"model": name}, key="sk-class").body for name in ("private", "nothing"))
    assert hidden.replace(b"private", b"nothing") == missing


def test_routes_that_administer_an_engine_stay_shut(gateway):
    for path, body in itertools.product(SHUT, [None, {"model": "chat"}]):
        assert code_of(gateway.ask(path, body, key="sk-ops", X_Echo=0)) == (404, "route_not_found"), path


def test_anthropics_header_is_a_key_and_no_key_of_a_user_reaches_an_engine(gateway):
    for bearer in (None, "sk-wrong"):
        reply = gateway.ask("/v1/messages", {"model": "chat"}, key=bearer, X_Api_Key="sk-class", X_Echo=0)
        assert reply.status == 200 and b"sk-class" not in reply.body


def test_a_browser_may_call(gateway):
    asked = {"Origin": "https://example.org", "Access_Control_Request_Headers": "authorization,x-stainless-os"}
    reply = gateway.ask(CHAT, key=None, method="OPTIONS", **asked)
    assert reply.status == 204 and reply.headers["Access-Control-Allow-Headers"] == "authorization,x-stainless-os"
    for key, name in [("sk-staff", "chat"), (None, "chat"), ("sk-staff", "nothing")]:
        assert gateway.ask(CHAT, {"model": name}, key=key).headers.get_all("Access-Control-Allow-Origin") == ["*"]


@pytest.mark.parametrize("padding", [0, 200_000])
def test_the_model_is_the_one_that_an_engine_would_read(gateway, padding):
    deep = '{"a":[' * 400 + "1" + "]}" * 400
    cases = {
        f'{{"tools":{deep},"model":"chat"}}': "chat",
        '{"model":"private","model":"chat"}': "chat",
        '{"model":"chat","mod\\u0065l":"private"}': (404, "model_not_found"),
        '{"model":"chat","x":{"model":"private"},"y":["model","private"],"z":"\\",\\"model\\":\\"private"}': "chat",
        '{"x":"\\\\", "model" : "ch\\u0061t" }\n': "chat",
        '{"x":{"model":"chat"}}': (404, "model_not_found"),
        '{"model":"chat","model":["private"]}': (404, "model_not_found"),
        '{"model":"chat"}{"model":"private"}': (400, "invalid_json"),
        '{"model":"chat"': (400, "invalid_json"),
        '{"model":"chat"]': (400, "invalid_json"),
        '["model","chat"]': (400, "invalid_json"),
        "": (400, "invalid_json"),
    }
    for text, expected in cases.items():
        assert served_by(gateway, (" " * padding + text).encode(), key="sk-class") == expected, text
    assert served_by(gateway, '\ufeff{"model":"chat"}'.encode() + b" " * padding) == "chat"


def test_whatever_lies_on_the_edge_of_the_window_through_which_a_body_is_read(gateway):
    chance, tail = random.Random(1), '\\\\\\"\\\\","model":"private","b":"\\\\\\\\\\""}'
    for shift in range(len(tail) + 1):
        start = '{"model":"chat","a":"'
        text = start + "x" * (2**18 - len(start) - shift) + tail
        assert served_by(gateway, text.encode()) == json.loads(text)["model"] == "private", shift
    noise = "".join(chance.choices('"\\{}[]:, m\u00e9', k=600_000))
    assert served_by(gateway, json.dumps({"a": [noise, {noise: 1}], "model": "private"}).encode()) == "private"
    assert served_by(gateway, iter([b'{"model":', b'"chat"}'])) == "chat"  # in chunks, with no length


def form(*parts):
    pieces = [b"--edge\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % part for part in parts]
    return b"".join(pieces) + b"--edge--\r\n"


def test_an_upload_names_its_model_before_or_after_its_file(gateway):
    def upload(*parts):
        return served_by(gateway, form(*parts), key="sk-class", Content_Type="multipart/form-data; boundary=edge")

    chat, private = (b'name="model"', b"chat"), (b'name="model"', b"private")
    decoy = form(private).replace(b"edge", b"other")
    for size in [10, *range(2**18 - 260, 2**18 - 140, 7), 25 * 2**20]:
        file = b'name="file"; filename="a;b.wav"', decoy + random.randbytes(size)
        assert upload(chat, file) == upload(file, chat) == "chat", size
    assert upload(private) == upload((b'name="model"; filename="model"', b"chat")) == (404, "model_not_found")
    for second in (private, (b"name*=utf-8''model", b"private"), (b'name="x"; name="model"', b"private")):
        assert upload(chat, second)[0] == 400


def test_every_error_is_json(gateway):
    assert code_of(gateway.ask(CHAT, b"", Content_Length=64 * 2**20 + 1)) == (413, "request_too_large")
    assert code_of(gateway.ask("/v1/models", Cookie="x" * 20000)) == (400, "bad_request")
    assert code_of(gateway.ask("/" + "x" * 20000)) == (414, "bad_request")
    assert code_of(gateway.ask("/", {}))[0] in (403, 405)
    assert code_of(gateway.ask("/page/nothing.js")) == (404, "route_not_found")
    assert code_of(gateway.ask(CHAT, method="TRACE")) == (405, "method_not_allowed")
    assert code_of(gateway.ask(CHAT, b"", Transfer_Encoding="odd"))[0] in (400, 501)


def test_limits_refuse_their_own_user_alone(gateway):
    streams = [gateway.open(CHAT, {"model": "chat", "stream": True}, key="sk-two", X_Pause=0.6) for _ in range(2)]
    for body in ({"model": "chat"}, {"model": "chat", "x": "x" * 200_000}):
        refused = gateway.ask(CHAT, body, key="sk-two")
        assert code_of(refused) == (429, "rate_limit_exceeded") and int(refused.headers["Retry-After"]) > 0
    assert gateway.ask(CHAT, {"model": "chat"}).status == gateway.ask("/status.json", key="sk-two").status == 200
    assert all(stream.read().endswith(b"[DONE]\n\n") for stream in streams)
    assert gateway.ask(CHAT, {"model": "chat"}, key="sk-two").status == 200

    replies = [gateway.ask(CHAT, {"model": "chat"}, key="sk-slow") for _ in range(4)]
    assert [reply.status for reply in replies] == [200, 200, 200, 429] and replies[3].headers["Retry-After"] == "20"
    assert "3 requests a minute" in replies[3].json["error"]["message"]


@pytest.mark.parametrize("piece", [4096, 5])
@pytest.mark.parametrize(
    "more",
    [{}, *({"stream_options": {"include_usage": wanted}} for wanted in (False, True)), {"x": "x" * 10**6}],
    ids=["plain", "declined", "asked", "large"],
)
def test_a_stream_is_counted_and_arrives_as_the_engine_would_send_it(gateway, piece, more):
    gateway.forget_usage()
    body = {"model": "chat", "stream": True, "seed": 2**63 - 1, **more}
    direct = json.dumps({**body, "x": ""})
    expected = gateway.on_host(f"curl -sS --oauth2-bearer sk-models -H 'X-Pause: 0' -d '{direct}' localhost:8000{CHAT}")
    assert gateway.ask(CHAT, body, X_Piece=piece, X_Pause=0).body.decode() == expected
    counts = {key: USAGE[key] for key in ("prompt_tokens", "completion_tokens")}
    assert gateway.usage() == {"staff": {"user": "staff", "requests": 1, "errors": 0, "uncounted": 0, **counts}}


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
    gateway.forget_usage()
    gateway.ask(CHAT, {"model": "chat"}, X_Echo=0)
    yesterday = f"/var/log/gpulab-gateway/{time.strftime('%F', time.gmtime(time.time() - 86400))}.tsv"
    gateway.on_host(f"printf '1\\t1\\tops\\tchat\\t200\\t5\\t5\\n' | sudo tee {yesterday}")
    text = gateway.ask("/metrics", key="sk-ops").body.decode()
    assert 'gpulab_gateway_prompt_tokens_total{user="ops",model="chat"} 0\n' in text
    assert promtool.check("metrics", text=text).returncode == 0
    assert 'gpulab_gateway_prompt_tokens_total{user="staff",model="chat"} 11\n' in text
    assert 'gpulab_gateway_model_ready{model="chat"} 1\n' in text


def test_old_records_are_deleted(gateway):
    days = [time.strftime("%F", time.gmtime(time.time() - age * 86400)) for age in (91, 90)]
    gateway.on_host(
        f"cd /var/log; sudo touch gpulab-gateway/{{{','.join(days)}}}.tsv; sudo systemctl start gpulab-gateway-prune"
    )
    left = gateway.on_host("systemctl is-active gpulab-gateway-prune.timer && sudo ls /var/log/gpulab-gateway")
    assert days[0] not in left and days[1] in left


def test_a_full_disk_loses_records_and_no_request(gateway):
    folders = "/var/log/gpulab-gateway /var/cache/gpulab-gateway/bodies"
    inside = "sudo nsenter --mount --target $(systemctl show -P MainPID gpulab-gateway)"
    fill = "mount -t tmpfs -o size=5m,mode=777 full $f; [ -z ${f##*bodies} ] || fallocate -l 5m $f/filler"
    gateway.on_host(
        f"{inside} sh -ec 'for f in {folders}; do {fill}; done'; sudo systemctl reload gpulab-gateway; sleep 1"
    )
    try:
        assert [served_by(gateway, {"model": "chat", "x": "x" * size}) for size in (1, 10**7)] == ["chat", "chat"]
        assert "No space left" in gateway.on_host("sudo journalctl --sync; sudo journalctl -u gpulab-gateway")
    finally:
        gateway.on_host(f"{inside} umount --lazy {folders}; sudo systemctl reload gpulab-gateway; sleep 1")


def test_forty_large_bodies_take_little_memory(gateway):
    found = json.loads(gateway.on_host("python3 /opt/simulation/simulation/flood.py sk-staff chat"))
    assert found["statuses"] == [200] * 40 and found["peak_mib"] <= 512, found
    assert gateway.on_host("sudo ls /var/cache/gpulab-gateway/bodies") == ""


def test_silent_clients_are_dropped_and_shut_nobody_out(gateway):
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", gateway.port), 60)) for _ in range(300)]
        for one in silent:
            one.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\n")
        assert served_by(gateway, {"model": "chat"}) == "chat"
        assert all(one.recv(100) == b"" for one in silent)


def test_200_streams_survive_while_keys_are_added_and_revoked(gateway):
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
    assert "shutting down" in gateway.on_host("pgrep -a nginx")  # so they are still open
    assert all(one.read().endswith(b"[DONE]\n\n") for one in streams)
    assert gateway.on_host("systemctl show -P InvocationID llm-chat gpulab-gateway") == starts


def states(gateway):
    return {model["name"]: model["state"] for model in gateway.ask("/status.json").json["models"]}


def test_the_status_port_wants_its_key_and_a_silent_one_stops_no_request(gateway):
    assert gateway.on_host("curl -s -o /dev/null -w '%{http_code}' 127.0.0.1:4001") == "401"
    assert hosts.ssh(gateway.name, "cat /etc/gpulab/status.key").returncode
    gateway.on_host("sudo systemctl stop gpulab-status.socket")
    runs.eventually(lambda: states(gateway)["chat"] == "unknown")
    assert served_by(gateway, {"model": "chat"}) == "chat"
    assert gateway.run().changed and runs.eventually(lambda: states(gateway)["chat"] == "ready")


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
    places = "/etc/gpulab /var/log/gpulab* /var/cache/gpulab* /run/gpulab-gateway* /etc/systemd/system/gpulab*"
    assert hosts.ssh(gateway.name, f"ls -d {places}").stdout == ""
