"""The ways to split a model over cards that the commit which we build has."""

from __future__ import annotations

from ..._types.problems import Findings
from ..base.setup import Setup
from .options import LlamaCppOptions
from .support import architecture_of, split_modes_for
from .variants import NATIVE

_INSTEAD = "Take `split-mode` out of `args`, so that each card holds whole layers."


def check_split_mode(setup: Setup[LlamaCppOptions], findings: Findings) -> None:
    options, mode = setup.options, setup.options.value("--split-mode")
    if not mode or not options.variant.cuda or options.variant.source != NATIVE.source:
        return
    if mode not in split_modes_for(setup.model):
        what = architecture_of(setup.model) if mode in split_modes_for(None) else "CUDA"
        findings.refuse(
            "parallelism", f"llama.cpp {options.variant.version} has no `split-mode: {mode}` for {what}. {_INSTEAD}"
        )
    elif mode == "tensor" and (setup.types.flash_attention == "off" or options.fits_itself):
        rival = "fit: on" if options.fits_itself else "flash-attn: off"
        findings.refuse("parallelism", f"`split-mode: tensor` does not work with `{rival}`. Take one of them out.")
