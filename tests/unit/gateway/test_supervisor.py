"""The supervisor as a process, with small programs as its workers."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._service import control
from planning import ROOT
from testlab.gateway import Client, until

PACKAGE = "ansible_collections.gpulab.llm.plugins.module_utils"
SUPERVISOR = f"""
import os, pathlib, sys
os.dup2(0, 3)
from {PACKAGE}._service.supervisor import Supervisor
sys.exit(Supervisor("gateway", folder := pathlib.Path(sys.argv[1]), folder / "control").run())
"""
PROGRAM = f"""
import asyncio, os, sys
sys.path.insert(0, "{ROOT}/collections")
from aiohttp import web
from {PACKAGE}._relay import limits, server, worker
limits.HEADER_SECONDS = 2

class Program:
    def __init__(self, listener):
        self.server, self.loads = server.Server(listener, self.handle, {{}}), 0
    async def handle(self, request):
        while request.path == "/held" and not os.path.exists(sys.argv[0] + "/../release"):
            await asyncio.sleep(0.02)
        return web.json_response([os.path.basename(sys.argv[0]), self.loads, os.getpid()])
    async def load(self):
        assert not os.path.exists(sys.argv[0] + "/../bad-settings"), "no good"
        self.loads += 1
        await self.server.listen(None)
    async def retire(self):
        self.server.retire()
        await self.server.until_unconnected()
    async def stop(self):
        await self.server.until_unused()

worker.work(Program)
"""


class Service(Client):
    def __init__(self, folder, listener):
        super().__init__(listener.getsockname()[1])
        self.folder = folder
        (folder / "python").symlink_to(sys.prefix)
        self.give("first")
        argv, variables = [sys.executable, "-c", SUPERVISOR, folder], {"PYTHONPATH": f"{ROOT}/collections"}
        self.process = subprocess.Popen(argv, stdin=listener, env=variables, start_new_session=True)
        until((folder / "control").exists)

    def give(self, version, code=PROGRAM):
        (self.folder / version).mkdir()
        (self.folder / version / "__main__.py").write_text(code)
        (self.folder / "runtime").unlink(missing_ok=True)
        (self.folder / "runtime").symlink_to(version)

    def answer(self):
        return self.ask("/", Connection="close").json


@pytest.fixture
def service(monkeypatch):
    # Not under pytest's folder, as a socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setattr(control, "control_socket", lambda _: f"{folder}/control")
        made = Service(Path(folder), listener)
        yield made
        with contextlib.suppress(ProcessLookupError):
            os.killpg(made.process.pid, 9)
        made.process.wait()


def test_new_code_takes_over_while_the_old_finishes_and_new_settings_need_no_new_process(service):
    control.ask("gateway", "load")
    version, loads, pid = service.ask("/", over=(kept := service.connect())).json
    held = service.send("/held", over=kept)
    service.give("second")
    control.ask("gateway", "load")
    assert (version, loads) == ("first", 2) and service.answer()[0] == "second"
    (service.folder / "release").touch()
    assert held.getresponse().status == 200
    until(lambda: not Path(f"/proc/{pid}").exists())
    assert service.answer()[0] == "second"


def test_broken_code_or_settings_leave_the_old_running(service):
    before = service.answer()
    (service.folder / "bad-settings").touch()
    with pytest.raises(control.ServiceError, match="no good"):
        control.ask("gateway", "load")
    for version, code, words in [("second", PROGRAM, "no good"), ("third", "import missing", "does not start")]:
        service.give(version, code)
        with pytest.raises(control.ServiceError, match=words):
            control.ask("gateway", "load")
    assert service.answer() == before


def test_a_crash_of_its_worker_ends_it_so_that_systemd_starts_it_anew(service):
    os.kill(service.answer()[2], 9)
    assert service.process.wait(30) == 1
