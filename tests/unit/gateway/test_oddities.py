"""What few clients send, and what seldom goes wrong."""

import asyncio
import os
import socket
from unittest import mock

import aiohttp
import pytest
from aiohttp import web
from ansible_collections.gpulab.llm.plugins.module_utils._engines import ENGINES_ON_HOST
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.meter import Meter
from local_gateway import shorten
from scripted_engine import HOST
from testlab.gateway import until

CHAT, ASKED = "/v1/chat/completions", {"model": "chat"}
SIGNED = b" HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer sk-ann\r\n"


def test_a_replica_comes_back_though_systemd_did_not_answer_while_it_was_silent(lab, monkeypatch):
    def fail():
        asked.append(True)
        raise OSError

    shorten(monkeypatch, POLL_SECONDS=0.1, SILENT_SECONDS=0.7, PATIENCE_SECONDS=3)
    asked, lab.hosts[HOST].units.cpu = [], fail
    lab.engine().freeze()
    until(lambda: asked)
    lab.engine().thaw()
    assert lab.ask(CHAT, ASKED).status == 200


@pytest.mark.parametrize("users_then", [[], [{"name": "ann", "key": "sk-ann", "models": ["private"]}]])
def test_a_websocket_ends_with_its_keys_right_to_the_model(lab, users, users_then):
    async def echo(request, _):
        await (far := web.WebSocketResponse()).prepare(request)
        async for message in far:
            await far.send_str(message.data)
        return far

    async def talk():
        url, headers = f"{lab.url}/v1/realtime?model=chat", {"Authorization": "Bearer sk-ann"}
        async with aiohttp.ClientSession() as session, session.ws_connect(url, headers=headers) as near:
            await asyncio.to_thread(lab.reload, users)
            await asyncio.sleep(1.2)
            await near.send_str("still")
            assert await near.receive_str() == "still"
            await asyncio.to_thread(lab.reload, users_then)
            return (await near.receive(timeout=10)).type

    lab.engine().script = echo
    assert asyncio.run(talk()) is aiohttp.WSMsgType.CLOSED


def test_a_broken_handshake_reaches_no_engine(lab):
    reply = lab.ask("/v1/realtime?model=chat", Upgrade="websocket", Connection="Upgrade")
    assert reply.error == (400, "bad_request") and not lab.received


def test_a_tool_calls_index_is_not_taken_for_a_choice():
    meter = Meter(ENGINES_ON_HOST["llama_cpp"].api, CHAT, is_stream=True, hides_usage=False)
    for choice, call, written in [(0, 0, 10), (0, 1, 20), (0, 2, 30), (1, 0, 5)]:
        delta = b'{"finish_reason":null,"index":%d,"delta":{"tool_calls":[{"index":%d}]}}' % (choice, call)
        timings = b'{"cache_n":0,"prompt_n":1000,"predicted_n":%d}' % written
        meter.feed(b'data: {"choices":[%s],"timings":%s}\n\n' % (delta, timings))
    assert meter.tokens == (2000, 35)


@pytest.mark.parametrize("members", [{"stream": "1"}, {"stream": True, "stream_options": {"include_usage": "false"}}])
def test_no_spelling_turns_the_counts_of_a_stream_off(lab, members):
    lab.ask(CHAT, {**ASKED, **members})
    assert b'"include_usage":true' in lab.received[0].content


def test_what_the_agent_finds_too_long_is_not_sent_again(lab, monkeypatch):
    shorten(monkeypatch, PATIENCE_SECONDS=1)
    assert lab.ask("/v1/" + ":" * 3000, ASKED).error == (414, "bad_request")


def test_a_small_body_without_a_length_takes_no_file(lab):
    assert lab.ask(CHAT, iter([b'{"model":', b'"chat"}'])).status == 200 and not lab.bodies_written()


def test_a_large_body_without_a_length_counts_as_large(lab, monkeypatch):
    pieces = [b'{"model":"chat","x":"', *[b"%d" % n * 30_000 for n in range(10)], b'"}']
    assert lab.ask(CHAT, iter(pieces)).status == 200 and lab.received[0].content.startswith(b"".join(pieces)[:-1])
    shorten(monkeypatch, LARGE_BODIES_OF_A_KEY=0)
    assert (lab.ask(CHAT, iter(pieces)).status, lab.ask(CHAT, iter([b'{"model":"chat"}'])).status) == (429, 200)


def test_a_body_that_cannot_be_read_back_fails_at_once(lab):
    with mock.patch.object(os, "pread", side_effect=[b'{"model":"chat"}', OSError()]):
        assert lab.ask(CHAT, {**ASKED, "x": "x" * 200_000}).error == (502, "request_failed")


def test_a_line_break_after_the_body_cuts_no_answer(lab, monkeypatch):
    async def slowly(*_):
        await asyncio.sleep(1.5)
        return web.json_response({})

    shorten(monkeypatch, HEADER_SECONDS=0.5)
    lab.engine().script = slowly
    with socket.create_connection(("127.0.0.1", lab.port), timeout=10) as client:
        client.sendall(b"POST " + CHAT.encode() + SIGNED + b'Content-Length: 16\r\n\r\n{"model":"chat"}')
        until(lambda: lab.received)
        client.sendall(b"\r\n")
        assert client.recv(15) == b"HTTP/1.1 200 OK"


def test_the_head_of_the_usage_has_no_body(lab):
    with socket.create_connection(("127.0.0.1", lab.port), timeout=10) as client:
        client.sendall(b"HEAD /usage.json" + SIGNED + b"Connection: close\r\n\r\n")
        assert client.makefile("rb").read().partition(b"\r\n\r\n")[2] == b""
