"""Which cards a binary holds code for."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path
from typing import Iterable

STUB_DRIVER = "targets/x86_64-linux/lib/stubs/libcuda.so"  # so that a verdict does not depend on the driver's state


def listing(toolchain: Path, binaries: Iterable[Path]) -> str:
    runs = ([str(toolchain / "bin/cuobjdump"), "--list-elf", str(binary)] for binary in binaries)
    return "".join(subprocess.run(argv, capture_output=True, text=True).stdout for argv in runs)


def lacking(text: str, capabilities: list[str]) -> list[str]:
    """`text` names code as sm_70. It runs on cards of the same major version, from its own minor one on."""
    held = {(int(major), int(minor)) for major, minor in re.findall(r"\bsm_(\d+)(\d)[a-z]?\b", text)}
    cards = {name: tuple(map(int, name.split("."))) for name in capabilities}
    return [name for name, card in cards.items() if not any(code[0] == card[0] and code <= card for code in held)]
