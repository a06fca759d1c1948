"""The agent's routes, and whom it lets in."""

from __future__ import annotations

import asyncio
import contextlib
import json
import socket
import ssl
from pathlib import Path
from typing import Any, Mapping
from urllib.parse import unquote

import msgspec
from aiohttp import web

from .._contract.services import SETTINGS_FILE, trusted_file
from .._relay import limits, tls
from .._relay.errors import HttpError, json_response, no_route
from .._relay.forwarding import client_session
from .._relay.messages import HOST_ROUTE, MODEL_HEADER, MODELS_ROUTE, NAME_HEADER, HostReport, ModelReport, ModelsReport
from .._relay.server import Server
from .._system.files import read_text
from .models import HostReader, ServedModel
from .relay import not_taken, relay
from .sockets import UnitConnector
from .watch import Watch


class Agent:
    def __init__(self, listener: socket.socket, folder: Path, host: HostReader) -> None:
        self._folder, self._host, self._watch = folder, host, Watch(host)
        self._server = Server(listener, self._handle, {})
        self._session = client_session(UnitConnector())
        self._trusted: set[bytes] = set()
        self._following: list[asyncio.Task[None]] = []
        self._describing: asyncio.Task[HostReport] | None = None
        self._is_stopping = False

    async def load(self) -> None:
        gateways = json.loads((self._folder / SETTINGS_FILE).read_bytes())["gateways"]
        trusted = list(filter(None, (read_text(self._folder / trusted_file(name)) for name in gateways)))
        context = tls.pinned(self._folder, trusted, is_server=True)
        if not self._following:
            await self._watch.refresh()
            self._following = [asyncio.ensure_future(work) for work in (self._watch.follow(), self._follow_cards())]
        self._trusted = set(map(ssl.PEM_cert_to_DER_cert, trusted))
        await self._server.listen(context)

    def answer(self, question: Mapping[str, Any]) -> dict[str, Any]:
        return {"silent": self._watch.silent}

    async def retire(self) -> None:
        self._server.retire()
        await self._server.until_unconnected()
        await self._session.close()

    async def stop(self) -> None:
        """It goes on reporting, or the gateways would take the host for silent and cut the last answers."""
        self._is_stopping = True
        self._watch.announce()
        while any(self._watch.exchanges.values()):
            await asyncio.sleep(0.05)
        self._server.retire()
        self._watch.announce()
        await self._server.until_unused()
        await self._session.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        # At each request, since a connection may be older than the last reload.
        secured, gateway = request.get_extra_info("ssl_object"), request.remote
        if not (secured and gateway and secured.getpeercert(binary_form=True) in self._trusted):
            raise HttpError(403, "address_refused", "This port is for the lab's gateways.")
        if entry := request.headers.get(MODEL_HEADER):
            model = self._watch.models.get(unquote(entry))
            report = model and self._report(model, gateway)
            # The gateway's knowledge may be a moment old, and an engine may answer to any name.
            if not (model and report and report.takes_requests):
                raise not_taken()
            if unquote(request.headers.get(NAME_HEADER, "")) not in report.names:
                raise not_taken()
            return await relay(request, model, self._session, self._watch.exchanges[report.name])
        if request.path == MODELS_ROUTE:
            await self._watch.until_other_than(known := request.query.get("after"))
            is_known = known == self._watch.version
            models = None if is_known else [self._report(model, gateway) for model in self._watch.models.values()]
            return json_response(ModelsReport(self._watch.version, models))
        if request.path == HOST_ROUTE:
            return json_response(await self._describe())
        raise no_route()

    async def _describe(self) -> HostReport:
        if not self._describing or self._describing.done():
            self._describing = asyncio.ensure_future(self._host.describe())
        return await asyncio.shield(self._describing)

    async def _follow_cards(self) -> None:
        """A lost card changes no file. While all models sleep, the cards are left to sleep too."""
        while True:
            await asyncio.sleep(limits.CARDS_SECONDS)
            if any(one.report.state in ("ready", "failed", "lent") for one in self._watch.models.values()):
                with contextlib.suppress(OSError):
                    await self._describe()

    def _report(self, model: ServedModel, gateway: str) -> ModelReport:
        report = self._watch.report(model)
        if not model.admits(gateway):
            return msgspec.structs.replace(report, names=(), takes_requests=False)
        if self._is_stopping:
            back_within = max(report.back_within, 2 * limits.POLL_SECONDS)
            return msgspec.structs.replace(report, takes_requests=False, back_within=back_within)
        return report
