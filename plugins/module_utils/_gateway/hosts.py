"""The gateway's links to the agents. It follows each one's models, and notices a host that has fallen silent."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import math
import ssl
import time
from pathlib import Path
from typing import Sequence, TypeVar

import aiohttp
import msgspec

from .._relay import limits, tls
from .._relay.client import Pool
from .._relay.forwarding import Deadline, client_session
from .._relay.messages import HOST_ROUTE, MODELS_ROUTE, HostReport, ModelsReport
from .._system.files import write_whole
from .replicas import Remembered, Replicas

T = TypeVar("T")
_FAILURES = (aiohttp.ClientError, OSError, msgspec.DecodeError)
_LONGEST_REPORT = 2**23
_RETRY_SECONDS, _FRESH_SECONDS = 0.5, 1


class HostEntry(msgspec.Struct, frozen=True):
    name: str
    address: str  # with the port
    certificate: str


class _Memory(msgspec.Struct):
    format: int
    hosts: dict[str, list[Remembered]]


class AgentClient:
    def __init__(self, entry: HostEntry, context: ssl.SSLContext) -> None:
        self.entry, self.url = entry, f"https://{entry.address}"
        # Our idle connections end before the agent would end them.
        idle_seconds, (host, _, port) = limits.IDLE_SECONDS / 5, entry.address.rpartition(":")
        self.session = client_session(aiohttp.TCPConnector(ssl=context, limit=0, keepalive_timeout=idle_seconds))
        self.pool = Pool(host.strip("[]"), int(port), context, idle_seconds)
        self.exchanges: set[Deadline] = set()
        self.fault: str | None = None
        self.was_asked = asyncio.Event()
        self._cards, self._described_at = HostReport(), -math.inf
        self._describing: asyncio.Task[None] | None = None

    async def get(self, route: str, kind: type[T], seconds: float, **query: str) -> T:
        async with asyncio.timeout(seconds), self.session.get(self.url + route, params=query) as answer:
            answer.raise_for_status()
            if (answer.content_length or math.inf) > _LONGEST_REPORT:
                raise aiohttp.ClientPayloadError
            return msgspec.json.decode(await answer.read(), type=kind)

    async def cards(self) -> HostReport:
        """The last that are known, if the host is slow."""

        async def describe() -> None:
            with contextlib.suppress(*_FAILURES):
                self._cards = await self.get(HOST_ROUTE, HostReport, limits.DESCRIBING_SECONDS + limits.SILENT_SECONDS)
            self._describing, self._described_at = None, time.monotonic()

        if time.monotonic() > self._described_at + _FRESH_SECONDS:
            self._describing = self._describing or asyncio.ensure_future(describe())
            await asyncio.wait([self._describing], timeout=limits.ACCEPT_SECONDS)
        return self._cards


class Hosts:
    def __init__(self, folder: Path, memory_file: Path) -> None:
        self._folder, self._memory_file = folder, memory_file
        try:
            memory = msgspec.json.decode(memory_file.read_bytes(), type=_Memory).hosts
        except (OSError, msgspec.DecodeError):  # the hosts will tell it all again
            memory = {}
        self.replicas, self._saved = Replicas(time.monotonic, memory), memory
        self.links: dict[str, AgentClient] = {}
        self.saves = True
        self._own_certificate = ""
        self._following: dict[AgentClient, asyncio.Task[None]] = {}

    async def link(self, entries: Sequence[HostEntry], own_certificate: str) -> None:
        """Returns when each new one has answered or has had its time, so that the next request finds its models."""
        kept = {link.entry: link for link in self.links.values()} if own_certificate == self._own_certificate else {}
        new = [entry for entry in entries if entry not in kept]
        contexts = {entry: tls.pinned(self._folder, [entry.certificate], is_server=False) for entry in new}
        self.links = {entry.name: kept.get(entry) or AgentClient(entry, contexts[entry]) for entry in entries}
        self._own_certificate = own_certificate
        self.replicas.keep_hosts(self.links)
        for link in (self.links[entry.name] for entry in new):
            self._following[link] = asyncio.ensure_future(self._follow(link))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(limits.ACCEPT_SECONDS):
                for link in list(self.links.values()):
                    await link.was_asked.wait()

    async def save(self) -> None:
        if self.saves and (memory := self.replicas.memory()) != self._saved:
            with contextlib.suppress(OSError):  # a full disk stops no request, and this is tried again
                text = msgspec.json.encode(_Memory(1, memory)).decode()
                await asyncio.to_thread(write_whole, self._memory_file, text)
                self._saved = memory

    async def close(self) -> None:
        for task in self._following.values():
            task.cancel()
        await asyncio.gather(*self._following.values(), return_exceptions=True)

    async def _follow(self, link: AgentClient) -> None:
        """A link that a reload has dropped is kept until its last answers are over."""
        name, version, failures, last_heard = link.entry.name, "", 0, time.monotonic()
        async with link.session, contextlib.AsyncExitStack() as ending:
            ending.callback(link.pool.close_idle, 0)
            while self.links.get(name) is link or link.exchanges:
                link.pool.close_idle()
                try:
                    report = await link.get(MODELS_ROUTE, ModelsReport, limits.SILENT_SECONDS, after=version)
                except _FAILURES as error:
                    is_silent = time.monotonic() - last_heard >= limits.SILENT_SECONDS - limits.POLL_SECONDS / 2
                    for exchange in link.exchanges if is_silent else ():
                        exchange.cut()
                    # One failure may be only that of a connection to an agent that has been replaced.
                    if (failures := failures + 1) > 1 or is_silent:
                        self._lose(link, error)
                        await asyncio.sleep(_RETRY_SECONDS)
                    continue
                version, failures, last_heard = report.version, 0, time.monotonic()
                if self.links.get(name) is link:
                    self._hear(link, report)
        del self._following[link]

    def _hear(self, link: AgentClient, report: ModelsReport) -> None:
        if link.fault:
            logging.info("%s answers again.", link.entry.name)
        self.replicas.hear(link.entry.name, report.models)
        link.fault = None
        link.was_asked.set()

    def _lose(self, link: AgentClient, error: Exception) -> None:
        if self.links.get(link.entry.name) is not link:
            return
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            fault = f"What answers at {link.entry.address} has not its certificate."
        elif isinstance(error, (aiohttp.ClientConnectorError, TimeoutError)):
            fault = f"It does not answer at {link.entry.address}."
        else:
            fault = f"It turns the gateway away at {link.entry.address}."
        if not link.fault:
            logging.warning("%s: %s", link.entry.name, fault)
        self.replicas.hosts[link.entry.name].is_up, link.fault = False, fault
        link.was_asked.set()
