"""Before a unit uses one of our installs, the install is asked about its models, their flags and their cards."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from .._config.service_settings import confining_settings
from .._engines import ENGINES
from .._engines.base.layout import Placement
from .._install.jobs import Install, Job, Step
from .._install.toolchain import Toolchain
from .._model.model import Model
from .._render.model_unit import ModelUnit, compile_check_text
from .._types.cards import dotted
from .._types.problems import listed
from .._types.spec import ModelSpec
from .._types.variant import Capability

RECORD = "verified-"
_FOR_COMPILERS = re.compile(r"CUDA_(?:HOME|PATH|INC)|LD_|NVCC_|TRITON_|FLASHINFER_|(?:C?PATH|LIBRARY_PATH|CC|CXX)$")


@dataclass(frozen=True)
class Trial:
    spec: ModelSpec
    install: Install
    placement: Placement
    argv: Sequence[str]
    env: Mapping[str, str]
    unit: ModelUnit
    model: Model | None  # as its files are, before any flag changes it


def verifications(trials: Sequence[Trial], toolchain: Toolchain, finished: Collection[str]) -> Iterator[Job]:
    """One for each install, since an engine may take a while to load. Its folder only records that it passed."""
    for program in dict.fromkeys(trial.install.program for trial in trials if trial.install.job):
        yield _verification([trial for trial in trials if trial.install.program == program], toolchain, finished)
    yield from _compile_checks(trials, toolchain)


def _compile_checks(trials: Sequence[Trial], toolchain: Toolchain) -> Iterator[Job]:
    """One for each install and kind of card, unless models differ in what their compilers see."""
    alike: dict[tuple[str, Capability], list[Trial]] = {}
    for trial in trials:
        if job := trial.install.job:
            env = {name: value for name, value in trial.env.items() if _FOR_COMPILERS.match(name)}
            inputs = (env, confining_settings(trial.spec.systemd))
            for card in sorted({card.capability for card in trial.placement.cards if card.capability}):
                folder = toolchain.folder(f"{RECORD}{job.folder[-12:]}", "kernels", card, *inputs)
                alike.setdefault((folder, card), []).append(trial)
    for (folder, card), (first, *others) in alike.items():
        variant, name = first.placement.options.variant, f"gpulab-check-{folder[-12:]}"
        engine = ENGINES[variant.engine]
        if argv := engine.compile_check(variant, first.install, card, toolchain):
            yield Job(
                title=f"Compile test kernels with {engine.title} {variant.version} for sm_{card[0]}{card[1]}",
                folder=folder,
                steps=[Step("kernels", toolchain.run(toolchain.tools.folder, "run_unit", f"{name}.service"))],
                files=[],
                disk=0,
                needs=[toolchain.tools],
                inputs={f"{name}.service": compile_check_text(first.unit, name, argv)},
                verifies=[trial.spec.name for trial in (first, *others)],
            )


def _verification(trials: Sequence[Trial], toolchain: Toolchain, finished: Collection[str]) -> Job:
    install, variant = trials[0].install.job, trials[0].placement.options.variant
    assert install
    commands = {t.spec.name: t.argv for t in trials if t.spec.serves}
    capabilities = sorted(
        {dotted(card.capability) for trial in trials for card in trial.placement.cards if card.capability}
    )
    engine = ENGINES[variant.engine]
    check = engine.check(variant, install.folder, capabilities, toolchain)
    read = [(t.spec.name, t.placement.options, t.model) for t in trials if t.model and t.spec.name in commands]
    models = {name: engine.model_to_check(options, model) for name, options, model in read}
    inputs = {"commands.json": json.dumps(commands), "models.json": json.dumps(models)}
    if any((optional := {t.spec.name: engine.optional_flags(t.placement.options) for t in trials}).values()):
        inputs["optional.json"] = json.dumps(optional)
    flags = Step("flags", toolchain.run(check.python, "check_flags", engine.name, *inputs), toolchain.places.user)
    return Job(
        title=f"Verify {engine.title} {variant.version} for {listed(trial.spec.name for trial in trials[:5])}",
        folder=toolchain.folder(f"{RECORD}{install.folder[-12:]}", capabilities, commands, models),
        steps=[*check.steps, flags],
        files=[],
        disk=0,
        needs=[toolchain.tools, *check.needs],
        inputs=inputs,
        env={**check.env, "HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": "1"},
        reads=sorted({path for trial in trials for path in trial.placement.layout.model.named_paths}),
        verifies=[trial.spec.name for trial in trials],
        dry_run=flags if install.folder in finished and check.python in finished else None,
    )
