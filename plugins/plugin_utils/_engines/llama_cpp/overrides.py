"""Tensors that flags take away from their layer's card. llama.cpp matches patterns against their names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ....module_utils._models.tensors import part_of
from ..._model.model import Model, Part
from ..._types import parsers
from ..._types.flags import Flag
from ..._types.problems import BadInput

_EXPERTS, _DENSE = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps", r"\.ffn_(up|down|gate)\."
_BY_LAYERS = {"--n-cpu-moe": _EXPERTS, "--n-cpu-ffn": _DENSE}
_POSIX_CLASSES = {"digit": "0-9", "d": "0-9", "alpha": "a-zA-Z", "lower": "a-z", "alnum": "0-9a-zA-Z", "w": r"\w"}
_count = partial(parsers.whole_number, least=0)


class Override(NamedTuple):
    pattern: re.Pattern[str]
    card: int | None  # None is RAM
    layers: int | None = None  # only in so many first layers


def overrides_in(flags: Sequence[Flag]) -> tuple[Override, ...]:
    return tuple(override for flag in flags for override in _overrides(flag))


def _overrides(flag: Flag) -> Iterator[Override]:
    if flag.name == "--cpu-moe":
        yield Override(re.compile(_EXPERTS), None)
    for value in flag.values if flag.name in _BY_LAYERS else ():
        yield Override(re.compile(_BY_LAYERS[flag.name]), None, _count(flag.name, value))
    for item in ",".join(flag.values).split(",") if flag.name == "--override-tensor" else ():
        pattern, equals, place = item.partition("=")
        try:
            if not equals:
                raise re.error("it has no `=`")
            card = re.fullmatch(r"CUDA(\d{1,3})", place)
            pattern = re.sub(r"\[:(\w+):]", lambda match: _POSIX_CLASSES.get(match[1], match[0]), pattern)
            yield Override(re.compile(pattern), int(card[1]) if card else None)
        except (re.error, OverflowError) as failure:
            raise BadInput(
                f"`--override-tensor` in `args` takes PATTERN=CPU or PATTERN=CUDA0, not `{item[:100]}`: {failure}."
            ) from None


def moved_bytes(overrides: Sequence[Override], tensors: Mapping[str, int]) -> Counter[tuple[str, int | None]]:
    """By the model's part and the place that they go to. The first pattern that matches counts."""
    moved: Counter[tuple[str, int | None]] = Counter()
    for name, size in tensors.items() if overrides else ():
        part = part_of(name)
        layer = int(part.partition(".")[2] or 0)
        for override in overrides:
            if (override.layers is None or layer < override.layers) and override.pattern.search(name):
                moved[part, override.card] += size
                break
    return moved


def converted_tensors(model: Model, size_of: Callable[[Part], int], width: float) -> dict[str, int]:
    """Roughly what the converter will write."""
    tensors: dict[str, int] = {}
    shape = model.shape
    for number in range(len(shape.layers)):
        dense, experts = map(size_of, model.layer_parts(number))
        each = 0 if experts else min(int(shape.hidden * shape.intermediate * width), dense // 3)
        for name in ("up", "gate", "down"):
            tensors |= {f"blk.{number}.ffn_{name}.weight": each, f"blk.{number}.ffn_{name}_exps.weight": experts // 3}
        tensors[f"blk.{number}.attn_q.weight"] = dense - 3 * each
    return tensors
