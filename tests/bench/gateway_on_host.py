"""Runs on the benchmark's gateway, as root. Prints what gateway_speed.py reports."""

import asyncio
import hashlib
import http.client
import json
import random
import re
import subprocess
import time
from pathlib import Path
from statistics import median

PORTS = {"direct": 8000, "ours": 4000, "litellm": 4100}
KEYS = {"direct": "sk-models", "ours": "sk-staff", "litellm": "sk-staff"}
QUESTION = {"model": "chat", "messages": [{"role": "user", "content": "Hello"}]}
USAGE = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
COMMON = {"id": "a", "created": 1, "model": "chat"}
ANSWER = {**COMMON, "object": "chat.completion", "usage": USAGE}
ANSWER["choices"] = [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Hi"}}]
EVENTS = [
    {**COMMON, "object": "chat.completion.chunk", "choices": choices, **more}
    for choices, more in [
        ([{"index": 0, "delta": {"role": "assistant", "content": "Hi"}}], {}),
        ([{"index": 0, "delta": {}, "finish_reason": "stop"}], {}),
        ([], {"usage": USAGE}),
    ]
]
STREAM = "".join(f"data: {line}\n\n" for line in [*map(json.dumps, EVENTS), "[DONE]"])
BENCH, GATEWAY = Path("/opt/bench"), Path("/etc/gpulab/gateway")
# An nginx in the model's own unit, so that the engine is not what is measured. A file chooses its answer.
BACKEND = f"""daemon off; pid /tmp/pid; error_log stderr; events {{ worker_connections 4096; }}
    http {{ access_log off; default_type application/json; proxy_buffering off; proxy_http_version 1.1;
        client_body_temp_path /tmp/a; proxy_temp_path /tmp/b; fastcgi_temp_path /tmp/c; uwsgi_temp_path /tmp/d;
        scgi_temp_path /tmp/e;
        server {{ listen 127.0.0.1:8000 backlog=1024;
            location / {{
                if ($http_authorization != "Bearer sk-models") {{ return 401; }}
                if (-f {BENCH}/short) {{ rewrite ^/v1/chat /short last; }}
                if (-f {BENCH}/endless) {{ rewrite ^/v1/chat /endless last; }}
                return 200 '{json.dumps(ANSWER)}';
            }}
            location /short {{ default_type text/event-stream; ssi on; ssi_types *; return 200 '{STREAM}'; }}
            location /endless {{ proxy_pass http://127.0.0.1:8100; }}
    }} }}"""


def run(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout


def cpu_seconds(units):
    return sum(map(int, run(f"systemctl show -P CPUUsageNSec {units}").split())) / 1e9


def start_backend():
    (BENCH / "backend.conf").write_text(BACKEND)
    run("systemctl stop llm-private")
    Path("/opt/stand-in/engine").write_text(f"#!/bin/sh\nexec /usr/sbin/nginx -e stderr -c {BENCH}/backend.conf\n")
    run("systemctl restart llm-chat")


def answer_with(kind):
    for name in ("short", "endless"):
        (BENCH / name).touch() if name == kind else (BENCH / name).unlink(missing_ok=True)


def start_litellm():
    model = {"model": "openai/chat", "api_base": "http://127.0.0.1:8000/v1", "api_key": "sk-models"}
    config = {
        "model_list": [{"model_name": "chat", "litellm_params": model}],
        "general_settings": {"master_key": "sk-staff"},
    }
    (BENCH / "litellm.yml").write_text(json.dumps(config))
    options = "--config /opt/bench/litellm.yml --host 127.0.0.1 --port 4100 --num_workers 2"
    quiet = "-E LITELLM_LOCAL_MODEL_COST_MAP=True -p StandardOutput=null"
    run(f"systemd-run --collect -u litellm {quiet} /opt/litellm/bin/litellm {options}")
    run("curl -fs --retry 150 --retry-delay 2 --retry-all-errors 127.0.0.1:4100/health/liveliness; sleep 20")


def until_litellm_rests():
    """It works off the streams of clients that have left, which takes long enough to slow the next turns."""
    for _ in range(300):
        before = cpu_seconds("litellm")
        time.sleep(1)
        if cpu_seconds("litellm") - before < 0.05:
            return
    raise TimeoutError("LiteLLM does not come to rest.")


def first_token(connection, key):
    headers, began = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}, time.perf_counter()
    connection.request("POST", "/v1/chat/completions", json.dumps({**QUESTION, "stream": True}).encode(), headers)
    response = connection.getresponse()
    line, seconds = response.readline(), time.perf_counter() - began
    assert b"Hi" in line and b"[DONE]" in response.read(), line
    time.sleep(0.02)  # for whatever it does after an answer
    return seconds


def delays():
    answer_with("short")
    connections = {name: http.client.HTTPConnection("127.0.0.1", port) for name, port in PORTS.items()}
    rounds = [{name: first_token(connections[name], KEYS[name]) for name in PORTS} for _ in range(320)][20:]
    return {name: 1000 * median(one[name] - one["direct"] for one in rounds) for name in ("ours", "litellm")}


def load(name):
    """The requests of five seconds, and their rate."""
    answer_with(None)
    (BENCH / "question.lua").write_text(f"wrk.method, wrk.body = 'POST', '{json.dumps(QUESTION)}'")
    headers = f"-H 'Content-Type: application/json' -H 'Authorization: Bearer {KEYS[name]}'"
    url = f"http://127.0.0.1:{PORTS[name]}/v1/chat/completions"
    printed = run(f"wrk --threads 1 --connections 32 -d 5s --timeout 5s -s /opt/bench/question.lua {headers} {url}")
    assert "Non-2xx" not in printed and "Socket errors" not in printed, printed
    time.sleep(1)  # for the requests that were open
    return int(re.search(r"(\d+) requests in", printed)[1]), float(re.search(r"Requests/sec: +([\d.]+)", printed)[1])


async def streamed_tokens(name):
    """A second, over 64 streams. Each gets one token in a write of its own, every 2 ms as far as the cores allow."""
    event, streams, received = f"data: {json.dumps(EVENTS[0])}\n\n".encode(), set(), [0]

    class Engine(asyncio.Protocol):
        def connection_made(self, transport):
            transport.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            streams.add(transport)

    class Client(asyncio.Protocol):
        def data_received(self, data):
            received[0] += data.count(b'"Hi"')

    async def send_for(seconds):
        end = (due := time.perf_counter()) + seconds
        while time.perf_counter() < end:
            for stream in streams:
                if not stream.is_closing() and not stream.get_write_buffer_size():
                    stream.write(event)
            due = max(due + 0.002, time.perf_counter() - 0.002)  # by the clock, since the writes take a millisecond
            await asyncio.sleep(due - time.perf_counter())

    answer_with("endless")
    loop, body = asyncio.get_running_loop(), json.dumps({**QUESTION, "stream": True})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEYS[name]}\r\n"
    server = await loop.create_server(Engine, "127.0.0.1", 8100)
    clients = [(await loop.create_connection(Client, "127.0.0.1", PORTS[name]))[0] for _ in range(64)]
    for client in clients:
        client.write(f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    while len(streams) < 64:
        await asyncio.sleep(0.05)
    await send_for(2)
    before, began = received[0], time.perf_counter()
    await send_for(5)
    rate = (received[0] - before) / (time.perf_counter() - began)
    for closable in (*clients, *streams, server):
        closable.close()
    await asyncio.sleep(1)  # for them to close
    return rate


def cpu_per_request():
    ours = "gpulab-gateway gpulab-agent"
    before, (requests, _) = cpu_seconds(ours), load("ours")
    return (cpu_seconds(ours) - before) / requests


def growth():
    """The further models are those of a second agent, which reports them and serves none."""
    run(f"systemd-run --collect -u many /etc/gpulab/agent/python/bin/python {BENCH}/many_models.py; sleep 3")
    (own,), keys = json.loads((GATEWAY / "hosts.json").read_text())["hosts"], [KEYS["ours"], *map(str, range(4999))]
    users = [{"name": key, "key_sha256": hashlib.sha256(key.encode()).hexdigest()} for key in keys]
    labs = [(users, [own, {**own, "name": "many", "address": "127.0.0.1:4002"}], 2048), (users[:1], [own], 1)]

    def cpu_with(users, hosts, least):
        (GATEWAY / "users.json").write_text(json.dumps({"users": users}))
        (GATEWAY / "hosts.json").write_text(json.dumps({"hosts": hosts}))
        listing = run(
            "systemctl reload gpulab-gateway; sleep 1; curl --oauth2-bearer sk-staff localhost:4000/v1/models"
        )
        assert len(json.loads(listing)["data"]) >= least
        return cpu_per_request()

    return median(cpu_with(*labs[0]) / cpu_with(*labs[1]) for _ in range(5))


def usage_seconds():
    chance = random.Random(1)
    run("rm -f /var/log/gpulab-gateway/*")
    for age in range(50):
        moment = time.time() - age * 86400
        lines = [
            f"{moment:.3f}\t1.234\tuser{chance.randrange(50)}\tmodel{chance.randrange(10)}\t200\t{n}\t{n % 500}"
            f"\t{chance.randbytes(12).hex()}\tcourse\tlab1\t0.000\t0.123\t\n"
            for n in range(20_000)
        ]
        Path(f"/var/log/gpulab-gateway/{time.strftime('%F', time.gmtime(moment))}.tsv").write_text("".join(lines))
    began = time.perf_counter()
    assert sum(row["requests"] for row in json.loads(run("gpulab usage --since 60d --json"))["rows"]) == 1_000_000
    return time.perf_counter() - began


def in_turns(measure, turns, names=("ours", "litellm")):
    found = {name: [] for name in names}
    for name in [*names] * turns:
        until_litellm_rests()
        found[name].append(measure(name))
    return {name: median(values) for name, values in found.items()}


if __name__ == "__main__":
    start_backend()
    start_litellm()
    found = {"delay_ms": delays(), "rate": in_turns(lambda name: load(name)[1], 5)}
    # With no proxy too, which shows what the source itself can give.
    found["tokens"] = in_turns(lambda name: asyncio.run(streamed_tokens(name)), 3, PORTS)
    run("systemctl stop litellm")
    print(json.dumps({**found, "growth": growth(), "usage_s": usage_seconds()}))
