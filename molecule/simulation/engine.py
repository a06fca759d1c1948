"""A stand-in for `vllm serve` and `llama-server`. It takes simulated cards as CUDA would, and answers over HTTP.

STANDIN_ANSWER is its text, STANDIN_SECONDS how long it loads, and /placement tells where it landed.
A GET of /become/dead, hung or busy makes it so. A request that holds POISON kills it.
A request with `"seconds": N` gets a stream that takes so long.
With STANDIN_OPEN it ignores its key: on `all` routes, on the one that is named, or for `any-key` that is sent.
With STANDIN_NO_TOOLS it refuses them. With STANDIN_NO_THOUGHT, a reasoning parser takes its whole answer.
STANDIN_TRAITS is JSON. By words of its command line, it has the seconds for a token, `hangs` or `dies when full`.
With STANDIN_FORK it has no --offline, and takes its key only from a file, like ik_llama.cpp.
With the file `broken-p2p`, several cards hang unless P2P is off. Like llama.cpp, it answers to any model's name.
"""

from __future__ import annotations

import argparse
import errno
import json
import os
import re
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import answers, hardware
from .hardware import GIB, Card

FOLDER = Path(os.environ.get("SIMULATED_GPUS", "/etc/simulated-gpus"))
CONTEXT = int(0.45 * GIB)


def may_open(card: Card) -> bool:
    try:
        os.close(os.open(f"/dev/nvidia{card.minor}", os.O_RDWR))
    except OSError as error:
        return error.errno != errno.EPERM  # with no driver behind it, an allowed node gives ENXIO
    return True


def visible_cards() -> list[Card]:
    cards = [card for card in hardware.parse((FOLDER / "cards").read_text()) if card.state == "ok" and may_open(card)]
    if os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        cards.sort(key=lambda card: -float(card.kind.capability))  # fastest first
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    return cards if chosen is None else [cards[int(n)] for n in chosen.split(",") if n and 0 <= int(n) < len(cards)]


def alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return error.errno != errno.ESRCH
    return True


def free(card: Card) -> int:
    holds = [hold for hold in (FOLDER / "holds").glob(f"*_{card.uuid}") if alive(int(hold.name.split("_")[0]))]
    return card.total - card.unlisted - sum(int(hold.read_text()) for hold in holds)


def hold(card: Card, size: int) -> None:
    partial = FOLDER / "holds" / f".{os.getpid()}"
    partial.write_text(str(size))
    partial.chmod(0o644)
    partial.rename(FOLDER / "holds" / f"{os.getpid()}_{card.uuid}")


def wait_for_workers(seconds: float) -> None:
    """vLLM says the same whether it hangs or is only slow."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        print("INFO No available shared memory broadcast block found in 60 seconds.", flush=True)
        time.sleep(min(left, 1))


def load_vllm(options: argparse.Namespace) -> list[Card]:
    cards, wanted = visible_cards(), options.tensor_parallel_size * options.pipeline_parallel_size // options.nnodes
    if len(cards) < wanted:
        sys.exit(f"ValueError: {wanted} GPUs are needed and {len(cards)} are visible")
    for rank, card in enumerate(cards[:wanted]):
        left, requested = free(card) - CONTEXT, int(card.total * options.gpu_memory_utilization)
        if left < requested:
            sys.exit(f"ValueError: Free memory on cuda:{rank} is {left / GIB:.2f} GiB, less than {requested / GIB:.2f}")
        hold(card, requested + CONTEXT)
    p2p_off = os.environ.get("NCCL_P2P_DISABLE") == "1" and "--disable-custom-all-reduce" in sys.argv
    if wanted > 1 and (FOLDER / "broken-p2p").exists() and not p2p_off:
        wait_for_workers(3600)
    return cards[:wanted]


def load_llama_cpp(options: argparse.Namespace) -> list[Card]:
    cards = visible_cards()
    for card in cards:
        size = os.path.getsize(options.model) // len(cards) + CONTEXT
        if free(card) < size:
            sys.exit("error: cudaMalloc failed: out of memory")
        hold(card, size)
    return cards


def serve(options: argparse.Namespace, placement: dict) -> None:
    key = os.environ.get("VLLM_API_KEY") or os.environ.get("LLAMA_API_KEY")
    if os.environ.get("STANDIN_FORK"):
        key = options.api_key_file and Path(options.api_key_file).read_text().strip()

    is_vllm, condition = sys.argv[1] == "serve", ["well"]
    names = options.served_model_name or options.alias.split(",")
    opened, running, finished = os.environ.get("STANDIN_OPEN"), set(), []

    known = json.loads(os.environ.get("STANDIN_TRAITS", "{}"))
    traits = [trait for words, trait in known.items() if words in " ".join(sys.argv)]

    def metrics() -> str:
        if not is_vllm:
            return f"llamacpp:requests_processing {len(running)}\nllamacpp:n_decode_total {len(finished)}\n"
        usage = time.time() % 1 if condition == ["busy"] else 0
        return (
            f"vllm:kv_cache_usage_perc {usage}\n"
            'vllm:cache_config_info{block_size="16",num_gpu_blocks="1000"} 1\n'
            f'vllm:num_requests_running{{engine="0"}} {len(running):.1f}\n'
            f'vllm:prompt_tokens_total{{engine="0"}} {len(finished):.1f}\n'
        )

    class Handler(BaseHTTPRequestHandler):
        def reply(self, status: int, body: dict | str) -> None:
            self.send_response(status)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def reply_and_stay(self, text: str) -> None:
            """The real engines keep any connection open for five seconds after an answer."""
            self.send_response(200)
            self.send_header("Content-Length", str(len(text)))
            if self.request_version == "HTTP/1.1" and self.headers["Connection"] != "close":
                self.send_header("Connection", "keep-alive")
                self.connection.settimeout(5)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_: object) -> None:
            pass

        def has_key(self) -> bool:
            if not key or opened in ("all", self.path) or (opened == "any-key" and self.headers["Authorization"]):
                return True
            return self.headers["Authorization"] == f"Bearer {key}"

        def do_GET(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            if self.path == "/become/dead":  # as vLLM does: with status 0, and a worker left behind
                self.reply(200, str(subprocess.Popen(["sleep", "3600"], start_new_session=True).pid))
                os._exit(0)
            if self.path.startswith("/become/"):
                condition[0] = self.path.rpartition("/")[2]
            if self.path == "/v1/models":  # llama.cpp shows it to anyone
                listed = [{"id": name} for name in names] if is_vllm else [{"id": names[0], "aliases": names}]
                return self.reply(*((200, {"data": listed}) if self.has_key() or not is_vllm else (401, {})))
            if self.path != "/metrics":
                return self.reply(200, placement if self.path == "/placement" else {})
            time.sleep(3600 * (condition == ["hung"] and not is_vllm))
            return self.reply_and_stay(metrics())

        def stream(self, seconds: float) -> None:
            self.reply(200, "")
            for _ in range(4):
                self.wfile.write(f"data: {json.dumps({'model': names[0], 'pid': os.getpid()})}\n\n".encode())
                time.sleep(seconds / 4)
            self.wfile.write(b"data: [DONE]\n\n")

        def do_POST(self) -> None:
            if b"POISON" in (body := self.rfile.read(int(self.headers["Content-Length"]))):
                os._exit(1)
            if not self.has_key():
                return self.reply(401, {})
            running.add(self)
            try:
                return self.answer(body)
            finally:
                finished.append(None)
                running.remove(self)

        def answer(self, body: bytes) -> None:
            if self.headers["X-Echo"]:
                return self.reply(200, answers.echo(self, body, names[0]))
            if "dies when full" in traits and b'"prompt": [' in body:
                os._exit(1)
            if re.search(rb'"stream": ?true', body):
                time.sleep(3600 * ("hangs" in traits))
                return answers.stream(self, json.loads(body), *[one for one in traits if isinstance(one, float)][-1:])
            if b'"seconds"' in body:
                return self.stream(json.loads(body)["seconds"])
            time.sleep(3600 * (condition != ["well"]))
            overflows = options.dtype == "float16" and "gemma-3" in " ".join(sys.argv)
            text = os.environ.get("STANDIN_ANSWER", "" if overflows else "Paris")
            if b'"tools"' in body and os.environ.get("STANDIN_NO_TOOLS"):
                return self.reply(400, {"error": {"message": "tool choice requires --enable-auto-tool-choice"}})
            is_lost = os.environ.get("STANDIN_NO_THOUGHT") and "--reasoning-parser" in sys.argv
            message = {"content": None, "reasoning": text} if is_lost else {"content": text}
            choice = {"text": text, "message": message, "finish_reason": "stop"}
            usage = {"prompt_tokens": len(body) // 4 + 1, "completion_tokens": 1}
            return self.reply(200, {"choices": [choice], "usage": usage, "model": names[0]})

    if "--headless" in sys.argv:
        time.sleep(86400)
    ThreadingHTTPServer.request_queue_size = 512
    server = ThreadingHTTPServer((options.host, options.port), Handler)
    if options.ssl_cert_file:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(options.ssl_cert_file)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False)
    parser.add_argument("--model")
    parser.add_argument("--dtype")
    parser.add_argument("--ssl-cert-file")
    parser.add_argument("--served-model-name", nargs="+")
    parser.add_argument("--alias", default="")
    parser.add_argument("--version", action="version", version="stand-in")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--gpu-memory-utilization", type=float, default=0.92)
    parser.add_argument("--tensor-parallel-size", type=int, default=1)
    parser.add_argument("--pipeline-parallel-size", type=int, default=1)
    parser.add_argument("--nnodes", type=int, default=1)
    parser.add_argument("--master-port", type=int)
    parser.add_argument("--api-key-file")
    if os.environ.get("STANDIN_FORK") and "--offline" in sys.argv:
        sys.exit("error: unknown argument: --offline")
    options, _ = parser.parse_known_args()
    began = time.time()
    if options.master_port:  # as vLLM does, on every address
        workers_port = ThreadingHTTPServer(("0.0.0.0", options.master_port), BaseHTTPRequestHandler)
        threading.Thread(target=workers_port.serve_forever, daemon=True).start()
    cards = load_vllm(options) if sys.argv[1] == "serve" else load_llama_cpp(options)
    wait_for_workers(float(os.environ.get("STANDIN_SECONDS", "0")))
    if failure := os.environ.get("STANDIN_FAILURE"):
        sys.exit(failure)
    variables = {name: value for name, value in os.environ.items() if not name.endswith("API_KEY")}
    openable = [card.uuid for card in hardware.parse((FOLDER / "cards").read_text()) if may_open(card)]
    placement = {"cards": [card.uuid for card in cards], "openable": openable, "loading": [began, time.time()]}
    serve(options, {**placement, "argv": sys.argv[1:], "env": variables})
