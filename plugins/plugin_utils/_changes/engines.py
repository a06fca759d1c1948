"""How each row of the engine table gets onto a host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .._engines.table import Locked, OwnBinary, Row
from .._hosts.cards import Card
from .._problems import GIB
from .jobs import Job
from .llama_cpp_build import build_job
from .toolchain import Toolchain
from .vllm_install import cuda_toolkit, vllm_job


@dataclass(frozen=True)
class Install:
    program: str
    job: Job | None = None  # None for the user's own program
    toolkit: str | None = None


def install_of(row: Row, cards: Sequence[Card], toolchain: Toolchain) -> Install:
    capabilities = sorted({card.capability for card in cards if card.capability})
    if isinstance(row.source, OwnBinary):
        return Install(row.source.path)
    if row.engine == "vllm":
        job = vllm_job(row, capabilities, toolchain)
    elif isinstance(row.source, Locked):
        job = toolchain.from_conda(f"Install llama.cpp {row.version}", row.source.name, "llama-server", 2 * GIB)
    else:
        job = build_job(row, capabilities, toolchain)
    return Install(
        f"{job.folder}/{job.files[0]}", job, cuda_toolkit(row, toolchain).folder if row.compiles_kernels else None
    )
