"""The job that asks an installed engine for a model's parsers, where no recorded answer fits its template."""

from __future__ import annotations

import json

from ...module_utils._contract.digest import digest
from .._engines import ENGINES
from .._engines.base.layout import Placement
from .._install.jobs import Install, Job, Step
from .._install.toolchain import Toolchain


def parsers_job(placement: Placement, install: Install, toolchain: Toolchain) -> Job | None:
    """It needs the model's tokenizer, so it comes after the weights, and its answer lies among them."""
    setup, variant = placement.layout.setup, placement.options.variant
    if not (setup.chat.question and install.job):
        return None
    model, engine = setup.model, ENGINES[variant.engine]
    question = {**setup.chat.question, "model": model.folder}
    folder = f"{toolchain.places.weights_dir}/converted/parsers-{digest(question, model.identity, install.job.folder)}"
    check = engine.check(variant, install.job.folder, [], toolchain)
    argv = toolchain.run(check.python, "find_parsers", engine.name, "question.json", f"{folder}/parsers.json")
    return Job(
        title=f"Ask {engine.title} {variant.version} for the parsers of {setup.options.spec.name}",
        folder=folder,
        steps=[Step("parsers", argv)],
        files=["parsers.json"],
        disk=0,
        inputs={"question.json": json.dumps(question)},
        env={**check.env, "HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": "1"},
        for_weights=True,
        reads=model.binds,
    )
