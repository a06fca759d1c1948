"""Watches the lab, and posts its alerts. What has been told, or is yet to be, outlasts a restart."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
import math
import re
import ssl
import time
from pathlib import Path
from typing import Callable

import aiohttp
import msgspec

from .._relay import limits
from .._relay.messages import HostReport
from .._survey.system import distribution
from .._system.escaping import printable
from .._system.files import write_whole
from .alerts import Conditions, Troubles, review, survey
from .hosts import Hosts

_MOST_UNSENT, _LONGEST_LINE, _LONGEST_MESSAGE = 200, 700, 1900  # some chat programs refuse 2000 characters
_LOOKS_AT_SLEEPERS = 20  # one in so many, as a look wakes the cards
_POST_SECONDS = 10


class _Stored(msgspec.Struct):
    format: int = 1
    troubles: Troubles = {}
    unsent: list[str] = []


class Webhook:
    def __init__(self, hosts: Hosts, file: Path, own_faults: Callable[[], dict[str, str | None]]) -> None:
        self._hosts, self._file, self._own_faults = hosts, file, own_faults
        try:
            self._stored = msgspec.json.decode(file.read_bytes(), type=_Stored)
        except (OSError, msgspec.DecodeError):  # what is still wrong is told again
            self._stored = _Stored()
        self._saved = msgspec.json.encode(self._stored)
        self._reports: dict[str, HostReport] = {}
        self._url: str | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self.fault: str | None = None

    def point_at(self, url: str | None) -> None:
        """None ends the watch."""
        if url != self._url:
            for task in self._tasks:
                task.cancel()
            work = (self._look_at_cards(), self._watch(), self._deliver(url)) if url else ()
            self._url, self._tasks, self.fault = url, list(map(asyncio.ensure_future, work)), None

    async def _look_at_cards(self) -> None:
        for turn in itertools.count():
            links = {name: link for name, link in self._hosts.links.items() if self._is_due(name, turn)}
            found = dict(zip(links, await asyncio.gather(*(link.cards() for link in links.values()))))
            is_news = any(one.conditions != self._reports.get(name, one).conditions for name, one in found.items())
            self._reports |= found
            # One bad reading must not outlast the grace.
            await asyncio.sleep(min(limits.CARDS_SECONDS, limits.GRACE_SECONDS / 4 if is_news else math.inf))

    def _is_due(self, host: str, turn: int) -> bool:
        known = self._reports.get(host, HostReport()).conditions
        sleeps = all(one.state in ("asleep", "stopped") for one in self._hosts.replicas.by_host[host])
        is_calm = sleeps and known and not any(known.values())
        return not self._hosts.links[host].fault and not (is_calm and turn % _LOOKS_AT_SLEEPERS)

    async def _watch(self) -> None:
        while True:
            faults = {name: link.fault for name, link in self._hosts.links.items()}
            hosts = {"": Conditions(self._own_faults()), **dict(survey(self._hosts.replicas, faults, self._reports))}
            lines = map(_as_text, review(self._stored.troubles, hosts, time.time()))
            self._stored.unsent = [*self._stored.unsent, *lines][-_MOST_UNSENT:]
            if (content := msgspec.json.encode(self._stored)) != self._saved:
                with contextlib.suppress(OSError):  # a full disk is one of the things to tell
                    await asyncio.to_thread(write_whole, self._file, content.decode())
                    self._saved = content
            await asyncio.sleep(limits.GRACE_SECONDS / 10)

    async def _deliver(self, url: str) -> None:
        while True:
            ends = itertools.accumulate(len(line) + 1 for line in self._stored.unsent)
            if lines := [line for line, end in zip(self._stored.unsent, ends) if end <= _LONGEST_MESSAGE]:
                if not (fault := await _post(url, "\n".join(lines))):
                    del self._stored.unsent[: len(lines)]
                elif not self.fault:
                    logging.warning("The webhook takes no alert: %s.", fault)
                self.fault = fault
            await asyncio.sleep(limits.GRACE_SECONDS / (1 if self.fault else 10))


def _as_text(line: str) -> str:
    """Chat programs take `<!here>` and `@all` for commands, but not with a space of no width in them."""
    return re.sub(r"[<@]|\](?=\()", "\\g<0>\N{ZERO WIDTH SPACE}", printable(line)[:_LONGEST_LINE])


async def _post(url: str, text: str) -> str | None:
    """Gives the fault. That never has the address, which is a secret."""
    try:
        context = ssl.create_default_context(cafile=distribution().ca_bundle) if url.startswith("https") else True
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_POST_SECONDS)) as session:
            answer = await session.post(url, json={"text": text}, ssl=context, allow_redirects=False)
            answer.release()
        return f"it answers with status {answer.status}" if answer.status >= 300 else None
    except aiohttp.ClientSSLError:
        return "this host does not trust its certificate"
    except (aiohttp.ClientError, OSError, ValueError):
        return "it does not answer"
