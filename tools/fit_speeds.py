"""Fits the constants of _placement/speed.py to tests/published_speeds.csv, and prints them.

They are a factor on the memory's bandwidth for each of three classes of card, and the times for a layer with and
without experts. The fit is by least squares.

Run it as `PYTHONPATH=collections build/dev/bin/python tools/fit_speeds.py`.
"""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from ansible_collections.gpulab.llm.plugins.plugin_utils._placement.speed import terms

Row = dict[str, str]


def figures(engine: str) -> list[Row]:
    with (Path(__file__).parents[1] / "tests/published_speeds.csv").open(newline="") as file:
        return [row for row in csv.DictReader(file) if row["engine"] == engine]


def _scaled_terms(row: Row) -> Any:
    """As parts of the published time, so that a fast figure counts as much as a slow one."""
    major, minor = map(int, row["capability"].split("."))
    gigabytes = float(row["active_gb"]) / int(row["tensor_parallel"])
    found = terms(row["card"], (major, minor), gigabytes, int(row["layers"]), experts=row["experts"] == "1")
    return np.array(found) * float(row["tokens_per_second"]) / 1000


def fit(rows: list[Row]) -> Any:
    return np.linalg.lstsq(np.array(list(map(_scaled_terms, rows))), np.ones(len(rows)))[0]


def ratio(row: Row, coefficients: Any) -> float:
    """The published speed over the estimated one."""
    return float(_scaled_terms(row) @ coefficients)


def left_out_ratios(rows: list[Row]) -> list[float]:
    """Each by a fit that has seen no figure of its card."""
    return [ratio(row, fit([other for other in rows if other["card"] != row["card"]])) for row in rows]


if __name__ == "__main__":
    fitted = figures("llama.cpp")
    low, high = np.quantile(left_out_ratios(fitted), [0.1, 0.9])
    print("COEFFICIENTS =", tuple(round(float(value), 4) for value in fit(fitted)))
    print(f"LOW, HIGH = {np.floor(low * 20) / 20}, {np.ceil(high * 20) / 20}")
