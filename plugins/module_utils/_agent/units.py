"""Reads the host's models from their units, and from what systemd says of those."""

from __future__ import annotations

import asyncio
import contextlib
import os
import platform
import pwd
import sys
import time
from pathlib import Path
from typing import Mapping
from urllib.parse import urlsplit

import msgspec

from .._contract.digest import digest
from .._contract.events import PAUSING, WAITING
from .._contract.paths import DRIVER_FOLDER, KEY_VARIABLE, KEYS, RECORDS, RUN_FOLDERS, STATE_FILE, UNITS, unit_name
from .._contract.recovery import on_disk
from .._contract.state import SavedModel, ServiceInfo
from .._contract.survey import UnitFacts
from .._contract.tuning import TUNED
from .._contract.unit_files import LaunchLine, launch_in
from .._engines import ENGINES_ON_HOST
from .._relay import limits
from .._relay.messages import HostReport, ModelReport
from .._status.states import PROPERTIES, CardStates, active_loans, model_status
from .._survey import deployed
from .._system import systemd
from .._system.files import read_fields
from .models import ServedModel
from .sockets import Address, listener_at

_INVOCATIONS = "/run/systemd/units"  # systemd has a link there for each unit that runs
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_REBOOT_SECONDS = 1800


class Units:
    def __init__(self) -> None:
        self._models: list[ServedModel] = []
        self._is_changing = False
        self._described = HostReport()
        self._restarts_when_up: dict[str, int] = {}

    def mark(self) -> object:
        """Asking systemd takes a process, so that is done when a file or a socket has changed, and else rarely."""
        folders = [unit_name(model.report.name).rpartition(".")[0] for model in self._models]
        paths = [STATE_FILE, UNITS, KEYS, _INVOCATIONS, DRIVER_FOLDER]
        paths += [f"{parent}/{folder}" for parent in (RECORDS, RUN_FOLDERS) for folder in folders]
        sockets = [listener_at(address) for one in self._models for address in {one.address, one.engine_address}]
        return (
            list(map(_changed_at, paths)),
            sockets,
            self._cards(),
            time.monotonic() // (1 if self._is_changing else 15),
        )

    def models(self) -> list[ServedModel]:
        (state, _, _), units = deployed.state_and_units()
        # One whose unit a run has yet to write is worth waiting for too.
        saved = {**state.models, **on_disk(state, units, platform.node())}
        shown = systemd.show(list(map(unit_name, saved)), *PROPERTIES)
        cards = self._cards()
        is_draining = any(one["ActiveState"] == "deactivating" for one in shown.values())
        self._models = [
            _Reading(name, one, one.info, units, shown[unit_name(name)], cards).model(
                is_pending=name in state.pending,
                is_wanted=name in state.models and state.models[name].started,
                is_draining=is_draining,
                earlier_restarts=self._restarts_when_up.get(name, 0),
            )
            for name, one in sorted(saved.items())
            if one.info
        ]
        for report in (one.report for one in self._models):
            known = report.restarts if report.state == "ready" else self._restarts_when_up.get(report.name, 0)
            self._restarts_when_up[report.name] = min(known, report.restarts)  # a run starts systemd's count anew
        self._is_changing = any(one.report.back_within or one.report.state == "loading" for one in self._models)
        return self._models

    def _cards(self) -> CardStates:
        return CardStates(self._described.working, active_loans(), self._described.in_use)

    def cpu_seconds(self, model: str) -> float | None:
        used = systemd.show([unit_name(model)], "CPUUsageNSec")[unit_name(model)].get("CPUUsageNSec", "")
        return int(used) / 1e9 if used.isdecimal() and int(used) < 2**63 else None

    async def describe(self) -> HostReport:
        """In a process of its own: the driver can hang, and its library must not stay loaded through an upgrade."""
        argv = [sys.executable, "-I", sys.path[0], "describe-host"]
        child = await asyncio.create_subprocess_exec(
            *argv, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
        )
        try:
            printed, _ = await asyncio.wait_for(child.communicate(), limits.DESCRIBING_SECONDS)
            report = msgspec.json.decode(printed, type=HostReport)
        except (TimeoutError, msgspec.DecodeError):
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            fault = "Its cards cannot be read. Run `gpulab doctor` there."
            report = HostReport(problems=[{"severity": "error", "message": fault}], conditions={"driver": fault})
        self._described = report
        if _driver_is_changing():
            report.conditions = {}
        return report


class _Reading:
    def __init__(
        self,
        name: str,
        saved: SavedModel,
        info: ServiceInfo,
        units: Mapping[str, UnitFacts],
        shown: Mapping[str, str],
        cards: CardStates,
    ) -> None:
        self._name, self._saved, self._info, self._shown = name, saved, info, shown
        self._unit = units.get(unit_name(name))
        self._launch = launch_in(saved.unit) or LaunchLine({}, [], {})
        self._state, self._cause, self._restarts, self._is_faulty = model_status(name, info, units, shown, cards)
        is_tuned = self._state == "lent" and shown.get("StatusText", "").endswith(TUNED)
        self._is_lent = is_tuned or any(card in cards.lent for card in info.cards)

    def model(self, *, is_pending: bool, is_wanted: bool, is_draining: bool, earlier_restarts: int) -> ServedModel:
        """`is_pending` says that a run is changing it, and `is_draining` that some model of the host drains."""
        info, saved, launch = self._info, self._saved, self._launch
        engine = launch.option("address") or "127.0.0.1", int(launch.option("port") or 0)
        address = (_LOOPBACK.get(info.listen, info.listen), saved.port or 0) if info.on_demand else engine
        listener = self._listener(address)
        keeps_failing = self._restarts - earlier_restarts >= 2
        back_within = self._back_within(is_pending=is_pending, is_draining=is_draining, keeps_failing=keeps_failing)
        kind = ENGINES_ON_HOST.get(saved.engine)
        report = ModelReport(
            name=self._name,
            names=tuple(info.names) if info.url and info.started else (),
            state=self._state,
            why=self._cause,
            restarts=self._restarts,
            engine=saved.engine,
            task=launch.option("probe") or None,
            context=(saved.placement.context or None) if saved.placement else None,
            features=tuple(deployed.features(self._unit) if self._unit else launch.options.get("feature", ())),
            on_demand=info.on_demand,
            weights=None if is_pending or self._state not in ("ready", "asleep") else _identity(saved, info),
            takes_requests=listener is not None,
            back_within=back_within if is_wanted else 0,
            places=info.concurrency and info.concurrency * (kind.copies(info.argv) if kind else 1),
            is_faulty=self._is_faulty,
            is_changing=self._is_changing(is_pending=is_pending, is_draining=is_draining),
        )
        return ServedModel(
            report,
            address,
            engine,
            listener,
            key=read_fields(Path(KEYS, unit_name(self._name)), "=").get(KEY_VARIABLE) if info.keyed else None,
            scheme=urlsplit(info.url or "").scheme,
            path_prefix=launch.option("path-prefix"),
            is_private=info.is_private,
            allow_from=None if info.allow_from is None else tuple(info.allow_from),
        )

    def _listener(self, address: Address) -> int | None:
        """systemd says that the unit is up. Its engine may just have died, so the socket's owner counts too."""
        if self._info.on_demand:  # without a loan, its launcher knows best whether someone still computes there
            is_up = self._state not in ("down", "stopped") and not self._is_lent
        else:
            is_up = self._shown["ActiveState"] == "active" and self._state not in ("loading", "lent", "stopped")
        if not (is_up and (found := listener_at(address))):
            return None
        with contextlib.suppress(KeyError):
            owner = 0 if self._info.on_demand else pwd.getpwnam(self._info.user).pw_uid
            return found.inode if found.uid == owner else None
        return None

    def _back_within(self, *, is_pending: bool, is_draining: bool, keeps_failing: bool) -> float:
        if self._state == "lent":
            return 0
        if self._waits_for_the_driver():
            return _REBOOT_SECONDS
        status, activity = self._shown.get("StatusText", ""), self._shown["ActiveState"]
        if status.startswith(WAITING) and not (is_pending and status.startswith(PAUSING)):
            return 0
        is_back = activity == "active" and self._state == "loading" and not self._info.on_demand  # from a loan
        is_starting = (activity == "activating" or self._shown.get("Job") or is_back) and not keeps_failing
        is_changed = self._is_changed(is_pending=is_pending, is_draining=is_draining)
        return 2 * limits.POLL_SECONDS if is_changed or is_starting else 0

    def _is_changing(self, *, is_pending: bool, is_draining: bool) -> bool:
        is_queued = self._shown["ActiveState"] == "inactive" and bool(self._shown.get("Job"))  # as after a boot
        return (
            is_queued
            or self._waits_for_the_driver()
            or self._is_changed(is_pending=is_pending, is_draining=is_draining)
        )

    def _waits_for_the_driver(self) -> bool:
        return _driver_is_changing() and self._state not in ("ready", "asleep")

    def _is_changed(self, *, is_pending: bool, is_draining: bool) -> bool:
        # A run that was killed leaves it pending for good.
        longest = sum(int(self._launch.option(name) or 0) for name in ("timeout", "drain-timeout"))
        is_between = self._shown["ActiveState"] == "deactivating" or (self._state == "down" and is_draining)
        return is_between or (is_pending and time.time() - _changed_at(STATE_FILE) < longest)


def _driver_is_changing() -> bool:
    return time.time() - _changed_at(DRIVER_FOLDER) < 2 * _REBOOT_SECONDS


def _identity(saved: SavedModel, info: ServiceInfo) -> str:
    """A commit of the hub with the file in it, or else a path."""
    path = "".join(info.weights[:1])
    return digest(saved.commit, path.partition(saved.commit)[2] if saved.commit else path)


def _changed_at(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0
