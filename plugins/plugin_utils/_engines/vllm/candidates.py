"""The settings that may make vLLM faster. Those that can change the most come first."""

from __future__ import annotations

from collections.abc import Iterator

from ....module_utils._contract.tuning import Use
from ..._types.cards import Link
from ..base.candidates import Edit, Parameter, flag_edits, slot_edits
from ..base.layout import Fit
from .layout import VllmLayout

_CONFIG, _BATCH = "--speculative-config", "--max-num-batched-tokens"


def parameters(layout: VllmLayout, fit: Fit, use: Use, links: list[Link], *, has_head: bool) -> Iterator[Parameter]:
    options, count = layout.options, layout.tensor_parallel * layout.pipeline_parallel
    if links:
        sizes = [
            size for size in (count, count // 2, 1) if size and size != layout.tensor_parallel and not count % size
        ]
        splits = [{"--tensor-parallel-size": size, "--pipeline-parallel-size": count // size} for size in sizes]
        yield Parameter([[Edit(flags=flags)] for flags in splits])
        # Forced on without NVLink, they can hang a card until the next boot.
        may_force = options.spec.p2p is False and all(link.is_nvlink for link in links)
        yield Parameter([[Edit({"p2p": may_force})]])
    yield _speculation(layout, has_head=has_head)
    if use == "batch":
        yield slot_edits("--max-num-seqs", layout.concurrency)
    now = layout.batched_tokens(fit.context)
    larger = [size for size in (2 * now, 4 * now) if size <= fit.context * layout.concurrency]
    yield Parameter([flag_edits(_BATCH, larger), flag_edits(_BATCH, [now // 2])])
    if not (options.spec.kv_cache_dtype or layout.on_cpu):
        yield Parameter([[Edit({"kv_cache_dtype": "fp8"})]], changes_answers=True)


def _speculation(layout: VllmLayout, *, has_head: bool) -> Parameter:
    options = layout.options
    if options.draft_model:
        given = options.json(_CONFIG) if not options.spec.draft else {}
        depths = ([options.draft_tokens * 2], [options.draft_tokens // 2] if options.draft_tokens > 1 else [])
        return Parameter([flag_edits(_CONFIG, [{**given, "num_speculative_tokens": n} for n in one]) for one in depths])

    def edit(kind: str, depth: int | None) -> Edit:
        config = depth and {"num_speculative_tokens": depth}
        return Edit({"speculation": kind}, {_CONFIG: config, "--spec-method": None, "--spec-tokens": None})

    heads = [[edit("mtp", depth) for depth in (1, 2, 3)]] if has_head else []
    guesses = [edit("ngram", None), edit("ngram", 8)]
    return Parameter([*heads, guesses, *([[edit("none", None)]] if options.draft_tokens else [])])
