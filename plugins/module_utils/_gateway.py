"""Puts the gateway's files in place once nginx has accepted them, and has it take them up without a break."""

from __future__ import annotations

import hashlib
import os
import pwd
import subprocess
import tempfile
import time
from pathlib import Path

from . import _systemd
from ._causes import causal_line
from ._containers import WouldLoseCards, keep_cards
from ._contract.files import read_text, write_whole
from ._contract.paths import (
    ACCOUNT_COMMENT,
    GATEWAY_BODIES,
    GATEWAY_FOLDER,
    GATEWAY_RUN,
    GATEWAY_UNIT,
    NGINX,
    REPORT_UNIT,
    UNIT_HEADER,
    UNITS,
)
from ._logs import journal
from ._packages import INSTALL_SCRIPTS, play_proxies
from ._survey.gateway import missing_packages


class GatewayError(Exception):
    pass


def _run(*argv: str, doing: str) -> None:
    done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, stdin=subprocess.DEVNULL, text=True)
    if done.returncode:
        lines = done.stdout.splitlines()
        raise GatewayError(f"Cannot {doing}: {next((x for x in lines if '[emerg]' in x), None) or causal_line(lines)}")


def _keep_cards() -> None:
    try:
        keep_cards()
    except WouldLoseCards as refusal:
        raise GatewayError(str(refusal)) from None


def _is_enabled(unit: str) -> bool:
    return Path(UNITS, "multi-user.target.wants", unit).is_symlink()


class Gateway:
    def __init__(self, files: dict[str, str], secrets: dict[str, str], units: dict[str, str], account: str) -> None:
        self._files, self._unit, self._account = {**files, **secrets}, units[GATEWAY_UNIT], account
        self._helpers = {name: text for name, text in units.items() if name != GATEWAY_UNIT}
        self._triggers = [name for name in self._helpers if not name.endswith(".service")]
        self._folder, self._unit_file = Path(GATEWAY_FOLDER), Path(UNITS, GATEWAY_UNIT)
        self._stamp = Path(GATEWAY_RUN, "loaded")  # so that a run that was cut short is finished by the next
        self._outdated = Path(GATEWAY_RUN, "outdated-unit")  # a restart deletes it
        self._digest = hashlib.sha256(repr([sorted(self._files.items()), sorted(units.items())]).encode()).hexdigest()
        self._began = time.time()
        self.before = read_text(self._folder / "nginx.conf")

    def is_current(self) -> bool:
        units = {GATEWAY_UNIT: self._unit, **self._helpers}
        for path in (Path(UNITS, name) for name in units):
            if not read_text(path).startswith(UNIT_HEADER) and os.path.lexists(path):
                raise GatewayError(f"{path} is masked, or someone else's. Move it away, and it will be ours.")
        same = all(read_text(self._folder / name) == text for name, text in self._files.items())
        same &= all(read_text(Path(UNITS, name)) == text for name, text in units.items())
        shown = _systemd.show([GATEWAY_UNIT, *self._triggers], "ActiveState") if same else {}
        enabled = all(map(_is_enabled, shown))
        if not (same and enabled and all(one["ActiveState"] == "active" for one in shown.values())):
            return False
        # One that systemd started after the files were written has read them.
        return read_text(self._stamp) in ("", self._digest)

    def _shown(self, name: str) -> str:
        return _systemd.show([GATEWAY_UNIT], name)[GATEWAY_UNIT][name]

    def _needs_reload(self) -> bool:
        """Of systemd. A run that was cut short may have written the units, and left it at that."""
        units = {GATEWAY_UNIT: self._unit, **self._helpers}
        if any(read_text(Path(UNITS, name)) != text for name, text in units.items()) or self._outdated.exists():
            return True
        shown = _systemd.show(list(units), "ActiveState", "NeedDaemonReload")
        is_stale = any(one["NeedDaemonReload"] == "yes" for one in shown.values())
        return is_stale and shown[GATEWAY_UNIT]["ActiveState"] != "active"

    def converge(self) -> None:
        if reloads := self._needs_reload():
            _keep_cards()
        self._install()
        self._try_out()
        running = self._shown("ActiveState") == "active"
        if running:
            self._stamp.write_text("outdated")
        earlier = {name: read_text(self._folder / name) for name in self._files}
        self._write(self._files)
        earlier_unit = read_text(self._unit_file)
        # Not by systemd's NeedDaemonReload, which later versions set on every unit when any is enabled.
        if running and earlier_unit != self._unit:
            self._outdated.touch()
        new_unit = earlier_unit != self._unit or self._outdated.exists() or not running
        edited = [name for name, text in self._helpers.items() if read_text(Path(UNITS, name)) != text]
        for name in edited:
            write_whole(Path(UNITS, name), self._helpers[name])
        if new_unit:
            write_whole(self._unit_file, self._unit)
        if reloads:
            _run("systemctl", "daemon-reload", doing="reload systemd")
        if disabled := [name for name in (GATEWAY_UNIT, *self._triggers) if not _is_enabled(name)]:
            _run("systemctl", "enable", "--no-reload", *disabled, doing="enable the gateway")
        _run("systemctl", "restart" if edited else "start", *self._triggers, doing="start the gateway's helpers")
        # A reload cannot move a port. The unit notes the address, so a new address is a new unit.
        if running and not new_unit:
            self._reload()
        elif subprocess.call(["systemctl", "restart", GATEWAY_UNIT], stderr=subprocess.DEVNULL):
            complaint = self._last_complaint()  # a port that is taken, say, which no trial shows
            if running:
                self._write(earlier)
                write_whole(self._unit_file, earlier_unit)
                if reloads:
                    subprocess.call(["systemctl", "daemon-reload"])
                subprocess.call(["systemctl", "restart", GATEWAY_UNIT], stderr=subprocess.DEVNULL)
            raise GatewayError(f"The gateway does not start{', and has its old settings again' * running}: {complaint}")
        # The next request starts it again, with the new hosts and models.
        subprocess.call(["systemctl", "stop", f"{REPORT_UNIT}.service"], stderr=subprocess.DEVNULL)
        self._stamp.write_text(self._digest)

    def _write(self, files: dict[str, str]) -> None:
        """nginx reads the page as its account, and all else as root."""
        for name, text in files.items():
            write_whole(self._folder / name, text, 0o644 if name.startswith("page/") else 0o600)

    def _install(self) -> None:
        if packages := missing_packages():
            _keep_cards()  # the package's scripts reload systemd
            script = INSTALL_SCRIPTS["apt"]
            if "nginx" in packages:  # or the package would put its own site on port 80
                guard = "systemctl unmask --runtime nginx; systemctl disable nginx"
                script = f"systemctl mask --runtime nginx; trap '{guard}' EXIT; {script}"
            job = [
                "systemd-run",
                "--quiet",
                "--wait",
                "--pipe",
                "--collect",
                "--property=EnvironmentFile=-/etc/environment",
            ]
            job += [f"--setenv={name}={value}" for name, value in play_proxies().items()]
            _run(
                *job,
                "sh",
                "-c",
                script,
                "sh",
                *packages,
                doing=f"install {' and '.join(packages)}",
            )
        try:
            pwd.getpwnam(self._account)
        except KeyError:
            options = ["--system", "--user-group", "--home-dir=/nonexistent", "--shell=/usr/sbin/nologin"]
            _run("useradd", *options, f"--comment={ACCOUNT_COMMENT}", self._account, doing="add the gateway's account")
        self._folder.parent.mkdir(exist_ok=True)
        (self._folder / "page").mkdir(parents=True, exist_ok=True)
        self._folder.chmod(0o711)

    def _try_out(self) -> None:
        with tempfile.TemporaryDirectory(dir="/run", prefix="gpulab-") as scratch:
            for name, text in self._files.items():
                moved = text.replace(f"{GATEWAY_RUN}/", f"{scratch}/").replace(GATEWAY_BODIES, scratch)
                Path(scratch, name).parent.mkdir(exist_ok=True)
                Path(scratch, name).write_text(moved, encoding="utf-8")
            argv = [NGINX, "-t", "-q", "-e", "stderr", "-p", f"{scratch}/", "-c", f"{scratch}/nginx.conf"]
            _run(*argv, doing="use the gateway's new settings, so it keeps its old ones")

    def _reload(self) -> None:
        """nginx only logs a reload that fails. One that works ends with new workers."""
        master = self._shown("MainPID")
        children = Path(f"/proc/{master}/task/{master}/children")
        workers = set(read_text(children).split())
        _run("systemctl", "reload", GATEWAY_UNIT, doing="reload the gateway")
        deadline = time.monotonic() + 20
        while set(read_text(children).split()) <= workers:
            if time.monotonic() > deadline:
                raise GatewayError(f"The gateway keeps its old settings: {self._last_complaint()}")
            time.sleep(0.05)
        time.sleep(0.2)  # for the old workers to stop accepting

    def _last_complaint(self) -> str:
        subprocess.call(["journalctl", "--sync"])
        lines = [entry.text for entry in journal(GATEWAY_UNIT, self._began)]
        lines = [line for line in lines if "[emerg]" in line and "still could" not in line]
        return lines[-1] if lines else f"see `journalctl -u {GATEWAY_UNIT}`"
