"""Follows docs/tutorial.md and then docs/recipes.md word for word, beside a fresh clone and on an empty host.

A block of `sh` is typed into one terminal, a block of `yaml` is saved under the path in its first line, and a block of
`text` must have been printed. The test supplies only the way to `lab1`, and the answers to prompts.
"""

import contextlib
import os
import re
import select
import shlex
import shutil
import signal
import subprocess

import pytest
from testlab import hosts

HOST = f"tutorial-{os.getpid()}"
SUDO_PASSWORD, VAULT_PASSWORD = "for-sudo", "for-the-vault"
ANSWERS = {"become password: ": SUDO_PASSWORD, "vault password: ": VAULT_PASSWORD}
DONE, FAILED = "<the block is done>", "<a command has failed>"


class Terminal:
    """One bash, whose commands ask for passwords on a real terminal. It starts in the folder that holds the clone."""

    def __init__(self, clone, environment):
        self.clone = clone
        self.folder = clone.parent / "lab"  # the admin's own, which the tutorial makes
        self.screen, device = os.openpty()
        script, self.commands = os.pipe()
        self.bash = subprocess.Popen(
            ["setsid", "--ctty", "bash", "-o", "pipefail", f"/dev/fd/{script}"],
            cwd=clone.parent,
            env=environment,
            pass_fds=[script],
            **dict.fromkeys(("stdin", "stdout", "stderr"), device),
        )
        os.close(script)
        os.close(device)
        self.run(f"trap 'echo \"{FAILED}\"' ERR")

    def run(self, commands):
        os.write(self.commands, f"{commands}\necho '{DONE}'\n".encode())
        received = b""
        while DONE.encode() not in received:
            assert select.select([self.screen], [], [], 600)[0], f"It hangs after: {received.decode()}"
            received += os.read(self.screen, 65536)
            for prompt, answer in ANSWERS.items():
                if received.lower().endswith(prompt.encode()):
                    os.write(self.screen, f"{answer}\n".encode())
        printed = re.sub(r"\x1b\[[\d;]*m|\r", "", received.decode()).partition(DONE)[0]
        print(f"$ {commands}{printed}")
        assert FAILED not in printed
        return printed

    def follow(self, page, heading=None):
        """Carries out a page, or one section of it, and gives all that was printed."""
        text = (self.clone / "docs" / page).read_text()
        if heading:
            text = text.split(f"\n## {heading}\n")[1].partition("\n## ")[0]
        printed = []
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            if language == "sh":
                printed.append(self.run(block))
            elif language == "yaml":
                (self.folder / block.splitlines()[0].removeprefix("# ")).write_text(block)
            else:
                assert [line for line in block.splitlines() if gist(line) not in gist(printed[-1])] == []
        return "".join(printed)

    def close(self):
        os.killpg(self.bash.pid, signal.SIGKILL)  # under nohup, it would ignore a hangup
        self.bash.wait()
        os.close(self.commands)
        os.close(self.screen)


def gist(text):
    """Without what differs from machine to machine: sizes, the bar that shows them, and where lines break."""
    return " ".join(re.sub(r"\d+\.\d+|\[[#a-z.]{32}\]", "", text).split())


def fresh_clone(folder):
    """Of the tracked files as they are now, so that an edit is tested before it is committed."""
    origin = folder / "origin"
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=hosts.ROOT, capture_output=True, text=True, check=True)
    for name in filter(None, listed.stdout.split("\0")):
        if os.path.lexists(hosts.ROOT / name):
            (origin / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(hosts.ROOT / name, origin / name, follow_symlinks=False)
    git = "git -c user.name=test -c user.email=test@example.org"
    script = f"git init -q && git add . && {git} commit -qm all && git clone -q . ../home/gpulab-llm"
    subprocess.run(script, shell=True, cwd=origin, check=True)
    return folder / "home/gpulab-llm"


def way_to_lab1(folder, ports):
    """The environment of a user for whom `lab1` is the test host. `ports` maps its ports to local ones."""
    config = folder / "ssh_config"
    config.write_text(hosts.ssh_config(HOST).read_text().replace(f"Host {HOST}\n", "Host lab1\n"))
    (folder / "bin").mkdir()
    for name in ("ssh", "sftp", "scp"):
        program = folder / "bin" / name
        program.write_text(f'#!/bin/sh\nexec {shlex.join([shutil.which(name), "-F", str(config)])} "$@"\n')
        program.chmod(0o755)
    routes = [f"connect-to = lab1:{port}:127.0.0.1:{local}\n" for port, local in ports.items()]
    (folder / ".curlrc").write_text("".join(["noproxy = *\n", *routes]))
    # A new user has none of the developers' tools and settings.
    path = [entry for entry in os.get_exec_path() if not os.path.exists(f"{entry}/../pyvenv.cfg")]
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "PYTHON"))},
        "PATH": os.pathsep.join([str(folder / "bin"), *path]),
        "CURL_HOME": str(folder),
        "XDG_CACHE_HOME": str(folder / "cache"),
        "ANSIBLE_SSH_CONTROL_PATH_DIR": str(folder),  # so that no open connection to another `lab1` is used
    }


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t")
    with contextlib.ExitStack() as stack:
        stack.callback(hosts.down, HOST)
        hosts.up(HOST, "bookworm")
        hosts.check(
            HOST, f"echo admin:{SUDO_PASSWORD} | sudo chpasswd && sudo sed -i s/NOPASSWD:// /etc/sudoers.d/admin"
        )
        ports = {port: stack.enter_context(hosts.tunnel(HOST, port)) for port in (8000, 8001)}
        yield stack.enter_context(contextlib.closing(Terminal(fresh_clone(folder), way_to_lab1(folder, ports))))


@pytest.fixture(scope="module")
def tutorial(terminal):
    return terminal.follow("tutorial.md")


@pytest.fixture
def recipe(terminal, tutorial):
    return lambda heading: terminal.follow("recipes.md", heading)


def running():
    """By model, an id that changes whenever it starts."""
    units = re.findall(r"llm-(\S+)\.service", hosts.check(HOST, "systemctl list-units --state=active 'llm-*'"))
    return {name: hosts.check(HOST, f"systemctl show llm-{name} -P InvocationID") for name in units}


def test_the_tutorial_ends_with_an_answer_that_needs_the_key(terminal, tutorial):
    assert "Paris" in tutorial and " changed=0 " in tutorial.rpartition("PLAY RECAP")[2]
    assert "0.0.0.0:8000" in hosts.check(HOST, "ss -ltn")
    assert "401" in terminal.run("curl -s -o /dev/null -w '%{http_code}' -d {} http://lab1:8000/v1/chat/completions")
    key = terminal.run("echo $KEY").strip()
    assert key.startswith("sk-") and key not in tutorial
    assert not any(key in path.read_text() for path in terminal.folder.glob("inventory/**/*.yml"))


def test_the_collection_runs_as_installed_and_with_no_configuration(terminal, tutorial):
    assert "config file = None" in terminal.run("ansible-playbook --version")
    assert list(terminal.folder.glob(".venv/lib/*/site-packages/ansible_collections/gpulab/llm/playbooks/site.yml"))


def test_a_model_is_added_and_the_other_is_left_alone(recipe):
    before = running()
    assert '"embedding":[' in recipe("Add a model")
    assert running()["smol"] == before["smol"]


def test_a_model_is_changed_and_another_is_removed(recipe):
    before = running()
    assert "a context of 2048, as asked, for 4 requests at once" in recipe("Change or remove a model")
    assert running().keys() == {"smol"} and running()["smol"] != before["smol"]


def test_an_upgrade_that_brings_no_new_engine_restarts_nothing(recipe):
    before = running()
    assert "Nothing to do." in recipe("Upgrade the engines") and running() == before


def test_a_models_ram_is_limited(recipe):
    recipe("Limit a model's RAM and CPU time")
    assert int(hosts.check(HOST, "systemctl show llm-smol -P MemoryMax")) == 4 * 2**30


def test_weights_are_converted_ahead_and_nothing_restarts(recipe):
    def conversions():
        return len(hosts.check(HOST, "find /var/lib/gpulab/weights/converted -name gpulab.json").splitlines())

    before, converted = running(), conversions()
    recipe("Install now and restart later")
    assert running() == before and conversions() == converted + 1


def test_everything_is_removed(recipe):
    recipe("Remove everything")
    assert not running() and hosts.ssh(HOST, "test -e /usr/local/bin/gpulab").returncode == 1
