"""Asks llama-server whether it knows an architecture, with a GGUF that holds nothing but that name."""

from __future__ import annotations

import os
import re
import struct
import subprocess
import tempfile


def _text(value: str) -> bytes:
    return struct.pack("<Q", len(value.encode())) + value.encode()


def complaint_about(server: str, architecture: str) -> str | None:
    header = b"GGUF" + struct.pack("<IQQ", 3, 0, 1) + _text("general.architecture") + struct.pack("<I", 8)
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/model.gguf", "wb") as file:
            file.write(header + _text(architecture) + bytes(32))
        argv = [server, "--model", file.name, "--host", f"{folder}/unused.sock"]
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
        said = subprocess.run(argv, env=environment, capture_output=True, text=True, errors="replace")
    found = re.search(r"unknown model architecture.*", said.stdout + said.stderr)
    return found[0] if found else None
