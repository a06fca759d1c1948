"""Make, reach and remove test hosts as an ordinary user."""

import contextlib
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from . import machine

ROOT = Path(__file__).resolve().parents[2]
SSH_FOLDER = ROOT / "build/hosts"


def ssh_config(name: str) -> Path:
    return SSH_FOLDER / name / "ssh_config"


def ssh(name: str, command: str) -> subprocess.CompletedProcess[str]:
    argv = ["ssh", "-F", str(ssh_config(name)), name, command]
    return subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)


def check(name: str, command: str) -> str:
    done = ssh(name, command)
    if done.returncode:
        raise RuntimeError(f"`{command}` failed on {name}: {done.stdout}{done.stderr}")
    return done.stdout


def archive(*arguments: str | Path) -> bytes:
    return subprocess.run(["tar", "-c", *arguments], capture_output=True, check=True).stdout


def unpack(name: str, archive: bytes, folder: str) -> None:
    command = f"sudo mkdir -p {folder} && sudo tar -x --no-same-owner -C {folder} && sudo chmod -R a+rX {folder}"
    subprocess.run(["ssh", "-F", str(ssh_config(name)), name, command], input=archive, check=True)


def commit(name: str, folder: str, tag: str, files: dict[str, str]) -> None:
    """Write these files into a git repository on the host, and tag the result."""
    check(
        name, "command -v git || { sudo apt-get update -qq && sudo apt-get install -qq --no-install-recommends git; }"
    )
    for file, text in files.items():
        path = Path(folder, file)
        check(name, f"mkdir -p {path.parent} && printf %s {shlex.quote(text)} > {path}")
    git = "git -c user.name=test -c user.email=test@example.org"
    check(
        name, f"cd {folder} && git init -q && git add . && {git} commit -qm {tag} && git tag {tag} && chmod -R a+rX ."
    )


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def as_root(*arguments: str) -> None:
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    script = Path(__file__).with_name("machine.py")
    if status := subprocess.run([*sudo, sys.executable, "-I", str(script), *arguments], check=False).returncode:
        sys.exit(status)


def up(name: str, suite: str) -> None:
    folder = SSH_FOLDER / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(folder / "key")], check=True)
    port = free_port()
    ssh_config(name).write_text(
        f"Host {name}\n  HostName 127.0.0.1\n  Port {port}\n  User admin\n"
        f'  IdentityFile "{folder}/key"\n  IdentitiesOnly yes\n  UserKnownHostsFile "{folder}/known_hosts"\n'
        "  StrictHostKeyChecking accept-new\n  LogLevel ERROR\n  ConnectTimeout 5\n  ServerAliveInterval 5\n"
    )
    inherited = [f"{k}={v}" for k, v in os.environ.items() if k.startswith("HF_HUB_") or k.lower().endswith("_proxy")]
    as_root("up", name, suite, (folder / "key.pub").read_text().strip(), str(port), *inherited)
    wait_for_boot(name)


def revive(name: str) -> bool:
    """Whether an earlier run has left that host. If it no longer runs, it boots from the disk that it had."""
    if not ssh_config(name).exists() or not (machine.HOME / "hosts" / name).exists():
        return False
    if not boot_id(name):
        port = re.findall(r"Port (\d+)", ssh_config(name).read_text())[0]
        as_root("boot", name, port)
        wait_for_boot(name)
    return True


def link(first: str, *others: str) -> None:
    """They become 192.0.2.1, 192.0.2.2 and so on to each other."""
    for number, name in enumerate(others, 2):
        plug_in(first, name, number)
    _take_address(first, 1)


def plug_in(first: str, name: str, number: int) -> None:
    as_root("link", first, name, str(number))
    _take_address(name, number)


def _take_address(name: str, number: int) -> None:
    check(name, f"sudo ip address add 192.0.2.{number}/24 dev eth1 && sudo ip link set eth1 up")


def switch_off(name: str) -> None:
    """`revive` boots it again, without its cable."""
    as_root("halt", name)


def down(name: str) -> None:
    as_root("down", name)
    shutil.rmtree(SSH_FOLDER / name, ignore_errors=True)


def purge() -> None:
    """Remove this checkout's hosts, and then the images unless another host runs on one."""
    for folder in SSH_FOLDER.glob("*"):
        down(folder.name)
    as_root("purge")


def boot_id(name: str) -> str:
    """Empty until the host has finished booting."""
    return ssh(name, "systemctl is-system-running --wait >/dev/null; cat /proc/sys/kernel/random/boot_id").stdout


def wait_for_boot(name: str, previous_boot: str = "") -> None:
    deadline = time.monotonic() + 120
    while boot_id(name) in ("", previous_boot):
        if time.monotonic() > deadline:
            sys.exit(f"Host {name} does not answer over SSH. Its console is /var/lib/gpulab-testlab/hosts/{name}/log.")
        time.sleep(0.3)


def reboot(name: str) -> None:
    previous_boot = boot_id(name)
    ssh(name, "sudo systemctl reboot")
    wait_for_boot(name, previous_boot)


def drop_session_of(name: str, pattern: str) -> None:
    """Cut the SSH connection under which a matching process runs, once there is one."""
    # It is held meanwhile. If it ended first, the next command would connect anew and notice nothing.
    script = f"""
        until held=$(pgrep --oldest --full '[{pattern[0]}]{pattern[1:]}') && sudo kill -STOP $held; do sleep 0.1; done
        pid=$held
        until ps -o comm= -p $pid | grep -q ^sshd; do pid=$(ps -o ppid= -p $pid); done
        sudo kill -9 $pid || exit
        sudo kill -CONT $held || true  # it may have ended with its session
    """
    check(name, script)


@contextlib.contextmanager
def tunnel(name: str, port: int, *, to_controller: int | None = None) -> Iterator[int]:
    """Give a local port for the host's `port`, or make the host's `port` lead to a local one."""
    local = to_controller or free_port()
    forward = ["-R", f"{port}:127.0.0.1:{local}"] if to_controller else ["-L", f"{local}:127.0.0.1:{port}"]
    argv = ["ssh", "-F", str(ssh_config(name)), "-o", "ExitOnForwardFailure=yes", *forward, name, "echo open; cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            if process.stdout.readline() != "open\n":
                raise ConnectionError(f"no tunnel to port {port} of {name}")
            yield local
        finally:
            process.terminate()
