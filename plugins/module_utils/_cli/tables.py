"""Reports as text."""

from __future__ import annotations

from typing import Any, Iterable, Mapping, Sequence

Report = Mapping[str, Any]


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]


def _gib(sizes: Iterable[float | None]) -> str:
    return "+".join("?" if size is None else f"{size / 2**30:.1f}" for size in sizes) or "-"


def _figure(value: float | None, form: str = ".0f") -> str:
    return "-" if value is None else format(value, form)


def _card(card: Report) -> list[str]:
    sizes = [_gib([card["memory"][key]]) for key in ("total", "planned", "used")]
    return [_figure(card["index"]), card["name"] or "unknown", card["state"], *sizes]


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
        model["url"] or "-",
    ]


def status_text(reports: Mapping[str, Report]) -> str:
    """With several hosts, each row begins with its host."""
    cards = [["HOST", "CARD", "NAME", "STATE", "GIB", "PLANNED", "USED"]]
    models = [["HOST", "MODEL", "STATE", "ENGINE", "CARDS", "GIB PLANNED / USED", "CACHE TOKENS PLANNED / REAL"]]
    models[0] += ["READY IN S", "TOKENS/S", "URL"]
    for host, report in reports.items():
        indices = {card["uuid"]: _figure(card["index"]) for card in report["cards"] if card["state"] != "lost"}
        cards += [[host, *_card(card)] for card in report["cards"]]
        models += [[host, *_model(model, indices)] for model in report["models"]]
    start = int(len(reports) == 1)
    tables = ["\n".join(columns([row[start:] for row in rows])) for rows in (cards, models) if rows[1:]]
    return "\n\n".join(tables + ["No models."] * (not models[1:]))


def finding_text(finding: Report) -> str:
    about = f"model {finding['model']}: " if finding["model"] else ""
    text = f"{finding['severity'].capitalize()}: {about}{finding['message']}"
    return "".join(character if character.isprintable() else " " for character in text)  # it quotes logs
