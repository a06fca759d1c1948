"""What is wrong or idle among a model's flags and variables, wherever it runs."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection

from .._engines import ENGINES
from .._engines.base.options import EngineOptions
from .._engines.base.setup import Setup
from .._types.problems import BadInput, Findings, did_you_mean, listed
from .._types.secrecy import shown
from .._types.spec import ModelSpec

_GUESS = "So the memory estimate is a cautious guess, and the engine has the last word on the context."
_WITHOUT = (
    "The model does without, so it may be slower, and some kinds of weights may not start. "
    "Run the bundle playbook again with this release."
)


def review(setup: Setup[EngineOptions], findings: Findings) -> None:
    options, model, variant = setup.options, setup.model, setup.options.variant
    engine = ENGINES[variant.engine]
    for message in model.warnings:
        findings.warn("weights", message)
    if model.shape.unknown:
        findings.warn("weights", f"The layout of its cache is not known, as {model.shape.unknown}. {_GUESS}")
    if not variant.tried:
        findings.warn("engine", f"Variant {variant.name} has never run on a card in this project's tests.")
    if variant.lacks:
        findings.warn("host", f"The bundle lacks {listed(part.title for part in variant.lacks)}. {_WITHOUT}")
    _review_idle_settings(options, findings)
    _review_files(setup, engine.file_flags, findings)
    engine.review(setup, findings)
    if options.spec.verify.expect and setup.task in ("embedding", "rerank", "transcription"):
        findings.warn("input", f"`expect` in `verify` does nothing, for the task {setup.task}. Take it out.")
    if options.uses_draft_head and model.files and not model.shape.draft_layers:
        findings.refuse(
            "weights",
            "`speculation` asks for MTP, and the model has no such head. Take the key out."
            if options.spec.speculation
            else "`args` asks for MTP, and the model has no such head. Take the speculative flags out.",
        )
    if setup.task == "completion" and not options.spec.task:
        fix = "Name its instruct version, or put its own `chat-template` in `args`."
        if options.has(*engine.chat_flags):
            findings.refuse("weights", f"`args` asks for chat or tools, and the model has no chat template. {fix}")
        else:
            findings.warn("weights", f"It has no chat template, so it serves /v1/completions and no chat. {fix}")
    _review_context(setup, findings)


def _review_idle_settings(options: EngineOptions, findings: Findings) -> None:
    variant, engine = options.variant, ENGINES[options.variant.engine]
    if options.spec.state == "started" and options.spec.idle_timeout != ModelSpec.idle_timeout:
        findings.warn("input", "`idle_timeout` does nothing, as the model is always on. Add `state: on_demand`.")
    if options.spec.on_demand:
        _review_on_demand(options, findings)
    release, flag_table = f"{engine.title} {variant.version}", engine.flags
    for (name, _), asked in itertools.product(options.spec.env, ENGINES.values()):
        asked.review_variable(name, variant, release, findings)
    for flag in options.flags:
        name = flag.name.partition(".")[0]
        if not engine.knows_flag(variant, name) and not re.fullmatch(r"-O\d?", name):
            hint = did_you_mean(name, [known for known in flag_table.takes if engine.knows_flag(variant, known)], 0.8)
            lacks = "has no flag" if variant.flags_recorded else "is not known to have the flag"
            findings.warn("engine", f"{release} {lacks} `{shown(name)}`, so it may not start.{hint}")
        elif name in engine.unfollowed_flags:
            findings.warn("memory", f"The estimate does not follow `{name}`. If it is wrong, add `ignore: [memory]`.")


def _review_on_demand(options: EngineOptions, findings: Findings) -> None:
    for name, value in options.spec.systemd:
        if name == "Restart" and value != "no":
            raise BadInput("With `Restart` in `systemd`, an on-demand model would load unasked. Take it out.")
    for name in ENGINES[options.variant.engine].sleep_flags:
        if options.has(name):
            raise BadInput(f"With `{name}`, it would wake without making room. Use `idle_timeout` in its place.")


def _review_files(setup: Setup[EngineOptions], file_flags: Collection[str], findings: Findings) -> None:
    """Only warnings: a plan that is not root may not see a file that is there."""
    for flag in setup.options.flags:
        for value in flag.values:
            if value.startswith(("~/", "$HOME/")):
                findings.warn("input", f"No shell expands the path after `{flag.name}`. Write it whole.")
            elif (
                flag.name in file_flags and value.startswith("/") and value.split(",")[0] not in setup.model.named_paths
            ):
                findings.warn("weights", f"{value}, after `{flag.name}`, is not on the host. Correct it.")


def _review_context(setup: Setup[EngineOptions], findings: Findings) -> None:
    options, longest = setup.options, setup.model.shape.longest
    context, engine = options.spec.context, ENGINES[options.variant.engine]
    stretched = options.has(*engine.stretching_flags)
    if not (context and longest and context > longest) or stretched:
        return
    facts = f"`context` is {context}, and the model was trained for {longest}."
    engine.review_long_context(setup, facts, findings)
