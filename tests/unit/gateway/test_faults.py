"""Strangers, silent hosts and hostile keys. These tests speak only HTTP."""

import asyncio
import http.client
import json
import socket
import time

import aiohttp
import pytest
from aiohttp import web
from local_gateway import HOST, shorten
from scripted_engine import MODELS_KEY, Engine, Entry, stream
from testlab.gateway import Reply, until

CHAT, ASKED = "/v1/chat/completions", {"model": "chat"}
TWINS = {"a": [Entry("chat")], "b": [Entry("chat")]}
LLAMA = {HOST: [Entry("chat", engine="llama_cpp")]}


@pytest.fixture
def hasty(monkeypatch):
    shorten(monkeypatch, POLL_SECONDS=0.2, SILENT_SECONDS=2, ACCEPT_SECONDS=0.5, PATIENCE_SECONDS=1)
    shorten(monkeypatch, SKIP_SECONDS=1)


def answering(content, **options):
    async def script(*_):
        return web.json_response(content, **options)

    return script


def recorded(lab):
    return until(lambda: lab.ask("/usage.json").json["rows"])[0]


def events(*contents):
    return [f"data: {json.dumps(one, separators=(',', ':'))}\n\n".encode() for one in contents]


def test_a_program_that_takes_a_models_port_gets_neither_a_key_nor_a_prompt(hasty, lab):
    lab.engine().stop()  # and its unit has yet to notice
    taken = []
    stranger = Engine(lab.run, "stranger", ["chat"], taken, lab.engine().port)
    stranger.key = None
    assert lab.ask(CHAT, ASKED).status == 503 and taken == []


def test_nothing_crosses_the_network_to_a_host_in_clear(lab):
    assert lab.ask(CHAT, {**ASKED, "prompt": "A SECRET PLAN"}).status == 200
    seen = lab.hosts[HOST].wire.seen
    assert seen and not any(word in seen for word in (b"SECRET", MODELS_KEY.encode(), b"I am", b"HTTP"))


def test_outdated_weights_get_no_request_while_current_ones_are_ready(hasty, lab_of):
    lab = lab_of(**TWINS)
    lab.hosts["a"].change("chat", weights="second")
    assert {lab.ask(CHAT, ASKED).json["served_by"] for _ in range(8)} == {"chat on a"}
    lab.hosts["a"].change("chat", state="down")
    assert lab.ask(CHAT, ASKED).json["served_by"] == "chat on b"


def test_requests_pass_over_a_frozen_replica(hasty, lab_of):
    lab = lab_of(**TWINS)
    lab.engine(host="a").freeze()
    assert {lab.ask(CHAT, ASKED).json["served_by"] for _ in range(4)} == {"chat on b"}
    lab.engine(host="a").thaw()
    until(lambda: lab.ask(CHAT, ASKED).json["served_by"] == "chat on a")
    assert [one.model for one in lab.received].count("chat on a") == 1  # none was sent twice


def test_requests_pass_over_a_silent_host(hasty, lab_of):
    lab = lab_of(**TWINS)
    assert len({lab.ask(CHAT, ASKED).json["served_by"] for _ in range(2)}) == 2  # so a connection to it is kept
    lab.hosts["a"].wire.is_cut = True
    assert {lab.ask(CHAT, ASKED).json["served_by"] for _ in range(4)} == {"chat on b"}
    lab.hosts["a"].wire.is_cut = False
    until(lambda: lab.ask(CHAT, ASKED).json["served_by"] == "chat on a")
    assert [one.model for one in lab.received].count("chat on a") == 2


@pytest.mark.parametrize("silent", ["host", "replica"])
def test_open_requests_end_when_their_host_or_replica_falls_silent(hasty, lab, silent):
    streamed, plain = lab.open(CHAT, {**ASKED, "stream": True}, X_Hold=1), lab.send(CHAT, ASKED, X_Hold=1)
    until(lambda: lab.engine().open == 2)
    if silent == "host":
        lab.hosts[HOST].wire.is_cut = True
    else:
        lab.engine().freeze()
    with pytest.raises(http.client.IncompleteRead):
        streamed.read()
    assert Reply(plain.getresponse()).error == (502, "request_failed")
    until(lambda: recorded(lab)["errors"] == 2)
    state = {"host": "unknown", "replica": "unresponsive"}[silent]
    until(lambda: lab.ask("/status.json").json["models"][0]["state"] == state)


def test_clients_that_give_up_on_a_model_that_is_down_free_their_places(lab, monkeypatch):
    shorten(monkeypatch, PATIENCE_SECONDS=600)
    lab.engine().stop()
    lab.hosts[HOST].change("chat", state="down")
    waiting = [lab.send(CHAT, ASKED, key="sk-two") for _ in range(2)]
    until(lambda: lab.ask(CHAT, {"model": "private"}, key="sk-two").status == 429)
    time.sleep(1.5)  # past their first try, so that they only wait
    assert lab.ask(CHAT, {"model": "private"}, key="sk-two").status == 429
    for connection in waiting:
        connection.close()
    assert any(lab.ask(CHAT, {"model": "private"}, key="sk-two").status == 200 or time.sleep(0.1) for _ in range(100))


def test_an_upload_past_the_rate_is_refused_before_any_room_is_taken(lab):
    assert [lab.ask(CHAT, ASKED, key="sk-slow").status for _ in range(3)] == [200] * 3
    before = lab.bodies_written()
    assert lab.ask(CHAT, b"", key="sk-slow", Content_Length=60_000_000).status == 429
    assert lab.bodies_written() - before < 1_000_000


def test_a_client_asks_only_for_the_days_of_usage_that_it_lacks(lab):
    days = [time.strftime("%F", time.gmtime(time.time() - age * 86400)) for age in (2, 1)]
    for day in days:
        (lab.usage_folder / f"{day}.tsv").write_text("1\t1\tann\tchat\t200\t5\t5\n")
    for key in ("sk-default", "sk-ann"):
        assert [row["day"] for row in lab.ask("/usage.json", key=key).json["rows"]] == days
        assert [row["day"] for row in lab.ask(f"/usage.json?since={days[1]}", key=key).json["rows"]] == days[1:]


def test_a_long_stream_passes_in_little_memory(lab):
    async def endless(request, _):
        return await stream(request, (b"data: %s\n\n" % (b"x" * 2**14) for _ in range(44 * 64)))

    lab.engine().script = endless
    with lab.growth_of_memory() as grown:
        response, size = lab.open(CHAT, {**ASKED, "stream": True}), 0
        time.sleep(0.3)  # a client that is slower than the engine
        while piece := response.read(2**18):
            size += len(piece)
    assert size > 44 * 2**20 and grown[0] < 16 * 2**20


def test_a_lab_may_have_2048_models_and_64_replicas_of_a_name(lab_of):
    some = {"state": "asleep", "on_demand": True}
    lab = lab_of(**{HOST: [Entry(f"m{number}", ("chat",) if number < 64 else (), **some) for number in range(2048)]})
    assert len(lab.ask("/v1/models").json["data"]) == 2048 - 63
    assert lab.ask(CHAT, ASKED).status == lab.ask(CHAT, {"model": "m2047"}).status == 200


@pytest.fixture
def storing(lab_of):
    """Replicas that store responses as vLLM does."""
    lab = lab_of(**TWINS)
    for engine in (lab.engine(host="a"), lab.engine(host="b")):

        async def script(request, got, engine=engine, stored=set()):  # noqa: B006
            asked = got.body if got.path == "/v1/responses" else {"previous_response_id": got.path.split("/")[3]}
            if (earlier := asked.get("previous_response_id")) and earlier not in stored:
                return web.json_response({"error": {"code": "the engine's"}}, status=404)
            stored.add(new := asked.get("request_id", f"resp_{len(lab.received)}"))
            return web.json_response({"id": new, "served_by": engine.label})

        engine.script = script
    return lab


def uses_of(response_id):
    path = f"/v1/responses/{response_id}"
    following = ("/v1/responses", {**ASKED, "previous_response_id": response_id}, "POST")
    return [
        following,
        (path, None, "GET"),
        (path, ASKED, "GET"),
        (f"{path}/cancel", None, "POST"),
        (path, None, "DELETE"),
    ]


def test_a_stored_response_is_reached_on_its_own_replica(storing):
    made = storing.ask("/v1/responses", ASKED).json
    for path, body, method in uses_of(made["id"]) * 2:
        assert storing.ask(path, body, method=method).json.get("served_by") == made["served_by"], (method, path)
    until(lambda: recorded(storing)["requests"] == 11)


def test_a_stored_response_is_for_its_owner_alone(storing):
    made = storing.ask("/v1/responses", ASKED).json
    for key in ("sk-ann", "sk-default"):
        for path, body, method in uses_of(made["id"]):
            assert storing.ask(path, body, method=method, key=key).error == (404, "response_not_found")
    assert len(storing.received) == 1
    assert storing.ask("/v1/responses", {**ASKED, "request_id": made["id"]}, key="sk-ann").json["id"] != made["id"]


def test_routes_without_a_model_and_other_methods_reach_no_engine(lab):
    for path in ("/v1/files", "/v1/files/file-1", "/v1/fault_tolerance/apply"):
        assert lab.ask(path).error == lab.ask(path, ASKED).error == (404, "route_not_found")
    assert lab.ask(CHAT, ASKED, method="GET").error == (405, "method_not_allowed") and lab.received == []


def test_a_websocket_passes_and_is_counted(lab):
    async def echo(request, _):
        await (far := web.WebSocketResponse()).prepare(request)
        await far.send_bytes((await far.receive()).data[::-1])
        await far.send_json({"said": (await far.receive()).data, "usage": {"input_tokens": 7, "output_tokens": 2}})
        await far.close(code=4001)
        return far

    async def talk(model, key):
        url, headers = f"{lab.url}/v1/realtime?model={model}", {"Authorization": f"Bearer {key}"}
        async with aiohttp.ClientSession() as session, session.ws_connect(url, headers=headers) as near:
            await near.send_bytes(b"abc")
            await near.send_str("\u00e9")
            return await near.receive_bytes(), (await near.receive_json())["said"], (await near.receive()).data

    lab.engine().script = echo
    assert asyncio.run(talk("chat", "sk-staff")) == (b"cba", "\u00e9", 4001)
    assert (recorded(lab)["prompt_tokens"], recorded(lab)["completion_tokens"]) == (7, 2)
    for model, key, status in [("chat", "sk-wrong", "401"), ("private", "sk-class", "404")]:
        with pytest.raises(aiohttp.WSServerHandshakeError, match=status):
            asyncio.run(talk(model, key))
    assert len(lab.received) == 1


def test_only_an_admin_is_told_why_a_load_has_failed(lab):
    error = {"error": {"message": "chat cannot be loaded. train.py (pid 4711) holds it.", "code": "model_load_failed"}}
    lab.engine().script = answering(
        error, status=503, headers={"X-Gpulab-Refusal": json.dumps(error), "Retry-After": "9"}
    )
    reply = lab.ask(CHAT, ASKED)
    assert reply.error == (503, "model_load_failed") and reply.headers["Retry-After"] == "9"
    assert b"4711" not in reply.body and b"4711" in lab.ask(CHAT, ASKED, key="sk-default").body


def test_a_stream_for_several_prompts_is_counted_whole(lab_of):
    async def script(request, _):
        usage = {"completion_tokens": 4, "prompt_tokens": 5}
        last = [
            {"choices": [{"index": n}], "usage": usage, "timings": {"prompt_n": 5, "predicted_n": 4}} for n in (1, 0, 2)
        ]
        return await stream(request, [*events(*last), b"data: [DONE]\n\n"])

    lab = lab_of(**LLAMA)
    lab.engine().script = script
    lab.ask("/v1/completions", {**ASKED, "stream": True, "prompt": ["a", "b", "c"]})
    assert (recorded(lab)["prompt_tokens"], recorded(lab)["completion_tokens"]) == (15, 12)


@pytest.mark.parametrize("how", ["a crash", "an event"])
def test_a_stream_that_fails_is_recorded_as_an_error(lab, how):
    async def script(request, _):
        response = await stream(request, events({"choices": [{}]}), pause=0.05)
        if how == "a crash":
            request.transport.close()
        await response.write(*events({"error": {"message": "The engine is dead."}}))
        return response

    lab.engine().script = script
    response = lab.open(CHAT, {**ASKED, "stream": True})
    if how == "a crash":
        with pytest.raises(http.client.IncompleteRead):
            response.read()
    assert recorded(lab)["errors"] == 1


def test_a_request_that_reaches_the_limit_of_time_is_not_to_be_sent_again(monkeypatch, lab_of):
    shorten(monkeypatch, ENGINE_SECONDS=1)
    lab = lab_of(**TWINS)
    reply = lab.ask(CHAT, ASKED, X_Hold=1)
    assert reply.error == (504, "request_timeout") and reply.headers["X-Should-Retry"] == "false"
    assert len(lab.received) == 1


def test_connections_that_trickle_to_a_hosts_port_hide_nothing_of_it(lab):
    idlers = [socket.create_connection(("127.0.0.1", lab.hosts[HOST].port)) for _ in range(20)]
    for one in idlers:
        one.sendall(b"\x16\x03\x01")
    assert lab.ask("/status.json", key="sk-default").json["hosts"][0]["state"] == "ok"
    assert lab.ask(CHAT, ASKED).status == 200


def test_a_text_that_is_too_long_to_embed_is_the_clients_fault(lab_of):
    message = "input (602 tokens) is too large to process. increase the physical batch size (current batch size: 512)"
    lab = lab_of(**LLAMA)
    lab.engine().script = answering({"error": {"code": 500, "message": message}}, status=500)
    reply = lab.ask("/v1/embeddings", ASKED)
    assert reply.error == (400, "context_length_exceeded") and b"602 tokens" in reply.body


def test_no_header_makes_an_engine_write_on_or_serve_a_key_first(lab_of):
    lab = lab_of(**{HOST: [Entry("chat", engine="llama_cpp"), Entry("private")]})
    lab.ask(CHAT, ASKED, X_Conversation_Id="1", X_Own="kept")
    lab.ask(CHAT, {"model": "private", "priority": -5}, X_Vllm_Priority=-5)
    assert "X-Conversation-Id" not in lab.received[0].headers and lab.received[0].headers["X-Own"] == "kept"
    assert "X-Vllm-Priority" not in lab.received[1].headers and lab.received[1].body["priority"] == 0


def test_each_key_has_its_own_cache_in_vllm(lab):
    def salt(key, **more):
        lab.ask(CHAT, {**ASKED, **more}, key=key)
        return lab.received[-1].body["cache_salt"]

    own = salt("sk-staff")
    assert salt("sk-staff") == own and len({own, salt("sk-ann"), salt("sk-ann", cache_salt=own)}) == 3
    assert salt("sk-staff", cache_salt="a") != own


def test_llama_cpp_tells_no_key_an_exact_count_of_cached_tokens(lab_of):
    def seen(cached):
        left = 1000 - cached
        timings = {"cache_n": cached, "prompt_n": left, "prompt_ms": 50.0, "predicted_n": 1}
        timings |= {"prompt_per_token_ms": 50 / left, "prompt_per_second": left / 0.05}
        counts = [
            {"usage": {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": cached}}, "timings": timings},
            {"response": {"usage": {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": cached}}}},
            {"message": {"usage": {"cache_read_input_tokens": cached, "input_tokens": left}}},
        ]
        lab.engine().script = answering(counts)
        return lab.ask(CHAT, ASKED).json

    lab = lab_of(**LLAMA)
    assert seen(300) == seen(301) == seen(511) != seen(513)
    assert seen(300)[0]["usage"] == {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 256}}
    lab.ask("/completion", {**ASKED, "return_progress": True, "response_fields": ["content", "timings/cache_n"]})
    assert lab.received[-1].body == {**ASKED, "return_progress": False, "response_fields": ["content", "timings"]}
