"""Runs on the benchmark's gateway, as root. Prints what gateway_speed.py reports."""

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


def run(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout


def start_backend(content_type, text):
    """An nginx with a fixed answer, so that it is not what is measured. `ssi` sends a stream in chunks."""
    Path("/opt/bench/backend.conf").write_text(f"""pid /run/backend.pid; events {{}}
        http {{ access_log off; default_type {content_type}; server {{ listen 127.0.0.1:8000;
            location = /v1/models {{ return 200 '{{"data": [{{"id": "chat"}}]}}'; }}
            location / {{ ssi on; ssi_types text/event-stream; return 200 '{text}'; }} }} }}""")
    run("systemctl stop llm-chat; systemctl stop backend; true")
    run("systemd-run --collect -u backend -p Type=forking nginx -c /opt/bench/backend.conf")


def start_litellm():
    model = {"model": "openai/chat", "api_base": "http://127.0.0.1:8000/v1", "api_key": "sk-models"}
    config = {
        "model_list": [{"model_name": "chat", "litellm_params": model}],
        "general_settings": {"master_key": "sk-staff"},
    }
    Path("/opt/bench/litellm.yml").write_text(json.dumps(config))
    options = "--config /opt/bench/litellm.yml --host 127.0.0.1 --port 4100 --num_workers 2"
    quiet = "-E LITELLM_LOCAL_MODEL_COST_MAP=True -p StandardOutput=null"
    run(f"systemd-run -u litellm {quiet} /opt/litellm/bin/litellm {options}")
    run("curl -fs --retry 150 --retry-delay 2 --retry-all-errors 127.0.0.1:4100/health/liveliness; sleep 20")


def first_token(connection, key):
    headers, began = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}, time.perf_counter()
    connection.request("POST", "/v1/chat/completions", json.dumps({**QUESTION, "stream": True}).encode(), headers)
    response = connection.getresponse()
    line, seconds = response.readline(), time.perf_counter() - began
    assert b"Hi" in line and b"[DONE]" in response.read(), line
    time.sleep(0.02)  # for whatever it does after an answer
    return seconds


def delays():
    connections = {name: http.client.HTTPConnection("127.0.0.1", port) for name, port in PORTS.items()}
    rounds = [{name: first_token(connections[name], KEYS[name]) for name in PORTS} for _ in range(320)][20:]
    return {name: 1000 * median(one[name] - one["direct"] for one in rounds) for name in ("ours", "litellm")}


def rate(name):
    Path("/opt/bench/question.lua").write_text(f"wrk.method, wrk.body = 'POST', '{json.dumps(QUESTION)}'")
    headers = f"-H 'Content-Type: application/json' -H 'Authorization: Bearer {KEYS[name]}'"
    url = f"http://127.0.0.1:{PORTS[name]}/v1/chat/completions"
    printed = run(f"wrk --threads 1 --connections 32 -d 5s --timeout 5s -s /opt/bench/question.lua {headers} {url}")
    assert "Non-2xx" not in printed and "Socket errors" not in printed, printed
    time.sleep(1)  # for the requests that were open
    return float(re.search(r"Requests/sec: +([\d.]+)", printed)[1])


def usage_seconds():
    chance = random.Random(1)
    run("rm -f /var/log/gpulab-gateway/*")
    for age in range(50):
        moment = time.time() - age * 86400
        lines = [
            f"{moment:.3f}\t1.234\tuser{chance.randrange(50)}\tmodel{chance.randrange(10)}\t200\t{n}\t{n % 500}\n"
            for n in range(20_000)
        ]
        Path(f"/var/log/gpulab-gateway/{time.strftime('%F', time.gmtime(moment))}.tsv").write_text("".join(lines))
    began = time.perf_counter()
    assert sum(row["requests"] for row in json.loads(run("gpulab usage --since 60d --json"))["rows"]) == 1_000_000
    return time.perf_counter() - began


if __name__ == "__main__":
    start_backend("text/event-stream", STREAM)
    start_litellm()
    found = {"delay_ms": delays()}
    start_backend("application/json", json.dumps(ANSWER))
    rates = [{name: rate(name) for name in ("ours", "litellm")} for _ in range(5)]
    found["rate"] = {name: median(one[name] for one in rates) for name in rates[0]}
    print(json.dumps({**found, "usage_s": usage_seconds()}))
