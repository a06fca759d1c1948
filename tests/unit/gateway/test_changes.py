"""Reloads, handovers, restarts and a full disk."""

import asyncio
import os
import socket
import ssl
import time

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.events import lent_text
from local_gateway import HOST, certificate_in, services, shorten
from scripted_engine import Entry
from testlab.gateway import Reply, until

CHAT, ASKED = "/v1/chat/completions", {"model": "chat"}
STREAM = {**ASKED, "stream": True}


def begin(lab, coroutine):
    async def start():
        return asyncio.ensure_future(coroutine)

    return lab.run(start())


def is_whole(lab, *streams):
    lab.engine().release()
    return all(one.read().endswith(b"[DONE]\n\n") for one in streams)


def test_a_reload_revokes_a_key_on_its_open_connection_and_keeps_streams_and_counts(lab, users):
    streams, kept = [lab.open(CHAT, STREAM, key="sk-two", X_Hold=1) for _ in range(2)], lab.connect()
    assert lab.ask(CHAT, ASKED, over=kept).status == 200
    lab.reload([*users[1:], {"name": "new", "key": "sk-new"}])
    assert [lab.ask(CHAT, ASKED, key=key, over=kept).status for key in ("sk-staff", "sk-new")] == [401, 200]
    assert lab.ask(CHAT, ASKED, key="sk-two").status == 429 and is_whole(lab, *streams)


def test_a_host_that_is_dropped_finishes_its_answers(lab, users):
    stream = lab.open(CHAT, STREAM, X_Hold=1)
    lab.reload(users, hosts=[])
    assert lab.ask(CHAT, ASKED).error == (404, "model_not_found") and is_whole(lab, stream)


def test_broken_files_leave_the_gateway_as_it_was(lab):
    (lab.folder / "etc" / services.USERS_FILE).write_text("{")
    with pytest.raises(ValueError, match="truncated"):
        lab.run(lab.gateway.load())
    assert lab.ask(CHAT, ASKED).status == 200


def test_both_programs_hand_over_without_losing_a_request(lab, monkeypatch):
    shorten(monkeypatch, HEADER_SECONDS=1, IDLE_SECONDS=2, POLL_SECONDS=0.2)
    kept = lab.connect()
    assert lab.ask(CHAT, ASKED, over=kept).status == 200
    stream = lab.open(CHAT, STREAM, X_Hold=1, Connection="close")
    retiring = [begin(lab, one.retire()) for one in (lab.hosts[HOST].start_agent(), lab.start_gateway())]
    last = lab.ask(CHAT, ASKED, over=kept)
    assert (last.status, last.headers["Connection"]) == (200, "close")
    assert lab.ask(CHAT, ASKED, over=kept).status == 200 and not any(one.done() for one in retiring)
    assert is_whole(lab, stream)
    until(lambda: all(one.done() for one in retiring))


def test_an_agent_that_is_stopped_finishes_its_answers_first(monkeypatch, lab_of):
    shorten(monkeypatch, POLL_SECONDS=0.2, SILENT_SECONDS=1.5)
    lab = lab_of()
    stream, stopping = lab.open(CHAT, STREAM, X_Hold=1), begin(lab, lab.hosts[HOST].agent.stop())
    time.sleep(2)
    assert not stopping.done() and is_whole(lab, stream) and until(stopping.done)


def test_a_request_waits_for_as_long_as_its_model_says_that_it_will_be_back(monkeypatch, lab_of):
    shorten(monkeypatch, PATIENCE_SECONDS=0.2)
    lab = lab_of()
    lab.hosts[HOST].change("chat", state="down")
    assert lab.ask(CHAT, ASKED).error == (503, "model_unavailable")
    lab.hosts[HOST].change("chat", state="loading", back_within=60)
    waiting = lab.send(CHAT, ASKED)
    time.sleep(1.2)
    lab.hosts[HOST].change("chat", state="ready", back_within=0)
    assert Reply(waiting.getresponse()).status == 200


def test_a_model_that_refuses_its_key_is_passed_over_and_is_not_the_clients_fault(lab_of):
    lab = lab_of(a=[Entry("chat")], b=[Entry("chat")])
    lab.engine(host="a").key = "sk-older"
    assert {lab.ask(CHAT, ASKED).json["served_by"] for _ in range(3)} == {"chat on b"}
    lab.engine(host="b").key = "sk-older"
    assert lab.ask(CHAT, ASKED).error == (503, "backend_key_refused")


def test_a_loaded_replica_goes_first_and_only_one_sleeper_is_woken(lab_of):
    lab = lab_of(**{name: [Entry("chat", state="asleep", on_demand=True)] for name in "abc"})
    streams = [lab.open(CHAT, STREAM, X_Hold=1) for _ in range(4)]
    assert {one.model for one in lab.received} == {"chat on a"} and streams
    lab.hosts["c"].change("chat", state="ready")
    assert {lab.ask(CHAT, ASKED).json["served_by"] for _ in range(3)} == {"chat on c"}


@pytest.mark.parametrize("accepts", [True, False], ids=["it accepts", "it computes"])
def test_a_long_prompt_is_not_silence(monkeypatch, lab_of, accepts):
    shorten(monkeypatch, POLL_SECONDS=0.2, SILENT_SECONDS=1.5)
    lab = lab_of()
    waiting = lab.send(CHAT, ASKED, X_Hold=1)
    until(lambda: lab.engine().open)
    if not accepts:
        lab.hosts[HOST].units.cpu = time.monotonic
        lab.engine().freeze()
    time.sleep(2.5)
    lab.engine().release()
    assert Reply(waiting.getresponse()).status == 200


def test_a_new_gateway_remembers_a_host_that_is_off_and_its_outdated_weights(monkeypatch, lab_of):
    shorten(monkeypatch, ACCEPT_SECONDS=0.5)
    lab = lab_of(a=[Entry("chat")], b=[Entry("chat"), Entry("other")])
    lab.hosts["b"].wire.is_cut = True
    lab.hosts["a"].change("chat", weights="second")
    lab.run(lab.gateway.stop())
    lab.start_gateway()
    assert {"name": "other", "state": "unknown"}.items() <= lab.ask("/status.json").json["models"][1].items()
    lab.hosts["b"].wire.is_cut = False
    until(lambda: "On b, chat has outdated weights" in lab.findings())
    assert {lab.ask(CHAT, ASKED).json["served_by"] for _ in range(4)} == {"chat on a"}
    assert lab.findings(current={"b": ["chat"]}) == ""
    assert len({lab.ask(CHAT, ASKED).json["served_by"] for _ in range(4)}) == 2


def test_a_full_disk_loses_no_record_until_the_buffer_is_full(lab, monkeypatch):
    shorten(monkeypatch, UNWRITTEN_RECORDS=3)
    days = [lab.usage_folder / time.strftime("%F.tsv", time.gmtime(time.time() + late)) for late in (0, 600)]
    for day in set(days):
        day.symlink_to("/dev/full")
    assert [lab.ask(CHAT, ASKED).status for _ in range(3)] == [200] * 3
    until(lambda: "No space left on device. 3 wait in memory" in lab.findings())
    assert "lost" not in lab.findings() and lab.ask(CHAT, ASKED).status == 200
    until(lambda: "has lost 1 records" in lab.findings())
    for day in set(days):
        day.unlink()
    until(lambda: "No space" not in lab.findings())
    assert sum(row["requests"] for row in lab.ask("/usage.json").json["rows"]) == 3


def test_without_a_disk_a_few_large_bodies_wait_in_ram(lab, monkeypatch):
    shorten(monkeypatch, LARGE_BODIES_IN_RAM=1)
    os.rmdir(lab.bodies_folder)
    stream = lab.open(CHAT, {**STREAM, "x": "x" * 2**20}, X_Hold=1)
    assert lab.ask(CHAT, {**ASKED, "x": "x" * 2**17}).status == 429 and lab.ask(CHAT, ASKED).status == 200
    assert is_whole(lab, stream)


def test_an_agent_answers_only_the_gateways_that_it_was_handed(lab_of):
    def answer(folder):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if folder:
            context.load_cert_chain(folder / services.CERTIFICATE_FILE, folder / services.KEY_FILE)
        with context.wrap_socket(socket.create_connection(("127.0.0.1", host.port), 30)) as client:
            try:
                client.sendall(b"GET /models HTTP/1.0\r\n\r\n")
                return client.recv(12)
            except OSError:
                return b""

    lab = lab_of(a=[Entry("chat")], b=[])
    host = lab.hosts["a"]
    assert [answer(one) for one in (lab.folder / "etc", lab.hosts["b"].folder, None)] == [b"HTTP/1.0 200", b"", b""]


def test_a_former_gateway_is_shut_out_on_its_open_connections_too(monkeypatch, lab_of):
    shorten(monkeypatch, PATIENCE_SECONDS=0.2, POLL_SECONDS=0.2)
    lab = lab_of()
    assert lab.ask(CHAT, ASKED).status == 200
    (lab.hosts[HOST].folder / services.SETTINGS_FILE).write_text('{"gateways": ["another"]}')
    lab.run(lab.hosts[HOST].agent.load())
    assert lab.ask(CHAT, ASKED).status == 503 and len(lab.received) == 1
    until(lambda: "It turns the gateway away" in lab.findings())


def test_a_gateway_sends_nothing_to_a_host_with_another_certificate(monkeypatch, lab_of, users):
    shorten(monkeypatch, PATIENCE_SECONDS=0.2)
    lab = lab_of(a=[Entry("chat")], b=[])
    (lab.hosts["a"].folder / services.CERTIFICATE_FILE).write_text(certificate_in(lab.hosts["b"].folder))
    lab.reload(users)
    until(lambda: "has not its certificate" in lab.findings())
    assert lab.ask(CHAT, ASKED).status == 503 and lab.received == []


def test_a_lent_replica_is_passed_over_and_with_none_left_the_answer_has_the_time_of_return(lab_of, monkeypatch):
    shorten(monkeypatch, PATIENCE_SECONDS=600)
    lab, now = lab_of(a=[Entry("chat")], b=[Entry("chat")]), time.time()
    lab.hosts["a"].change("chat", state="lent", why=lent_text(now + 900))
    assert {lab.ask(CHAT, {"model": "chat"}).json["served_by"] for _ in range(4)} == {"chat on b"}
    lab.hosts["b"].change("chat", state="lent", why=lent_text(now + 7200))
    refusal = lab.ask(CHAT, {"model": "chat"})
    assert refusal.error == (503, "model_lent") and 800 < int(refusal.headers["Retry-After"]) <= 900
    assert lent_text(now + 900) in refusal.json["error"]["message"]
