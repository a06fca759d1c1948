"""Which row of the table runs a model on given cards: by capability, driver and glibc, never by a card's name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .._hosts.cards import Card, dotted
from .._hosts.host import Host
from .._models.model import Model
from .._problems import BadInput, Findings, Problem, Refusal, did_you_mean, listed
from .._wishes.request import Request
from .._wishes.wish import ENGINES, Wish
from .kernels import check_driver, with_own_attention, without_nvcc
from .safe_types import GGUF_INSTEAD, Types, llama_cpp_types, vllm_types
from .table import OwnBinary, Row


@dataclass(frozen=True, eq=False)
class Setup:
    """All about running a model that does not depend on how many cards it gets."""

    request: Request
    model: Model
    types: Types
    warnings: tuple[Problem, ...]
    reasons: tuple[str, ...]


def named_row(wish: Wish, rows: Sequence[Row]) -> Row | None:
    row = next((row for row in rows if row.name == wish.variant), None)
    if wish.variant and not row:
        names = [row.name for row in rows]
        raise BadInput(
            f"`variant` cannot be `{wish.variant}`.{did_you_mean(wish.variant, names)} Use {listed(names, 'or')}."
        )
    if row and wish.engine not in (None, row.engine):
        raise BadInput(f"`variant: {row.name}` is a row of {row.engine}, and `engine` is {wish.engine}. Take one out.")
    return row


def rows_for(wish: Wish, model: Model, cards: Sequence[Card], rows: Sequence[Row], host: Host) -> list[Row]:
    """The rows to try, best first. They all have one engine, since `args` are written for one."""
    if row := named_row(wish, rows):
        return [row]
    too_old = all((card.capability or (0, 0)) < (7, 0) for card in cards)
    engine = wish.engine or ("llama_cpp" if model.format == "gguf" or too_old else "vllm")
    found = [row for row in rows if row.engine == engine]
    if engine == "llama_cpp":  # one build for the whole host, where one will do
        found.sort(key=lambda row: not all(row.runs_on(card.capability) for card in host.cards if card.capability))
    return found


def choose_setup(requests: Sequence[Request], model: Model, cards: Sequence[Card], host: Host) -> Setup:
    """The first row without doubts about the weights, else the first that passes, else the first with `ignore`."""
    wish = requests[0].wish
    able = [request for request in requests if all(_has_code(request.row, card) for card in cards)]
    refusals: list[Refusal] = []
    for ignored in dict.fromkeys((frozenset[str](), wish.ignore)):
        setups, refusals = [], []
        for request in able or requests:
            try:
                setups.append(_setup(request, model, cards, host, requests, Findings(wish.name, ignored)))
            except Refusal as refusal:
                refusals.append(refusal)
        if setups:
            return min(setups, key=lambda setup: any(doubt.check == "quantization" for doubt in setup.warnings))
    # A row that the driver cannot load says least about the model.
    raise min(refusals, key=lambda refusal: refusal.check in ("driver", "host"))


def _has_code(row: Row, card: Card) -> bool:
    return row.runs_on(card.capability) if card.capability else not row.architectures


def _setup(
    request: Request, model: Model, cards: Sequence[Card], host: Host, rivals: Sequence[Request], findings: Findings
) -> Setup:
    row = request.row
    if not all(_has_code(row, card) for card in cards):
        findings.refuse(*_no_code(request.wish, [rival.row for rival in rivals], cards))
    capabilities, driver = [card.capability for card in cards if card.capability], version_numbers(host.driver.version)
    if row.cuda and driver and driver[0] < row.least_driver:
        findings.refuse(
            "driver",
            f"Row {row.name} is built with CUDA {row.cuda}, which needs driver {row.least_driver}; the host has "
            f"{host.driver.version}. Upgrade the driver{', or take `variant` out' if request.wish.variant else ''}.",
        )
    elif driver:
        check_driver(request, model, capabilities, driver[0], findings)
    if isinstance(row.source, OwnBinary):
        if row.source.path not in host.programs and not host.assumed:
            findings.refuse(
                "engine", f"{row.source.path}, of row {row.name}, is no program on the host. Correct `source`."
            )
    elif (glibc := version_numbers(host.machine.glibc)) and glibc < row.least_glibc:
        findings.refuse(
            "host",
            f"Row {row.name} needs glibc {dotted(row.least_glibc)}; the host has {dotted(glibc)}. Upgrade its system.",
        )
    capability = min(capabilities, default=None)
    types = (vllm_types if row.engine == "vllm" else llama_cpp_types)(request, model, capability, findings)
    reasons = (_why_row(request, model, cards, host), *filter(None, [types.reason]))
    adjusted = without_nvcc(request, model, capabilities, findings)
    reasons += ("Triton's kernels, as FlashInfer's need nvcc",) * (adjusted is not request)
    return Setup(with_own_attention(adjusted, model), model, types, tuple(findings.warnings), reasons)


def version_numbers(version: str | None) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version or "")[:2])


def _no_code(wish: Wish, rows: Sequence[Row], cards: Sequence[Card]) -> tuple[str, str]:
    subject = f"Row {wish.variant}" if wish.variant else ENGINES[rows[0].engine]
    orphans = [card for card in cards if not any(_has_code(row, card) for row in rows)]
    if not orphans:
        kinds = listed(f"{card.label}, compute capability {dotted(card.capability)}," for card in cards)
        return "cards", f"No one build of {subject} runs on {kinds} together. Give it like cards, or {GGUF_INSTEAD}."
    card = orphans[0]
    where = f"{card.label}, compute capability {dotted(card.capability)}" if card.capability else "the CPU"
    ways = {"vllm": f"Instead, {GGUF_INSTEAD}", "llama_cpp": "Add a row for it to `llm_engines`"}
    return (
        "engine",
        f"{subject} has no code for {where}. {'Take `variant` out' if wish.variant else ways[rows[0].engine]}.",
    )


def _why_row(request: Request, model: Model, cards: Sequence[Card], host: Host) -> str:
    row, wish = request.row, request.wish
    start = f"{ENGINES[row.engine]} {row.version}, row {row.name}"
    if wish.variant:
        return f"{start}, as asked"
    weights = model.quantization.method if model.quantization else "plain"
    if cards[0].is_cpu:
        return f"{start}: it runs on the CPU"
    capabilities = listed(map(dotted, sorted({card.capability for card in cards if card.capability})))
    return f"{start}: it runs {weights} weights at compute capability {capabilities} under driver {host.driver.version}"
