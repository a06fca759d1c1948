"""Which variant runs a model on given cards: by capability, driver and glibc, never by a card's name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace

from ...module_utils._gpu import diagnosis
from .._engines import ENGINES
from .._engines.base.companions import companions_of
from .._engines.base.options import EngineOptions
from .._engines.base.setup import Setup
from .._model.model import Model
from .._types.cards import Card, dotted
from .._types.host import Host
from .._types.problems import BadInput, Findings, Refusal, did_you_mean, listed
from .._types.secrecy import shown
from .._types.spec import ModelSpec
from .._types.variant import OwnBinary, Variant, version_numbers


def named_variant(spec: ModelSpec, variants: Sequence[Variant]) -> Variant | None:
    variant = next((variant for variant in variants if variant.name == spec.variant), None)
    if spec.variant and not variant:
        names = [variant.name for variant in variants]
        hint = did_you_mean(spec.variant, names)
        raise BadInput(f"`variant` cannot be `{shown(spec.variant)}`.{hint} Use {listed(names, 'or')}.")
    if variant and spec.engine not in (None, variant.engine):
        raise BadInput(
            f"`variant: {variant.name}` is a variant of {variant.engine}, and `engine` is {spec.engine}. Take one out."
        )
    return variant


def runs_on_cpu(spec: ModelSpec, variants: Sequence[Variant]) -> bool:
    """Whether it asks for that."""
    if spec.variant and spec.gpus.kind == "any":
        return any(variant.name == spec.variant and not variant.architectures for variant in variants)
    return spec.gpus.kind == "cpu"


def variants_for(
    spec: ModelSpec, model: Model, cards: Sequence[Card], variants: Sequence[Variant], host: Host
) -> list[Variant]:
    """The variants to try, best first. They all have one engine, since `args` are written for one."""
    if variant := named_variant(spec, variants):
        return [variant]
    engine = ENGINES[spec.engine] if spec.engine else max(ENGINES.values(), key=lambda e: e.preference(model, cards))
    return engine.ranked([variant for variant in variants if variant.engine == engine.name], host)


def choose_setup(
    choices: Sequence[EngineOptions], model: Model, cards: Sequence[Card], host: Host, deployed: str | None = None
) -> Setup[EngineOptions]:
    """Of the variants that pass, the deployed one, else the first that is sure to run the weights, else the first.

    `ignore` counts only where none passes.
    """
    spec = choices[0].spec
    able = [options for options in choices if all(_has_code(options.variant, card) for card in cards)]
    refusals: list[Refusal] = []
    for ignored in dict.fromkeys((frozenset[str](), spec.ignore)):
        setups, refusals = [], []
        for options in able or choices:
            try:
                setups.append(_setup(options, model, cards, host, choices, Findings(spec.name, ignored)))
            except Refusal as refusal:
                refusals.append(refusal)
        if setups:
            return min(setups, key=lambda setup: (setup.options.variant.name != deployed, _doubts(setup)))
    # A variant that the driver cannot load says least about the model.
    raise min(refusals, key=lambda refusal: refusal.check in ("driver", "host"))


def _doubts(setup: Setup[EngineOptions]) -> tuple[bool, bool]:
    return setup.unsure, any(problem.check == "quantization" for problem in setup.warnings)


def _has_code(variant: Variant, card: Card) -> bool:
    return variant.runs_on(card.capability) if card.capability else not variant.architectures


def _setup(
    options: EngineOptions,
    model: Model,
    cards: Sequence[Card],
    host: Host,
    rivals: Sequence[EngineOptions],
    findings: Findings,
) -> Setup[EngineOptions]:
    variant, engine = options.variant, ENGINES[options.variant.engine]
    if not all(_has_code(variant, card) for card in cards):
        findings.refuse(*_no_code(options.spec, [rival.variant for rival in rivals], cards))
    capabilities, driver = [card.capability for card in cards if card.capability], version_numbers(host.driver.version)
    if variant.cuda and driver and driver[0] < variant.least_driver:
        findings.refuse(
            "driver",
            f"Variant {variant.name} is built with CUDA {variant.cuda}, which needs driver {variant.least_driver}; "
            "the host has "
            f"{host.driver.version}. Upgrade the driver{', or take `variant` out' if options.spec.variant else ''}.",
        )
    elif driver:
        engine.check_driver(options, model, capabilities, driver[0], findings)
    if variant.cuda and not host.driver.has_libcuda:
        may_bring_it = isinstance(variant.source, OwnBinary) or "LD_LIBRARY_PATH" in options.env
        report = findings.warn if may_bring_it else findings.refuse
        report("driver", diagnosis.without_libcuda(asdict(host.driver), host.machine.os))
    if isinstance(variant.source, OwnBinary):
        if variant.source.path not in host.programs and not host.assumed:
            findings.refuse(
                "engine",
                f"{variant.source.path}, of variant {variant.name}, is no program on the host. Correct `source`.",
            )
    elif (glibc := version_numbers(host.machine.glibc)) and glibc < variant.least_glibc:
        findings.refuse(
            "host",
            f"Variant {variant.name} needs glibc {dotted(variant.least_glibc)}; the host has {dotted(glibc)}. "
            "Upgrade its system.",
        )
    spec = options.spec
    if (spec.adapters and not options.adapters) or (spec.draft and not options.draft_model):
        raise Refusal("engine", f"{engine.title} takes no `adapters` and no `draft`. Take the key out.")
    companions = companions_of(options, model, findings)
    setup = engine.set_up(options, model, companions, capabilities, findings)
    if spec.task not in (None, setup.task):
        raise Refusal("engine", f"`task` is {spec.task}, and {engine.title} runs it for {setup.task}. Take `task` out.")
    reasons = (_why_variant(options, model, cards, host), *filter(None, [setup.types.reason]), *setup.reasons)
    reasons += setup.chat.reasons
    return replace(setup, warnings=tuple(findings.warnings), reasons=reasons, companions=companions)


def _no_code(spec: ModelSpec, variants: Sequence[Variant], cards: Sequence[Card]) -> tuple[str, str]:
    engine = ENGINES[variants[0].engine]
    subject = f"Variant {spec.variant}" if spec.variant else engine.title
    orphans = [card for card in cards if not any(_has_code(variant, card) for variant in variants)]
    if not orphans:
        kinds = listed(f"{card.label}, compute capability {dotted(card.capability)}," for card in cards)
        return "cards", f"No one build of {subject} runs on {kinds} together. {engine.on_unlike_cards}."
    card = orphans[0]
    where = f"{card.label}, compute capability {dotted(card.capability)}" if card.capability else "the CPU"
    return (
        "engine",
        f"{subject} has no code for {where}. {'Take `variant` out' if spec.variant else engine.without_code}.",
    )


def _why_variant(options: EngineOptions, model: Model, cards: Sequence[Card], host: Host) -> str:
    variant, spec = options.variant, options.spec
    start = f"{ENGINES[variant.engine].title} {variant.version}, variant {variant.name}"
    if spec.variant:
        return f"{start}, as asked"
    weights = model.quantization.method if model.quantization else "plain"
    if cards[0].is_cpu:
        return f"{start}: it runs on the CPU"
    capabilities = listed(map(dotted, sorted({card.capability for card in cards if card.capability})))
    return f"{start}: it runs {weights} weights at compute capability {capabilities} under driver {host.driver.version}"
