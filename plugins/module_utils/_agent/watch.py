"""Follows the host's models as they change, and notices one that has fallen silent."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import secrets
import subprocess
from collections import defaultdict

import msgspec

from .._relay import limits
from .._relay.forwarding import Deadline
from .._relay.messages import ModelReport
from .models import HostReader, ServedModel
from .sockets import Address, NotAccepted, until_accepted

_LOOK_SECONDS = 0.2
_LOADED = ("ready", "unresponsive")
_IDLE_SHARE = 0.05  # of a core


class Watch:
    def __init__(self, host: HostReader) -> None:
        self._host = host
        self.models: dict[str, ServedModel] = {}
        self.version, self._changed = "", asyncio.Event()
        self.exchanges: dict[str, set[Deadline]] = defaultdict(set)  # the open ones, by model
        self._silent: set[str] = set()
        self._checks: dict[str, asyncio.Task[None]] = {}

    async def refresh(self) -> None:
        models = {model.report.name: model for model in await asyncio.to_thread(self._host.models)}
        if models != self.models or not self.version:
            self.models = models
            self.announce()
        ready = {name for name, model in models.items() if model.report.state in _LOADED and model.listener}
        for name in self._checks.keys() - ready:
            self._checks.pop(name).cancel()
            self._note(name, is_silent=False)
        for name in ready - self._checks.keys():
            self._checks[name] = asyncio.ensure_future(self._check(name))

    async def follow(self) -> None:
        last = None
        while True:
            try:
                if (mark := self._host.mark()) != last:
                    await self.refresh()
                    last = mark
            except Exception:  # as when systemd is being reloaded. What is known stays, and is asked for again
                logging.exception("Cannot read the models.")
                await asyncio.sleep(1)
            await asyncio.sleep(_LOOK_SECONDS)

    def announce(self) -> None:
        changed, self._changed, self.version = self._changed, asyncio.Event(), secrets.token_hex(8)
        changed.set()

    async def until_other_than(self, version: str | None) -> None:
        if version == self.version:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), limits.POLL_SECONDS)

    def report(self, model: ServedModel) -> ModelReport:
        if model.report.name not in self._silent:
            return model.report
        why = "It accepts no connection."
        return msgspec.structs.replace(
            model.report, state="unresponsive", why=why, takes_requests=False, is_faulty=True
        )

    @property
    def silent(self) -> dict[str, str | None]:
        return {name: self.report(self.models[name]).why for name in self._silent}

    def _note(self, name: str, *, is_silent: bool) -> None:
        if is_silent != (name in self._silent):
            self._silent ^= {name}
            self.announce()

    async def _check(self, name: str) -> None:
        """An engine that reads a long prompt still accepts connections, or else it uses the CPU."""
        seconds = (limits.SILENT_SECONDS - limits.POLL_SECONDS) / 2
        while True:
            await asyncio.sleep(limits.POLL_SECONDS)
            while await _is_silent(self.models[name].engine_address, seconds):
                self._note(name, is_silent=True)
                before = await self._cpu_seconds(name)
                if not await _is_silent(self.models[name].engine_address, seconds):
                    break
                after = await self._cpu_seconds(name)
                if before is not None and after is not None and after - before < _IDLE_SHARE * seconds:
                    for exchange in self.exchanges[name]:
                        exchange.cut()
            self._note(name, is_silent=False)

    async def _cpu_seconds(self, name: str) -> float | None:
        with contextlib.suppress(OSError, subprocess.SubprocessError):  # likeliest on a host that is overloaded
            return await asyncio.to_thread(self._host.cpu_seconds, name)
        return None


async def _is_silent(address: Address, seconds: float) -> bool:
    """A closed port is not silence: its unit will say what has happened."""
    try:
        async with asyncio.timeout(seconds):
            transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, *address)
            with contextlib.closing(transport):
                await until_accepted(transport)
    except (OSError, NotAccepted) as error:
        return isinstance(error, TimeoutError)
    return False
