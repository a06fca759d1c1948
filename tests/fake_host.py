"""The host side in this process: its files lie under a folder, and systemd and the journal are dictionaries."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from ansible_collections.gpulab.llm.plugins.module_utils._apply import calls  # noqa: F401  (so that its paths are moved)
from ansible_collections.gpulab.llm.plugins.module_utils._cli import main as cli
from ansible_collections.gpulab.llm.plugins.module_utils._survey import cards
from planning import STATE, UNITS

PLACES = ("/var/lib/gpulab", "/etc/gpulab", "/etc/systemd/system", "/run/gpulab", "/dev/gpulab", "/etc/needrestart")
RUNNING = {"ActiveState": "active", "SubState": "running", "InvocationID": "1"}
_OF_SERVICES = ("StatusText", "NRestarts", "MainPID")  # systemd prints no line for what a kind of unit lacks
STOPPED = {"ActiveState": "inactive", "SubState": "dead"}


class FakeHost:
    def __init__(self, root, monkeypatch, capsys):
        self.root, self._capsys = root, capsys
        self.units, self.journal, self.commands = {}, [], []
        self.gpu = {"driver": {"state": "absent", "version": None}, "cards": [], "links": []}
        for name, module in list(sys.modules.items()):
            if ".module_utils." in name and "gpulab" in name:
                for key, value in list(vars(module).items()):
                    if isinstance(value, str) and value.startswith(PLACES):
                        monkeypatch.setattr(module, key, f"{root}{value}")
        is_folder, self._run = os.path.isdir, subprocess.run
        monkeypatch.setattr(os.path, "isdir", lambda path: path == "/run/systemd/system" or is_folder(path))
        monkeypatch.setattr(subprocess, "run", self._answer)
        monkeypatch.setattr(cards, "describe", lambda *_, **__: self.gpu)

    def path(self, path):
        return Path(f"{self.root}{path}")

    def write(self, path, text):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_text(text)

    def deploy(self, lab):
        """Takes over what a simulated lab has."""
        survey = lab.survey(lab.settings)["gpu"]
        self.gpu = {**survey, "driver": {"library_version": None, **survey["driver"]}}
        self.write(STATE, lab.found["state"])
        for name, unit in lab.found["units"].items():
            self.write(UNITS + name, unit["text"])
            self.units[name] = dict(RUNNING if unit["state"] == "running" else STOPPED)
            link = self.path(f"{UNITS}llm.target.wants/{name}")
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            if unit["enabled"]:
                link.symlink_to(self.path(UNITS + name))
        for unit in lab.keys:
            self.write(f"/etc/gpulab/keys/{unit}", "GPULAB_API_KEY=k\n")
        return self

    def log(self, unit, *lines, run="1", ago=0):
        for line in lines:
            entry = {"MESSAGE": line, "_SYSTEMD_UNIT": unit, "_SYSTEMD_INVOCATION_ID": run}
            self.journal.append({**entry, "__REALTIME_TIMESTAMP": str(int((time.time() - ago) * 1e6))})

    def gpulab(self, *words):
        """Its exit status, and what it printed."""
        self._capsys.readouterr()
        status = cli.main(list(words))
        return status, self._capsys.readouterr().out

    def json(self, *words):
        return json.loads(self.gpulab(*words, "--json")[1])

    def _answer(self, argv, **options):
        if argv[0] not in ("systemctl", "journalctl"):
            return self._run(argv, **options)
        self.commands.append(argv)
        printed = self._show(argv) if argv[1] == "show" else self._journal(argv) if argv[0] == "journalctl" else ""
        return subprocess.CompletedProcess(argv, 0, printed, "")

    def _show(self, argv):
        names, blocks = argv[2].partition("=")[2].split(","), []
        for unit in argv[argv.index("--") + 1 :]:
            known = {"Id": unit, **self.units.get(unit, STOPPED)}
            has = [name for name in names if unit.endswith(".service") or name not in _OF_SERVICES]
            blocks.append("\n".join(f"{name}={known.get(name, '')}" for name in has))
        return "\n\n".join(blocks)

    def _journal(self, argv):
        words = [word.replace("--unit=", "_SYSTEMD_UNIT=") for word in argv]
        matches = dict(word.split("=") for word in words if word.startswith("_"))
        entries = [entry for entry in self.journal if matches.items() <= entry.items()]
        return "\n".join(json.dumps(entry) if "--output=json" in argv else entry["MESSAGE"] for entry in entries)
