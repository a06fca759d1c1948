"""Keeps a benchmark's figures in build/bench.json, and prints them beside their goals."""

import json
import operator
from statistics import geometric_mean, median

from testlab import hosts


def median_of_both_orders(ratios):
    """Of turns whose order alternates. The order can be worth a seventh, and a plain median lands in either group."""
    return median(map(geometric_mean, zip(ratios[::2], ratios[1::2], strict=True)))


def report(figures, goals):
    path = hosts.ROOT / "build/bench.json"
    earlier = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps({**earlier, **figures}, indent=2) + "\n")
    for key, goal in goals.items():
        limit = float(goal.split()[-1])
        met = {"most": operator.le, "least": operator.ge, "above": operator.gt}[goal.split()[-2]](figures[key], limit)
        print(f"{key:24} {figures[key]:6.2f}  {goal:14} {'met' if met else 'NOT MET'}")
