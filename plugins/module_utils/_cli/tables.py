"""Reports as text."""

from __future__ import annotations

import textwrap
from typing import Any, Iterable, Mapping, Sequence

from .._contract.events import moment_text
from .._system.escaping import printable

Report = Mapping[str, Any]
_WIDTH = 116
_MODEL_HEAD = (
    "MODEL", "STATE", "ENGINE", "CARDS", "GIB PLANNED / USED", "CACHE TOKENS PLANNED / REAL", "READY IN S", "TOKENS/S",
    "FEATURES", "URL",
)  # fmt: skip


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]


def wrapped(text: str, start: str = "") -> list[str]:
    """Further lines are indented, so that no quoted text can pass for a line of ours."""
    indent = " " * (len(start) or 2)
    options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.wrap(printable(text), _WIDTH, initial_indent=printable(start), subsequent_indent=indent, **options)


def _gib(sizes: Iterable[float | None]) -> str:
    return "+".join("?" if size is None else f"{size / 2**30:.1f}" for size in sizes) or "-"


def _figure(value: float | None, form: str = ".0f") -> str:
    return "-" if value is None else format(value, form)


def _card(card: Report) -> list[str]:
    sizes = [_gib([card["memory"][key]]) for key in ("total", "planned", "used")]
    return [_figure(card["index"]), card["name"] or "unknown", card["state"], *sizes]


def loan_text(loan: Report) -> str:
    if loan["overdue"]:
        return f"{loan['user']}, and overdue"
    return f"{loan['user']} until {moment_text(loan['until']) if loan['until'] else 'their job ends'}"


def _loans(report: Report, host: str = "") -> list[str]:
    lent = [card for card in report["cards"] if card.get("loan")]
    return [printable(f"Card {card['index']}{host} is lent to {loan_text(card['loan'])}.") for card in lent]


def _model(model: Report, indices: Mapping[str, str]) -> list[str]:
    gpus, tokens = model["gpus"], model["cache_tokens"]
    used = [gpu["used"] or gpu["at_start"] for gpu in gpus] if model["state"] == "ready" else []
    return [
        model["name"],
        model["state"],
        f"{model['engine']}/{model['variant']}",
        ",".join(indices.get(gpu["uuid"], "gone") for gpu in gpus) or "cpu",
        f"{_gib(gpu['planned'] for gpu in gpus)} / {_gib(used)}",
        f"{_figure(tokens['planned'])} / {_figure(tokens['measured'])}",
        _figure(model["ready_seconds"], ".1f"),
        _figure(model["tokens_per_second"]),
        ",".join(model["features"]) or "-",
        model["url"] or "-",
    ]


def _model_rows(report: Report) -> list[list[str]]:
    indices = {card["uuid"]: _figure(card["index"]) for card in report["cards"] if card["state"] in ("ok", "mig")}
    rows = [_model(model, indices) for model in report["models"]]
    if gateway := report["gateway"]:
        rows.append(["(gateway)", gateway["state"], *["-"] * 7, gateway["url"] or "-"])
    return rows


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(columns([head, *rows])) if rows else ""


def status_text(report: Report) -> str:
    cards = _table(["CARD", "NAME", "STATE", "GIB", "PLANNED", "USED"], list(map(_card, report["cards"])))
    return "\n\n".join(
        filter(None, [cards, "\n".join(_loans(report)), _table(_MODEL_HEAD, _model_rows(report)) or "No models."])
    )


def lab_text(reports: Mapping[str, Report]) -> str:
    rows = [[host, *row] for host, report in reports.items() for row in _model_rows(report)]
    loans = [line for host, report in reports.items() for line in _loans(report, f" on {host}")]
    return "\n".join([_table(["HOST", *_MODEL_HEAD], rows) or "No models.", *loans])


def finding_text(finding: Report, host: str = "") -> str:
    about = f"model {finding['model']}: " if finding["model"] else ""
    return "\n".join(wrapped(f"{host and f'{host}: '}{finding['severity'].capitalize()}: {about}{finding['message']}"))
