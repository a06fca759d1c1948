"""Before a unit uses one of our installs, the install is asked whether it can run these flags on these cards."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._hosts.cards import dotted
from .._placement.demand import Seat
from .._problems import MIB, listed
from .._wishes.wish import ENGINES, Wish
from .engines import Install
from .jobs import Job, Step
from .toolchain import Toolchain

RECORD = "verified-"


@dataclass(frozen=True)
class Trial:
    wish: Wish
    install: Install
    seat: Seat
    argv: Sequence[str]


def inspector(toolchain: Toolchain) -> Job:
    return toolchain.from_conda("Install cuobjdump", "inspect", "cuobjdump", 100 * MIB)


def verifications(trials: Sequence[Trial], toolchain: Toolchain) -> Iterator[Job]:
    """One for each install, since importing vLLM takes a while. Its folder only records that it passed."""
    for program in dict.fromkeys(trial.install.program for trial in trials if trial.install.job):
        yield _verification([trial for trial in trials if trial.install.program == program], toolchain)


def _verification(trials: Sequence[Trial], toolchain: Toolchain) -> Job:
    install, row = trials[0].install.job, trials[0].seat.layout.request.row
    assert install
    commands = {t.wish.name: t.argv for t in trials if t.wish.state == "started"}
    capabilities = sorted({dotted(card.capability) for trial in trials for card in trial.seat.cards if card.capability})
    user, needs, steps = toolchain.settings.user, [toolchain.tools], []
    if row.engine == "vllm":
        cards = []
        if capabilities:
            needs.append(inspector(toolchain))
            cards = [needs[-1].folder, row.cuda or "", *capabilities]
        steps.append(Step("binaries", toolchain.run(install.folder, "check_vllm", *cards), user))
    python = install.folder if row.engine == "vllm" else toolchain.tools.folder
    steps.append(Step("flags", toolchain.run(python, "check_flags", row.engine, "commands.json"), user))
    return Job(
        title=f"Verify {ENGINES[row.engine]} {row.version} for {listed(trial.wish.name for trial in trials[:5])}",
        folder=toolchain.folder(f"{RECORD}{install.folder[-12:]}", capabilities, commands),
        steps=steps,
        files=[],
        disk=0,
        needs=needs,
        inputs={"commands.json": json.dumps(commands)},
        env={"VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": "1"},
        reads=sorted({path for trial in trials for path in trial.seat.layout.model.companions}),
        verifies=[trial.wish.name for trial in trials],
    )
