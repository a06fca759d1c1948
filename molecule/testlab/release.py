"""`python -m testlab.release set_up|take_over COMMIT` runs a release, or the current code, on that release's host."""

import shutil
import subprocess
import sys
from pathlib import Path

from . import hosts, runs
from .gateway import Gateway

FIRST_RELEASE = "eda666f"
ADMIN = "sk-test-gateway"
CHAT = {"model": "chat", "messages": [{"role": "user", "content": "What is the capital of France?"}]}
# Each a route, a body and a key. None wakes a model.
REQUESTS = {
    "the page": ("/", None, None),
    "health": ("/health", None, None),
    "a user's models": ("/v1/models", None, "sk-test-course"),
    "one model": ("/v1/models/chat", None, "sk-test-course"),
    "a user's status": ("/status.json", None, "sk-test-course"),
    "an admin's status": ("/status.json", None, ADMIN),
    "a user's usage": ("/usage.json", None, "sk-test-course"),
    "an admin's usage": ("/usage.json", None, ADMIN),
    "an admin's metrics": ("/metrics", None, ADMIN),
    "a user's metrics": ("/metrics", None, "sk-test-course"),
    **{
        route: (route, CHAT, "sk-test-course")
        for route in (
            *("/v1/chat/completions", "/v1/completions", "/v1/embeddings", "/v1/messages", "/v1/responses"),
            *("/rerank", "/score", "/classify", "/tokenize", "/v1/load_lora_adapter", "/sleep"),
        )
    },
    "no key": ("/v1/chat/completions", CHAT, None),
    "a wrong key": ("/v1/chat/completions", CHAT, "sk-test-models"),
    "an expired key": ("/v1/chat/completions", CHAT, "sk-test-gone"),
    "another's model": ("/v1/chat/completions", {**CHAT, "model": "coder"}, "sk-test-course"),
    "no model": ("/v1/chat/completions", {}, "sk-test-course"),
    "within a rate": ("/v1/chat/completions", CHAT, "sk-test-slow"),
    "past a rate": ("/v1/chat/completions", CHAT, "sk-test-slow"),
}
_COPY_TO_EARLIER_DAYS = r"""
    cd /var/log/gpulab-gateway && today=$(ls | tail -1) && for n in $(seq 30); do
        file=$(date -ud "-$n days" +%F).tsv
        awk -v n=$n 'BEGIN { FS = OFS = "\t" } { $1 = sprintf("%.3f", $1 - n * 86400); print }' $today > new
        chown --reference=$today new && chmod --reference=$today new && mv new $file
    done
"""


def checkout(commit: str) -> Path:
    folder = hosts.ROOT / "build/releases" / commit
    archive = subprocess.run(["git", "-C", hosts.ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        sys.exit(f"This clone lacks the release {commit}. Run `git fetch --unshallow`.")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def inventory_of(commit: str) -> Path:
    return hosts.ROOT / f"molecule/upgrade/{commit}.yml"


def set_up(commit: str) -> None:
    assert runs.run(inventory_of(commit), tree=checkout(commit)).changed
    if commit != FIRST_RELEASE:
        _use_for_a_month("upgrade2")
        hosts.check("upgrade2", "sudo gpulab unload sleepy")


def take_over(commit: str) -> None:
    print(runs.run(inventory_of(commit)).changed)


def _use_for_a_month(host: str) -> None:
    """The release's own gateway writes today's records."""
    with hosts.tunnel(host, 4000) as port:
        for key in (ADMIN, "sk-test-course"):
            for body in (CHAT, {**CHAT, "stream": True}, {**CHAT, "model": "none"}):
                Gateway(host, None, port).ask("/v1/chat/completions", body, key=key)
    runs.eventually(lambda: hosts.check(host, "sudo sh -c 'cat /var/log/gpulab-gateway/*'").count("\n") == 6)
    hosts.check(host, f"sudo sh -e <<'END'\n{_COPY_TO_EARLIER_DAYS}\nEND")


def replies(host: str) -> dict[str, dict]:
    """What the gateway answers to each of the requests."""
    found = {}
    with hosts.tunnel(host, 4000) as port:
        for title, (route, body, key) in REQUESTS.items():
            reply = Gateway(host, None, port).ask(route, body, key=key)
            found[title] = {
                "status": reply.status,
                "type": reply.headers.get_content_type(),
                "headers": [name for name in ("Retry-After", "Access-Control-Allow-Origin") if name in reply.headers],
                "body": reply.json if reply.body.startswith(b"{") else None if route == "/" else reply.body.decode(),
            }
    return found


def lost(old, new, *, values, path=""):
    """The places in `old` that `new` lacks, or where it has another type, or with `values` another value."""
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = [(key, old[key], new.get(key, ...)) for key in old]
    elif isinstance(old, list) and isinstance(new, list) and (values or all(isinstance(x, dict) for x in old)):
        pairs = [(n, item, new[n] if n < len(new) else ...) for n, item in enumerate(old)]
    else:
        same = old == new if values else new is not ... and (None in (old, new) or type(old) is type(new))
        return [] if same else [path]
    return [place for key, a, b in pairs for place in lost(a, b, values=values, path=f"{path}/{key}")]


if __name__ == "__main__":
    {"set_up": set_up, "take_over": take_over}[sys.argv[1]](sys.argv[2])
