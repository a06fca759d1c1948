"""Runs on the benchmark's gateway: the agent of a host with 2047 models, on port 4002."""

import asyncio
import socket
import sys
from pathlib import Path

sys.path.insert(0, "/etc/gpulab/agent/runtime")

from gpulab_host._agent.models import ServedModel
from gpulab_host._agent.program import Agent
from gpulab_host._relay.messages import ModelReport

NOWHERE = "127.0.0.1", 9


class Host:
    def mark(self):
        return 1

    def models(self):
        return [ServedModel(ModelReport(f"m{n}", (f"m{n}",), "asleep"), NOWHERE, NOWHERE, None) for n in range(2047)]


async def main():
    await (agent := Agent(socket.create_server(("127.0.0.1", 4002)), Path("/etc/gpulab/agent"), Host())).load()
    await asyncio.sleep(3600, agent)


asyncio.run(main())
