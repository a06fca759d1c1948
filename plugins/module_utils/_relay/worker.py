"""Runs a program under its supervisor, which passes it systemd's socket and asks it things on its standard input."""

from __future__ import annotations

import asyncio
import json
import logging
import signal
import socket
from typing import Any, Callable, Mapping, Protocol

import uvloop

from .._contract.services import LISTENER


class Program(Protocol):
    async def load(self) -> None:
        """Takes its files up, at first and at each reload. If that raises, it goes on as it was."""

    def answer(self, question: Mapping[str, Any]) -> dict[str, Any]: ...

    async def retire(self) -> None:
        """Another process takes the new connections. Returns when all its own have ended."""

    async def stop(self) -> None:
        """Nobody comes after it. systemd ends it if this takes too long."""


def work(make: Callable[[socket.socket], Program]) -> None:
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    uvloop.run(_work(make))


async def _work(make: Callable[[socket.socket], Program]) -> None:
    program, ended = make(socket.socket(fileno=LISTENER)), asyncio.Event()
    endings: list[asyncio.Future[None]] = []

    def end_by(ending: Callable[[], Any]) -> None:
        endings.append(asyncio.ensure_future(ending()))
        endings[-1].add_done_callback(lambda _: ended.set())

    async def listen() -> None:
        reader, writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=0), limit=2**24)
        while line := await reader.readline():
            question = json.loads(line)
            if question["ask"] == "retire":
                end_by(program.retire)
            writer.write(json.dumps(await _answer(program, question)).encode() + b"\n")

    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, end_by, program.stop)
    end_by(listen)
    await ended.wait()
    for ending in filter(asyncio.Future.done, endings):
        ending.result()


async def _answer(program: Program, question: Mapping[str, Any]) -> dict[str, Any]:
    try:
        if question["ask"] == "load":
            await program.load()
        return {} if question["ask"] in ("load", "retire") else program.answer(question)
    except Exception as error:  # whatever is wrong with new settings, the old ones go on
        logging.exception("Cannot %s.", question["ask"])
        return {"error": f"{type(error).__name__}: {error}"}
