"""`python -m testlab.scenario NAME JSON` makes a host as the variable `testlab` of a scenario describes it."""

import json
import sys
import tempfile
from pathlib import Path

from simulation import stub

from . import hosts


def create(name: str, suite: str, *, lab: str | None = None, old_python: bool = False) -> None:
    hosts.up(name, suite)
    if old_python:  # as on Ubuntu 20.04
        hosts.unpack(name, hosts.archive("-C", hosts.ROOT / "build/python3.8", "bin", "lib"), "/opt/python3.8")
        hosts.check(name, "sudo ln -sf /opt/python3.8/bin/python3.8 /usr/bin/python3")
    if lab:
        with tempfile.TemporaryDirectory() as scratch:
            library = stub.build(Path(scratch))
            files = hosts.archive(
                "-C", scratch, library.name, "libcuda.so.1", "-C", hosts.ROOT / "molecule", "simulation"
            )
        hosts.unpack(name, files, "/opt/simulation")
        hosts.check(name, f"cd /opt/simulation && sudo python3 -B -m simulation.install {lab}")


if __name__ == "__main__":
    create(sys.argv[1], **json.loads(sys.argv[2]))
