"""A request on its way through the gateway."""

from __future__ import annotations

from dataclasses import dataclass

from aiohttp import web

from .._contract.usage import Record
from .bodies import Body
from .meter import Meter
from .users import User


@dataclass(eq=False)
class Call:
    request: web.BaseRequest
    path: str  # normalized
    user: User
    record: Record
    began: float  # by the monotonic clock
    name: str = ""  # of the model
    body: Body | None = None
    is_stream: bool = False
    meter: Meter | None = None  # of a WebSocket, while it is open
