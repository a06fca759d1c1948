"""`python -m testlab.demo up|ask|down`, behind `make demo`, `make demo-ask` and `make demo-down`."""

import json
import os
import secrets
import shlex
import subprocess
import sys
import zlib

from . import hosts

HOST = f"demo-{zlib.crc32(bytes(hosts.ROOT)):08x}"  # a machine's clones share the names of test hosts
KEY = hosts.SSH_FOLDER / HOST / "gateway.key"
QUESTION = "What is the capital of France?"


def up() -> None:
    if not hosts.ssh_config(HOST).exists() or not hosts.boot_id(HOST):
        print("Booting a throwaway Debian 12 host in namespaces of its own (this needs root)", flush=True)
        hosts.up(HOST, "bookworm")
    reach = f"-F {shlex.quote(str(hosts.ssh_config(HOST).relative_to(hosts.ROOT)))}"
    if not KEY.exists():
        KEY.write_text(f"sk-{secrets.token_hex(16)}")
    gateway = KEY.with_name("gateway.json")
    variables = {"ansible_host": HOST, "llm_gateway_api_key": KEY.read_text()}
    gateway.write_text(json.dumps({"llm_gateway": {"hosts": {"demo": variables}}}))
    inventories = ["-i", "examples/cpu.yml", "-i", str(gateway.relative_to(hosts.ROOT))]
    argv = ["ansible-playbook", *inventories, f"--ssh-common-args={reach}", "site.yml"]
    print(shlex.join(argv), flush=True)
    if status := subprocess.run(argv, cwd=hosts.ROOT, check=False).returncode:
        sys.exit(status)
    ask(QUESTION)
    print('\nAsk more:       make demo-ask Q="Why is the sky blue?"')
    print(f"Look around:    ssh {reach} {HOST} systemctl status llm-smol")
    print("Remove it all:  make demo-down")
    print(f"\nThe lab's page: http://127.0.0.1:{forward_gateway()}/\nIts key:        {KEY.read_text()}")


def forward_gateway() -> int:
    """By an ssh in the background, which ends with the host."""
    port = hosts.free_port()
    argv = ["ssh", "-F", str(hosts.ssh_config(HOST)), "-fN", "-o", "ExitOnForwardFailure=yes", "-L"]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.run([*argv, f"127.0.0.1:{port}:127.0.0.1:4000", HOST], check=True, **quiet)
    return port


def ask(question: str | None = None) -> None:
    question = question or os.environ.get("QUESTION") or QUESTION
    body = {"model": "smol", "messages": [{"role": "user", "content": question}], "max_tokens": 128, "temperature": 0}
    key, url = KEY.read_text() if KEY.exists() else "none", "http://127.0.0.1:4000/v1/chat/completions"
    curl = ["curl", "-fsS", "--oauth2-bearer", key, "--json", json.dumps(body), url]
    reply = hosts.ssh(HOST, shlex.join(curl))
    if reply.returncode:
        sys.exit(f"The demo's model does not answer: {reply.stderr.strip()}\nStart it with `make demo`.")
    print(f"> {question}\n{json.loads(reply.stdout)['choices'][0]['message']['content']}")


def down() -> None:
    hosts.down(HOST)
    hosts.as_root("purge")


if __name__ == "__main__":
    {"up": up, "ask": ask, "down": down}[sys.argv[1]]()
