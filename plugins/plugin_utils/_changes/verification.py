"""Before a unit uses one of our installs, the install is asked whether it can run these flags on these cards."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._core.cards import dotted
from .._core.jobs import Install, Job, Step
from .._core.layout import Placement
from .._core.problems import listed
from .._core.spec import ModelSpec
from .._core.toolchain import Toolchain
from .._engines import ENGINES

RECORD = "verified-"


@dataclass(frozen=True)
class Trial:
    spec: ModelSpec
    install: Install
    placement: Placement
    argv: Sequence[str]


def verifications(trials: Sequence[Trial], toolchain: Toolchain) -> Iterator[Job]:
    """One for each install, since an engine may take a while to load. Its folder only records that it passed."""
    for program in dict.fromkeys(trial.install.program for trial in trials if trial.install.job):
        yield _verification([trial for trial in trials if trial.install.program == program], toolchain)


def _verification(trials: Sequence[Trial], toolchain: Toolchain) -> Job:
    install, variant = trials[0].install.job, trials[0].placement.options.variant
    assert install
    commands = {t.spec.name: t.argv for t in trials if t.spec.state == "started"}
    capabilities = sorted(
        {dotted(card.capability) for trial in trials for card in trial.placement.cards if card.capability}
    )
    engine = ENGINES[variant.engine]
    check = engine.check(variant, install.folder, capabilities, toolchain)
    flags = Step(
        "flags", toolchain.run(check.python, "check_flags", engine.name, "commands.json"), toolchain.places.user
    )
    return Job(
        title=f"Verify {engine.title} {variant.version} for {listed(trial.spec.name for trial in trials[:5])}",
        folder=toolchain.folder(f"{RECORD}{install.folder[-12:]}", capabilities, commands),
        steps=[*check.steps, flags],
        files=[],
        disk=0,
        needs=[toolchain.tools, *check.needs],
        inputs={"commands.json": json.dumps(commands)},
        env={**check.env, "HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": "1"},
        reads=sorted({path for trial in trials for path in trial.placement.layout.model.companions}),
        verifies=[trial.spec.name for trial in trials],
    )
