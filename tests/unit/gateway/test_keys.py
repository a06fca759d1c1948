"""Whom the gateway lets in, and what each key may use and see. These tests speak only HTTP."""

import datetime
import hashlib
import itertools

import pytest
from local_gateway import HOST, local_gateway
from scripted_engine import MODELS_KEY
from testlab.gateway import until

ADMINS, OTHERS = ["sk-default", "sk-ops"], ["sk-class", "sk-staff", "sk-none"]
READS = ["/v1/models", "/v1/models/chat", "/status.json", "/usage.json", "/metrics"]
WRITES = ["/v1/chat/completions", "/v1/messages", "/v1/embeddings", "/completion", "/tokenize", "/unknown"]
ROUTES = [
    "/v1/chat/completions", "/v1/completions", "/v1/embeddings", "/v1/responses", "/v1/messages",
    "/v1/messages/count_tokens", "/v1/rerank", "/rerank", "/v2/rerank", "/score", "/classify", "/pooling", "/tokenize",
    "/detokenize", "/infill",
]  # fmt: skip
SHUT = [
    "/v1/load_lora_adapter", "/v1/unload_lora_adapter", "/v1//load_lora_adapter", "/v1/%6coad_lora_adapter", "/sleep",
    "/v1/../sleep", "/v1/%2e%2e/props", "/reset_prefix_cache", "/collective_rpc", "/props", "/slots/0", "/tools",
    "/lora-adapters", "/models/load", "/v1/stream", "/v1/streams/lookup", "/v1/load_lora_adapter/", "/models", "/host",
]  # fmt: skip
OPS_HASH = hashlib.sha256(b"sk-ops").hexdigest()


def day(from_today):
    return (datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=from_today)).date().isoformat()


@pytest.fixture(scope="module")
def gateway():
    users = [
        {"name": "class", "key": "sk-class", "models": ["chat"]},
        {"name": "staff", "key": "sk-staff", "expires": day(1)},
        {"name": "none", "key": "sk-none", "models": [], "admin": False},
        {"name": "near", "key": "sk-near", "models": ["private-too", "priv"]},
        {"name": "ops", "key_sha256": OPS_HASH, "admin": True},
        {"name": "gone", "key": "sk-gone", "expires": day(-1)},
        {"name": "former", "key": "sk-former", "expires": day(-1), "admin": True},
        {"name": "slow", "key": "sk-slow", "requests_per_minute": 1},
        {"name": "ann", "key": "sk-ann"},
        {"name": "anna", "key": "sk-anna"},
    ]
    with local_gateway(users, "sk-default") as started:
        yield started


@pytest.fixture(autouse=True)
def _nothing_received(gateway):
    gateway.received.clear()


def chat(gateway, model, key=None, padding=0, **options):
    return gateway.ask("/v1/chat/completions", {"padding": "x" * padding, "model": model}, key=key, **options)


@pytest.mark.parametrize("headers", [{"Authorization": "Bearer sk-staff"}, {"X-Api-Key": "sk-staff"}])
def test_a_right_key_reaches_the_model_that_it_names_and_goes_no_further(gateway, headers):
    reply = chat(gateway, "private", **headers)
    assert reply.json["choices"][0]["message"]["content"] == "I am private"
    assert "sk-staff" not in str(gateway.received) and MODELS_KEY not in f"{reply.headers}{reply.body}"


@pytest.mark.parametrize(
    "key", [None, "sk-wrong", "sk-staf", "sk-staff0", "SK-STAFF", OPS_HASH, MODELS_KEY, "sk-gone", "sk-former"]
)
@pytest.mark.parametrize("header", ["Authorization", "X-Api-Key"])
def test_a_missing_wrong_or_expired_key_opens_no_route(gateway, key, header):
    headers = {header: f"Bearer {key}" if header == "Authorization" else key} if key else {}
    statuses = {path: gateway.ask(path, key=None, **headers).status for path in READS}
    statuses |= {path: gateway.ask(path, {"model": "chat"}, key=None, **headers).status for path in WRITES}
    assert statuses == dict.fromkeys([*READS, *WRITES], 401)
    assert gateway.received == []


def test_only_the_owner_of_an_expired_key_is_told_its_last_day(gateway):
    assert "last day" in chat(gateway, "chat", "sk-gone").json["error"]["message"]
    assert "last day" not in chat(gateway, "chat", "sk-wrong").json["error"]["message"]


@pytest.mark.parametrize(
    ("key", "allowed"), [("sk-staff", ["chat", "private"]), ("sk-class", ["chat"]), ("sk-none", []), ("sk-near", [])]
)
def test_a_model_that_is_not_in_a_users_list_does_not_exist_for_them(gateway, key, allowed):
    assert [model["id"] for model in gateway.ask("/v1/models", key=key).json["data"]] == allowed
    assert [model["name"] for model in gateway.ask("/status.json", key=key).json["models"]] == allowed
    for model in ("chat", "private"):
        replies = [chat(gateway, model, key), chat(gateway, model, key, padding=200_000)]
        replies.append(gateway.ask(f"/v1/models/{model}", key=key))
        assert [reply.status for reply in replies] == [200 if model in allowed else 404] * 3
    assert sorted({request.model for request in gateway.received}) == allowed


def test_a_user_sees_their_own_usage_and_an_admin_sees_everyones(gateway):
    def usage(key):
        rows = gateway.ask("/usage.json", key=key).json["rows"]
        return {(row["user"], row["model"], row["prompt_tokens"]) for row in rows}

    anns, annas = {("ann", "chat", 11)}, {("anna", "private", 11)}
    assert (chat(gateway, "chat", "sk-ann").status, chat(gateway, "private", "sk-anna").status) == (200, 200)
    until(lambda: anns | annas <= usage("sk-ops"))  # a record follows its answer
    assert (usage("sk-ann"), usage("sk-anna")) == (anns, annas)
    assert all(anns | annas <= usage(key) for key in ADMINS)


@pytest.mark.parametrize("key", [*ADMINS, *OTHERS])
def test_only_an_admin_sees_the_hosts_and_the_metrics(gateway, key):
    status, metrics, is_admin = gateway.ask("/status.json", key=key), gateway.ask("/metrics", key=key), key in ADMINS
    assert (status.json["user"]["admin"], metrics.status) == (is_admin, 200 if is_admin else 403)
    for reply in (status, metrics):
        assert (HOST.encode() in reply.body) == is_admin
        assert b"sk-" not in reply.body


@pytest.mark.parametrize("path", ["/users.json", "/hosts.json", "/key.pem", "/page/../key.pem", "/page/%2e%2e/key.pem"])
def test_no_key_opens_the_gateways_own_files(gateway, path):
    assert [gateway.ask(path, key=key).status for key in (None, "sk-ops")] == [401, 404]


def test_each_key_against_each_route_and_model(gateway):
    may_use = {**dict.fromkeys([*ADMINS, "sk-staff"], ("chat", "private")), "sk-class": ("chat",), "sk-none": ()}
    refused = [None, "sk-wrong", "sk-gone", MODELS_KEY, OPS_HASH]
    for key, path, name in itertools.product([*may_use, *refused], ROUTES, ["chat", "private", "nothing"]):
        reply = gateway.ask(path, {"model": name}, key=key)
        if name in may_use.get(key, ()):
            assert (reply.json["path"], reply.json["served_by"]) == (path, name)
        else:
            assert reply.error == ((401, "invalid_api_key") if key in refused else (404, "model_not_found"))


def test_a_hidden_model_gets_the_answer_of_a_missing_one(gateway):
    hidden, missing = (chat(gateway, name, "sk-class").body for name in ("private", "nothing"))
    assert hidden.replace(b"private", b"nothing") == missing


def test_one_right_key_is_enough_where_a_client_sends_both_headers(gateway):
    assert chat(gateway, "chat", "sk-wrong", X_Api_Key="sk-class").status == 200
    assert "sk-class" not in str(gateway.received)


@pytest.mark.parametrize("path", SHUT)
def test_routes_that_administer_an_engine_stay_shut(gateway, path):
    for body in (None, {"model": "chat"}):
        assert gateway.ask(path, body, key="sk-ops").error == (404, "route_not_found")
    assert gateway.received == []


def test_a_rate_holds_for_its_key_alone(gateway):
    assert [chat(gateway, "chat", key).status for key in ("sk-slow", "sk-slow", "sk-staff")] == [200, 429, 200]


def test_the_lists_of_models_give_their_features(gateway):
    listed, status = (gateway.ask(path, key="sk-class").json for path in ("/v1/models", "/status.json"))
    assert listed["data"][0]["features"] == status["models"][0]["features"] == ["tools"]
