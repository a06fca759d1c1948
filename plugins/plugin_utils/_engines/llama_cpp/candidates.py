"""The settings that may make llama.cpp faster. Those that can change the most come first."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._contract.tuning import Use
from ..._types.host import Host
from ..._types.parsers import whole_number
from ..base.candidates import Edit, Parameter, flag_edits, slot_edits
from ..base.layout import Fit
from .layout import LlamaCppLayout
from .speculation import has_head

_DEPTH = "--spec-draft-n-max"
_NGRAM = ("--spec-ngram-mod-n-match", "--spec-ngram-mod-n-min", "--spec-ngram-mod-n-max")
_USUAL_BATCH = 2048


def parameters(layout: LlamaCppLayout, fit: Fit, use: Use, host: Host) -> Iterator[Parameter]:
    options = layout.options
    if layout.on_cpu or layout.in_ram(fit.context) or options.has("--threads"):
        cores = host.machine.cores  # of which every second may be no real one
        fewer = list(dict.fromkeys(max(cores // share, 1) for share in (2, 4, 8)))
        yield Parameter([flag_edits("--threads", counts, "--threads-batch") for counts in (fewer, [cores])])
    if len(layout.totals) > 1:
        mode = options.value("--split-mode") or "layer"
        yield Parameter([flag_edits("--split-mode", [one]) for one in ("tensor", "row", "layer") if one != mode])
    if in_ram := options.parsed("--n-cpu-moe", lambda key, value: whole_number(key, value, least=0)):
        step = max(in_ram // 8, 1)
        fewer = [count for count in (in_ram - step, in_ram - 3 * step) if count >= 0]
        # More of them there leave room for a larger batch.
        yield Parameter([flag_edits("--n-cpu-moe", fewer), [_batch(4096, {"--n-cpu-moe": in_ram + step})]])
    yield _speculation(layout)
    if use == "batch":
        yield slot_edits("--parallel", layout.concurrency)
    now = layout.micro_batch(fit.context)
    larger = [size for size in (2048, 4096) if now < size <= 2 * fit.context]
    yield Parameter([list(map(_batch, sizes)) for sizes in (larger, [now // 4] if now >= 256 else [])])
    if not (options.key_type or options.value_type):
        yield Parameter([[Edit({"kv_cache_dtype": "q8_0"})]], changes_answers=True)


def _batch(size: int, more: dict[str, object] | None = None) -> Edit:
    return Edit(flags={**(more or {}), "--ubatch-size": size, "--batch-size": size if size > _USUAL_BATCH else None})


def _speculation(layout: LlamaCppLayout) -> Parameter:
    options = layout.options
    if options.draft_model:
        return Parameter([flag_edits(_DEPTH, depths) for depths in ([8, 16], [2])])
    cleared = dict.fromkeys(("--spec-type", _DEPTH, *_NGRAM))

    def edit(kind: str, flags: dict[str, int]) -> Edit:
        return Edit({"speculation": kind}, {**cleared, **flags})

    heads = [[edit("mtp", {_DEPTH: depth}) for depth in (2, 3, 5)]] if has_head(layout.model) else []
    # Its own guesses are long, and suit code that is copied. Short ones also catch what prose repeats.
    guesses = [[edit("ngram", {})], [edit("ngram", dict(zip(_NGRAM, (8, 2, 16), strict=True)))]]
    return Parameter([*heads, *guesses, *([[edit("none", {})]] if options.has("--spec-type") else [])])
