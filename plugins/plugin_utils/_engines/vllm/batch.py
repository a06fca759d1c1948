"""What one batch must hold, for a user who sets its size."""

from __future__ import annotations

from ..._types.problems import Findings
from .layout import VllmLayout
from .support import support_of


def check_batch(layout: VllmLayout, findings: Findings) -> None:
    options, model = layout.options, layout.model
    if not options.batched_tokens or not (support := support_of(options.variant)):
        return
    needs = {f"its {layout.concurrency} requests take": layout.concurrency}
    items = support.whole_items.get(support.class_for(model) or "", {}) if model.part("vision").size else {}
    needs |= {f"one {kind} takes": tokens for kind, tokens in items.items() if options.takes(kind)}
    if options.variant.batches_hold_states and options.has("--enable-prefix-caching"):
        needs["a block of its states takes"] = layout.block_of_state
    what = max(needs, key=needs.__getitem__)
    if needs[what] > options.batched_tokens:
        findings.refuse(
            "engine",
            f"A batch has {options.batched_tokens} tokens, and {what} {needs[what]}. "
            "Raise `max-num-batched-tokens` to that, or take it out of `args`.",
        )
