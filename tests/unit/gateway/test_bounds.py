"""Past each limit, the gateway refuses."""

import contextlib
import json
import socket

import pytest
from local_gateway import shorten
from scripted_engine import stream
from testlab.gateway import Reply, until

CHAT, ASKED = "/v1/chat/completions", {"model": "chat"}


def is_closed(client):
    with contextlib.suppress(ConnectionError):
        return client.recv(100) == b""
    return True


@pytest.mark.parametrize("padding", [0, 2**20])
def test_nesting(lab, padding):
    def status(depth):
        nested = '{"a":' * (depth - 1) + '"[\\"{"' + "}" * (depth - 1)
        return lab.ask(CHAT, f'{{"model":"chat","x":"{"[" * padding}","y":{nested}}}'.encode())

    assert status(900).status == 200 and b"more than 900 levels" in status(901).body and status(10**5).status == 400


def test_a_body_without_a_length(lab, monkeypatch):
    shorten(monkeypatch, BODY_BYTES=2**17)
    assert lab.ask(CHAT, iter([b" " * 2**16] * 2 + [b"{}"])).error == (413, "request_too_large")


def test_a_body_that_stops_coming(lab, monkeypatch):
    shorten(monkeypatch, BODY_SECONDS=0.2)
    assert lab.ask(CHAT, b"{", Content_Length=100).error == (408, "bad_request")


@pytest.mark.parametrize("after_a_request", [False, True])
def test_headers_that_stop_coming(lab, monkeypatch, after_a_request):
    shorten(monkeypatch, IDLE_SECONDS=600, HEADER_SECONDS=1)
    connection = lab.connect()
    connection.connect()
    assert not after_a_request or lab.ask("/health", over=connection).status == 200
    connection.sock.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\n")
    assert is_closed(connection.sock)


def test_headers_that_never_end(lab, monkeypatch):
    shorten(monkeypatch, IDLE_SECONDS=600, HEADER_SECONDS=600)
    with socket.create_connection(("127.0.0.1", lab.port), 30) as client:
        client.sendall(b"GET / HTTP/1.1\r\n" + b"X: %s\r\n" % (b"x" * 7000) * 10)
        assert is_closed(client)


def test_a_client_that_stops_reading(lab, monkeypatch):
    async def endless(request, _):
        return await stream(request, iter(lambda: b"data: %s\n\n" % (b"x" * 2**16), None))

    shorten(monkeypatch, READING_SECONDS=0.5)
    lab.engine().script = endless
    response = lab.open(CHAT, {**ASKED, "stream": True})
    assert until(lambda: not lab.engine().open) and response.status == 200


@pytest.mark.parametrize(
    ("limit", "size", "others"),
    [("REQUESTS_OF_A_KEY", 0, 200), ("LARGE_BODIES_OF_A_KEY", 2**17, 200), ("REQUESTS", 0, 429)],
)
def test_open_requests(lab, monkeypatch, limit, size, others):
    shorten(monkeypatch, **{limit: 2})
    body = json.dumps({**ASKED, "x": "x" * size}).encode()
    held = [lab.send(CHAT, body, X_Hold=1) for _ in range(2)]
    until(lambda: lab.engine().open == 2)
    assert lab.ask(CHAT, body).error == (429, "rate_limit_exceeded")
    assert lab.ask(CHAT, body, key="sk-ann").status == others
    lab.engine().release()
    assert [Reply(one.getresponse()).status for one in held] == [200, 200] and lab.ask(CHAT, body).status == 200


def test_connections(lab, monkeypatch):
    shorten(monkeypatch, CONNECTIONS=3, HEADER_SECONDS=600, IDLE_SECONDS=600)
    clients = [lab.connect() for _ in range(3)]
    assert [lab.ask("/health", over=one).status for one in clients] == [200] * 3
    with socket.create_connection(("127.0.0.1", lab.port), 30) as client:
        assert is_closed(client)
