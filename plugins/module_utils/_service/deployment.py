"""Brings the gateway or the agent to what a run hands over. If that does not start, all is as it was."""

from __future__ import annotations

import contextlib
import grp
import os
import re
import socket
import stat
import subprocess
import time
from pathlib import Path
from typing import Iterator

from .._contract.migrations import NGINX_FILES, NGINX_UNITS, STATUS_KEY, STATUS_UNITS
from .._contract.paths import KEYS, UNIT_HEADER, UNITS
from .._contract.services import (
    CLIENTS_TLS_FILE,
    KEY_FILE,
    PYTHON_LINK,
    RUNTIME_LINK,
    SETTINGS_FILE,
    UNLOADED_FILE,
    ServiceSpec,
    folder_of,
    needs_restart,
    unit_of,
)
from .._contract.unit_files import settings_named
from .._status.journal import journal
from .._survey.containers import keep_cards
from .._system import systemd
from .._system.files import read_text, write_whole
from . import certificates
from .control import ServiceError, ask


class Deployment:
    def __init__(self, spec: ServiceSpec) -> None:
        self._name, self._code, self._folder = spec["name"], spec["code"], Path(folder_of(spec["name"]))
        self._service, self._socket = unit_of(self._name), unit_of(self._name, "socket")
        self._files = {self._folder / name: text for name, text in spec["files"].items()}
        self._units = {Path(UNITS, name): text for name, text in (self._code["units"] if self._code else {}).items()}
        self._links: dict[Path, str] = {}
        if code := self._code:
            self._links = {self._folder / PYTHON_LINK: code["python"], self._folder / RUNTIME_LINK: code["runtime"]}
        self._at_boot = [path.name for path, text in self._units.items() if settings_named(text, "WantedBy")]
        self._earlier_units = [unit for unit in STATUS_UNITS if self._name == "agent" and Path(UNITS, unit).exists()]
        self._unloaded = self._folder / UNLOADED_FILE  # so that the next run finishes one that was cut short

    def is_current(self) -> bool:
        if not self._code and not (self._folder / RUNTIME_LINK).is_symlink():
            return True
        for path in self._units:
            if os.path.lexists(path) and not read_text(path).startswith(UNIT_HEADER):
                raise ServiceError(f"{path} is masked, or someone else's. Move it away, and it will be ours.")
        return (
            not self._unloaded.exists()
            and all(read_text(path) == text for path, text in {**self._files, **self._units}.items())
            and all(_target(link) == target for link, target in self._links.items())
            and all(_boot_link(unit).is_symlink() for unit in self._at_boot)
            and _are_active(*self._at_boot)
            and certificates.has_key_pair(self._folder)
        )

    def carry_out(self) -> None:
        was_active, wanted = _are_active(self._service), self._code["units"] if self._code else {}
        restarts = needs_restart({name: read_text(Path(UNITS, name)) for name in wanted}, wanted)
        reloads = any(read_text(path) != text for path, text in self._units.items())
        reloads |= bool(self._units) and self._unloaded.exists()
        if reloads:
            keep_cards()
        if self._code:
            self._check_port(self._code["units"][self._socket])
            if not certificates.has_key_pair(self._folder):
                certificates.make_key_pair(self._folder, f"{self._code['python']}/bin/openssl")
        restarts |= read_text(self._unloaded) == "restart"
        stopped = False
        try:
            with self._undone_on_failure():
                write_whole(self._unloaded, "restart" if restarts else "reload")
                self._write()
                certificates.copy_for_clients(self._folder)
                if reloads:
                    _systemctl("daemon-reload")
                if was_active and not (restarts and self._code):
                    ask(self._name, "load")
                elif self._code:
                    stopped = True
                    self._restart()
        except ServiceError as error:
            with contextlib.suppress(ServiceError):
                if reloads:
                    _systemctl("daemon-reload")
                if stopped:
                    subprocess.run(["systemctl", "stop", self._service, self._socket], capture_output=True)
                if stopped and was_active:
                    _systemctl("start", self._service)
            outcome = "goes on as it was" if was_active else "does not start"
            raise ServiceError(f"The {self._name} {outcome}, as {str(error).rstrip('.')}.") from None
        self._finish()

    def _check_port(self, socket_unit: str) -> None:
        """Before the one that runs is stopped."""
        address, _, port = settings_named(socket_unit, "ListenStream")[0].rpartition(":")
        files = [*(Path(UNITS, unit) for unit in (self._socket, *self._earlier_units)), self._folder / "nginx.conf"]
        is_ours = re.search(rf"(?m)^(ListenStream=| *listen )\S+:{port}\b", "".join(map(read_text, files)))
        family = socket.AF_INET6 if address.startswith("[") else socket.AF_INET
        try:
            socket.create_server((address.strip("[]"), 0 if is_ours else int(port)), family=family).close()
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise ServiceError(f"The {self._name} cannot listen on {address}:{port}: {cause}.") from None

    @contextlib.contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        paths = [*self._files, *self._units, self._unloaded, self._folder / CLIENTS_TLS_FILE, self._folder / KEY_FILE]
        files = {path: (read_text(path), path.stat()) if path.exists() else None for path in paths}
        links = {link: _target(link) for link in self._links}
        try:
            yield
        except ServiceError:
            for path, earlier in files.items():
                if earlier:
                    write_whole(path, earlier[0], stat.S_IMODE(earlier[1].st_mode), group=earlier[1].st_gid)
                else:
                    path.unlink(missing_ok=True)
            for link, target in links.items():
                _point(link, target) if target else link.unlink(missing_ok=True)
            raise

    def _write(self) -> None:
        key = self._folder / KEY_FILE
        group = grp.getgrnam(self._code["account"]).gr_gid if self._code else key.stat().st_gid
        self._folder.chmod(0o711)
        for path, text in self._files.items():
            path.parent.mkdir(exist_ok=True)
            is_public = path.name == SETTINGS_FILE or path.suffix == ".pem" or path.parent != self._folder
            write_whole(path, text, 0o644 if is_public else 0o640, group=group)
        for path, text in self._units.items():
            write_whole(path, text)
        for link, target in self._links.items():
            _point(link, target)
        secrets = [key, self._folder / CLIENTS_TLS_FILE]
        secrets += [Path(KEYS), *Path(KEYS).glob("llm-*")] if self._name == "agent" else []
        for path in filter(Path.exists, secrets):
            os.chown(path, 0, group)
            path.chmod(0o750 if path.is_dir() else 0o640)

    def _restart(self) -> None:
        began = time.time()
        _systemctl("stop", self._service, self._socket, *self._earlier_units)
        try:
            _systemctl("start", self._service)
        except ServiceError as error:
            said = [entry.text for entry in journal(self._service, began) if not entry.from_systemd]
            said = said or [entry.text for entry in journal(self._socket, began) if "Failed to" in entry.text]
            raise ServiceError(f"its log says: {said[-1]}" if said else str(error)) from None

    def _finish(self) -> None:
        for unit in self._at_boot:  # not by `systemctl enable`, which reloads systemd
            _point(_boot_link(unit), f"{UNITS}/{unit}")
        if self._at_boot:
            _systemctl("start", *self._at_boot)
        if self._code and self._name == "gateway":
            self._remove_nginx()
        Path(STATUS_KEY).unlink(missing_ok=True)
        if self._code or read_text(self._unloaded) != "restart":
            self._unloaded.unlink()

    def _remove_nginx(self) -> None:
        """What the releases up to 0.2.0 had here, with its copies of the models' keys. The packages are the admin's."""
        if units := [unit for unit in NGINX_UNITS if Path(UNITS, unit).exists()]:
            _systemctl("stop", *units)
        paths = [path for unit in units for path in (_boot_link(unit), Path(UNITS, unit))]
        for path in [*paths, *(self._folder / name for name in NGINX_FILES)]:
            path.unlink(missing_ok=True)


def _boot_link(unit: str) -> Path:
    return Path(UNITS, "multi-user.target.wants", unit)


def _systemctl(*words: str) -> None:
    if (done := subprocess.run(["systemctl", *words], capture_output=True, text=True)).returncode:
        raise ServiceError(f"`systemctl {' '.join(words)}` says: {done.stderr.strip()}")


def _are_active(*units: str) -> bool:
    return all(one["ActiveState"] in ("active", "reloading") for one in systemd.show(units, "ActiveState").values())


def _target(link: Path) -> str | None:
    return os.readlink(link) if link.is_symlink() else None


def _point(link: Path, target: str) -> None:
    fresh = link.with_name(f".{link.name}.new")
    fresh.unlink(missing_ok=True)
    fresh.symlink_to(target)
    fresh.replace(link)
