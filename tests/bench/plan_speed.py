"""`make bench`: how long the planner takes for 80 models on 16 cards, from the inventory to the units' text."""

import statistics
import time

from planning import Lab
from simulation.hardware import A100, A6000, RTX3090, V100, cards

SMALL = ["Qwen3-0.6B", "Llama-8B-Q4_K_M.gguf", "Qwen3-0.6B", "Llama-8B-Q4_K_M.gguf", "granite-4.1-8b-4bit"]
LARGE = ["Qwen3-0.6B", "Qwen3-8B", "Qwen3.6-27B-AWQ", "Llama-8B-Q4_K_M.gguf", "gemma-3-1b-it"]


def inventory(names):
    return [{"name": f"m{number}", "model": f"/srv/models/{names[number % len(names)]}"} for number in range(80)]


def measure(title, lab, specs):
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        plan = lab.plan(specs)
        seconds.append(time.perf_counter() - began)
    print(f"{title:52} {len(plan.models):2} placed  {statistics.median(seconds):.2f} s")


if __name__ == "__main__":
    measure("16 A100s", Lab(cards(*[A100] * 16)), inventory(LARGE))
    mixed = Lab(cards(*[A100] * 4, *[A6000] * 6, *[V100] * 3, *[RTX3090] * 3))
    measure("four kinds of card", mixed, inventory(SMALL))
    mixed.apply(inventory(SMALL))
    measure("the same, deployed", mixed, inventory(SMALL))
    measure(
        "8 RTX 3090s and 8 V100s, where most are refused", Lab(cards(*[RTX3090] * 8, *[V100] * 8)), inventory(LARGE)
    )
