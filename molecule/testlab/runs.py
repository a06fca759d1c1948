"""Running the playbooks from a test, with some variables changed."""

import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from . import hosts


def unwrapped(text: str) -> str:
    """With each of our errors and warnings on one line again."""
    paragraph = r"(?m)^ *(?:\S+: )?(?:Error|Warning): .*(?:\n +(?!Error: |Warning: )\S.*)+"
    return re.sub(paragraph, lambda match: re.sub(r"\n +", " ", match[0]), text)


class Run:
    def __init__(self, status: int, output: str, plan: dict | None) -> None:
        self.status, self.printed, self.plan = status, output, plan
        self.output = unwrapped(output)

    @property
    def changed(self) -> int:
        assert self.status == 0, self.output
        return sum(map(int, re.findall(r"changed=(\d+)", self.output.rpartition("PLAY RECAP")[2])))

    @property
    def errors(self) -> list[dict]:
        assert self.status != 0 and "Traceback" not in self.output and " changed=0 " in self.output, self.output
        return [problem for problem in self.plan["problems"] if problem["severity"] == "error"]

    def model(self, name: str) -> dict:
        return next(model for model in self.plan["models"] if model["name"] == name)


def inventory(folder: Path, *names: str) -> Path:
    """Writes one that holds these test hosts and nothing else."""
    entries = {name: {"ansible_ssh_common_args": f"-F {hosts.ssh_config(name)}"} for name in names}
    path = folder / "inventory.yml"
    path.write_text(json.dumps({"all": {"hosts": entries}}))
    return path


def run(
    inventory: Path,
    playbook: str | Path = "site",
    *options: str,
    kill_at: str = "",
    tree: Path = hosts.ROOT,
    **variables: object,
) -> Run:
    """With `kill_at`, the run is killed as soon as it prints those words. `tree` is the checkout whose code runs."""
    # Molecule's own settings would otherwise stand in for those that a user has.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    environment["ANSIBLE_CONFIG"] = str(tree / "ansible.cfg")
    with tempfile.TemporaryDirectory() as scratch:
        environment["XDG_CACHE_HOME"] = scratch  # no build from an earlier test run
        extra = Path(scratch, "variables.yml")
        # As !unsafe, so that no test's text is taken for a template.
        lines = [
            f"{name}: {'!unsafe ' * isinstance(value, list | dict)}{json.dumps(value, ensure_ascii=False)}"
            for name, value in variables.items()
        ]
        extra.write_text("\n".join([f"llm_plan_dir: {scratch}", *lines]))
        argv = [
            "ansible-playbook",
            "-i",
            str(inventory),
            playbook if isinstance(playbook, Path) else f"{tree}/playbooks/{playbook}.yml",
            "-e",
            f"@{extra}",
            *options,
        ]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        output = ""
        with subprocess.Popen(argv, cwd=inventory.parent, env=environment, text=True, **pipes) as process:
            for line in process.stdout:
                output += line
                if kill_at and kill_at in line:
                    _kill_with_children(process.pid)
                    break
        plans = [json.loads(path.read_text()) for path in sorted(Path(scratch).glob("*.json"))]
    return Run(process.returncode, output, plans[0] if plans else None)


def eventually(condition, seconds=240, pause=0.5):
    """Waits until a function returns something true. The limit is generous: this does not test speed."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return found


def _kill_with_children(pid: int) -> None:
    """Not by process group: Ansible's workers make their own."""
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGSTOP)
        for child in [
            child for tasks in Path(f"/proc/{pid}/task").iterdir() for child in (tasks / "children").read_text().split()
        ]:
            _kill_with_children(int(child))
        os.kill(pid, signal.SIGKILL)
