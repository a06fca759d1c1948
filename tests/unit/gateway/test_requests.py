"""What clients may send, and what comes back. These tests speak only HTTP."""

import json
import random
import socket

import pytest
from aiohttp import web
from local_gateway import HOST
from prometheus_client.parser import text_string_to_metric_families
from scripted_engine import Entry
from simulation.answers import USAGE, events_of
from testlab.gateway import Reply, until

CHAT, ASKED = "/v1/chat/completions", {"model": "chat"}


def served_by(lab, body, **options):
    reply = lab.ask(CHAT, body, key="sk-class", **options)
    if reply.status != 200:
        return reply.error
    if isinstance(body, bytes):  # whole, but for members at its end
        end = len(body) if "Content_Type" in options else body.rindex(b"}")
        assert lab.received[-1].content.startswith(body[:end]) and lab.received[-1].content.endswith(body[end:])
    return reply.json["served_by"]


def usage(lab, count=1):
    rows = until(lambda: len(found := lab.ask("/usage.json", key="sk-default").json["rows"]) >= count and found)
    return {row["model"]: row for row in rows}


def test_a_browser_may_call(lab):
    asked = {"Origin": "https://example.org", "Access_Control_Request_Headers": "authorization,x-stainless-os"}
    reply = lab.ask(CHAT, key=None, method="OPTIONS", **asked)
    assert reply.status == 204 and reply.headers["Access-Control-Allow-Headers"] == "authorization,x-stainless-os"
    for key, body in [("sk-staff", ASKED), ("sk-staff", {**ASKED, "stream": True}), (None, ASKED), ("sk-staff", {})]:
        assert lab.ask(CHAT, body, key=key).headers.get_all("Access-Control-Allow-Origin") == ["*"]


def test_the_page_and_the_health_need_no_key(lab):
    page = lab.ask("/", key=None)
    assert b"<html" in page.body and "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert lab.ask("/page/app.js", key=None).headers.get_content_type() == "text/javascript"
    assert lab.ask("/health", key=None).status == 200


def test_a_name_may_have_slashes_and_any_letters(lab_of):
    names = ("org/chat", "it's <b>\u00e9</b> 100%")
    lab = lab_of(**{HOST: [Entry("org/chat", names)]})
    assert lab.ask("/v1/models/org/chat").json["max_model_len"] == 16384
    assert [lab.ask(CHAT, {"model": name}).status for name in names] == [200, 200]
    assert usage(lab, 2).keys() == set(names)


@pytest.mark.parametrize("padding", [0, 200_000])
def test_the_model_is_the_one_that_an_engine_would_read(lab, padding):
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
        assert served_by(lab, (" " * padding + text).encode()) == expected, text
    assert served_by(lab, '\ufeff{"model":"chat"}'.encode() + b" " * padding) == "chat"


def test_a_body_of_megabytes_arrives_whole(lab):
    noise = "".join(random.Random(1).choices('"\\{}[]:, m\u00e9', k=600_000))
    assert served_by(lab, json.dumps({"a": [noise, {noise: 1}], "model": "chat"}).encode()) == "chat"
    assert served_by(lab, json.dumps({"a": noise, "model": "private"}).encode()) == (404, "model_not_found")
    assert served_by(lab, iter([b'{"model":', b'"chat"}'])) == "chat"  # in chunks, with no length


def form(*parts):
    pieces = [b"--edge\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % part for part in parts]
    return b"".join(pieces) + b"--edge--\r\n"


def test_an_upload_names_its_model_before_or_after_its_file(lab):
    def upload(*parts):
        return served_by(lab, form(*parts), Content_Type="multipart/form-data; boundary=edge")

    chat, private = (b'name="model"', b"chat"), (b'name="model"', b"private")
    decoy = form(private).replace(b"edge", b"other")
    for size in [10, *range(2**16 - 260, 2**16 - 140, 17), 2**21]:
        file = b'name="file"; filename="a;b.wav"', decoy + random.Random(size).randbytes(size)
        assert upload(chat, file) == upload(file, chat) == "chat", size
    assert upload(private) == upload((b'name="model"; filename="model"', b"chat")) == (404, "model_not_found")
    for second in (private, (b"name*=utf-8''model", b"private"), (b'name="x"; name="model"', b"private")):
        assert upload(chat, second)[0] == 400
    hidden = b"x\r\n" + form(private)[: -len(b"\r\n--edge--\r\n")]
    assert upload(chat, (b'name="x"\r\nContent-Length: %d' % len(hidden), hidden))[0] == 400
    assert upload(chat, *[(b'name="x"', b"")] * 1000)[0] == 400


def test_every_error_is_json(lab):
    assert lab.ask(CHAT, b"", Content_Length=64 * 2**20 + 1).error == (413, "request_too_large")
    assert lab.ask("/v1/models", Cookie="x" * 20000).error == (400, "bad_request")
    assert lab.ask("/v1/models", **{f"X{number}": "x" * 7000 for number in range(6)}).error == (400, "bad_request")
    assert lab.ask("/" + "x" * 20000).error == (414, "bad_request")
    assert lab.ask("/", {}).error[0] in (403, 405)
    assert lab.ask("/page/nothing.js").error == (404, "route_not_found")
    assert lab.ask(CHAT, method="TRACE").error == (405, "method_not_allowed")
    assert lab.ask(CHAT, b"", Transfer_Encoding="odd").error[0] in (400, 501)


def test_a_client_may_wait_to_be_asked_for_its_body(lab):
    body = json.dumps(ASKED).encode()
    with socket.create_connection(("127.0.0.1", lab.port), 30) as client, client.makefile("rb") as reader:
        head = f"POST {CHAT} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer sk-staff\r\nContent-Length: {len(body)}\r\n"
        client.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
        assert b" 100 " in reader.readline() and reader.readline() == b"\r\n"
        client.sendall(body)
        assert b" 200 " in reader.readline()


def test_limits_refuse_their_own_user_alone(lab):
    streams = [lab.open(CHAT, {**ASKED, "stream": True}, key="sk-two", X_Hold=1) for _ in range(2)]
    for body in (ASKED, {**ASKED, "x": "x" * 200_000}):
        refused = lab.ask(CHAT, body, key="sk-two")
        assert refused.error == (429, "rate_limit_exceeded") and int(refused.headers["Retry-After"]) > 0
    assert lab.ask(CHAT, ASKED).status == lab.ask("/status.json", key="sk-two").status == 200
    lab.engine().release()
    assert all(stream.read().endswith(b"[DONE]\n\n") for stream in streams)
    until(lambda: lab.ask(CHAT, ASKED, key="sk-two").status == 200)

    replies = [lab.ask(CHAT, ASKED, key="sk-slow") for _ in range(4)]
    assert [reply.status for reply in replies] == [200, 200, 200, 429] and replies[3].headers["Retry-After"] == "20"
    assert "3 requests a minute" in replies[3].json["error"]["message"]


@pytest.mark.parametrize("piece", [4096, 5])
@pytest.mark.parametrize(
    "more",
    [{}, *({"stream_options": {"include_usage": wanted}} for wanted in (False, True)), {"x": "x" * 300_000}],
    ids=["plain", "declined", "asked", "large"],
)
def test_a_stream_is_counted_and_arrives_as_the_engine_would_send_it(lab, piece, more):
    body = {**ASKED, "stream": True, "seed": 2**63 - 1, **more}
    assert lab.ask(CHAT, body, X_Piece=piece).body == b"".join(events_of(body))
    counts = {key: USAGE[key] for key in ("prompt_tokens", "completion_tokens")}
    assert {"user": "staff", "requests": 1, "errors": 0, "uncounted": 0, **counts}.items() <= usage(lab)["chat"].items()


def test_what_cannot_be_counted_is_shown_as_such_and_no_text_is_kept(lab, caplog):
    connection = lab.send(CHAT, {**ASKED, "stream": True, "p": "SECRET"}, X_Hold=1)
    with connection.getresponse() as stream:
        assert stream.readline().startswith(b"data: ")  # so a stream is not held back
    connection.close()
    until(lambda: not lab.engine().open)  # and the engine sees its client leave
    lab.ask(CHAT, {"model": "SECRET"})
    lab.ask("/tokenize", {"model": "private", "prompt": "SECRET"})
    lab.ask("/v1/models", X_Odd="SECRET" * 3000)
    rows = usage(lab, 3)
    figures = [(rows[name]["uncounted"], rows[name]["errors"]) for name in ("chat", None, "private")]
    assert figures == [(1, 0), (0, 1), (0, 0)]
    kept = caplog.text + "".join(path.read_text() for path in lab.usage_folder.iterdir())
    assert not any(word in kept for word in ("SECRET", "Paris", "sk-"))


def test_the_metrics_have_the_totals(lab):
    lab.ask(CHAT, ASKED)
    usage(lab)
    families = text_string_to_metric_families(lab.ask("/metrics", key="sk-default").body.decode())
    samples = [(one.name, one.labels, one.value) for family in families for one in family.samples]
    assert ("gpulab_gateway_prompt_tokens_total", {"user": "staff", "model": "chat"}, 11) in samples


@pytest.mark.parametrize(
    ("status", "error"),
    [*((one, (502, "request_failed")) for one in (502, 503, 504, None)), (403, (403, "request_refused"))],
)
def test_a_request_that_an_engine_has_accepted_goes_to_no_other(lab_of, status, error):
    async def fail(request, _):
        if not status:
            request.transport.abort()
        return web.Response(status=status or 200)

    lab = lab_of(a=[Entry("chat")], b=[Entry("chat")])
    lab.engine(host="a").script = lab.engine(host="b").script = fail
    reply = lab.ask(CHAT, ASKED)
    assert reply.error == error and len(lab.received) == 1
    assert status == 403 or reply.headers["X-Should-Retry"] == "false"


@pytest.mark.parametrize("status", [400, 404, 429, 500])
def test_an_engines_other_errors_pass_as_they_are(lab, status):
    async def refuse(*_):
        return web.Response(status=status, text='{"error":  "its own words"}', headers={"Retry-After": "7"})

    lab.engine().script = refuse
    reply = lab.ask(CHAT, ASKED)
    assert (reply.status, reply.body, reply.headers["Retry-After"]) == (status, b'{"error":  "its own words"}', "7")
    assert usage(lab)["chat"]["errors"] == 1


def test_the_replica_with_the_fewest_open_requests_gets_the_next(lab_of):
    lab = lab_of(a=[Entry("chat")], b=[Entry("chat")])
    assert {lab.ask(CHAT, ASKED).json["served_by"] for _ in range(4)} == {"chat on a", "chat on b"}
    held = lab.open(CHAT, {**ASKED, "stream": True}, X_Hold=1)
    busy = lab.received[-1].model
    assert busy not in {lab.ask(CHAT, ASKED).json["served_by"] for _ in range(4)} and held.status == 200


def test_a_request_passes_over_a_replica_that_is_down(lab_of):
    lab = lab_of(a=[Entry("chat")], b=[Entry("chat")], c=[Entry("chat")])
    lab.engine(host="a").stop()
    assert {lab.ask(CHAT, ASKED).json["served_by"] for _ in range(6)} == {"chat on b", "chat on c"}


def test_a_request_waits_for_a_model_that_is_down(lab):
    lab.engine().stop()
    lab.hosts[HOST].change("chat", state="down")
    waiting = lab.send(CHAT, ASKED)
    assert lab.ask(CHAT, {"model": "private"}).status == 200
    lab.engine().start()
    lab.hosts[HOST].change("chat", state="ready")
    assert Reply(waiting.getresponse()).json["served_by"] == "chat"
