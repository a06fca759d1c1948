"""Whether a variant runs a model's quantized weights."""

from __future__ import annotations

from ..._model.model import Model
from ..._types.cards import dotted
from ..._types.problems import Findings, listed
from ..._types.variant import TURING, Capability, LockFile
from .options import VllmOptions
from .support import support_of
from .variants import KNOWN_METHODS, VllmVariant

GGUF_INSTEAD = "serve a GGUF of it, or set `engine: llama_cpp`"
_ANOTHER = "Use another build of the model, or a GGUF in llama.cpp."


def check_quantization(
    options: VllmOptions, model: Model, capability: Capability, dtype: str, findings: Findings
) -> None:
    assert model.quantization
    variant, found = options.variant, model.quantization
    name = "nvfp4" if found.has_nvfp4 and variant.mixes_nvfp4 else found.method
    method, weights = variant.methods.get(name), f"Its weights are {found.method}, by its own files,"
    unknown = f"and it is not known whether variant {variant.name} runs them."
    if method is None:
        if absence := _absence(variant, found.method):
            findings.refuse("quantization", f"{weights} {absence}. Take `variant` out, or {GGUF_INSTEAD}.")
        elif not (support := support_of(variant)):
            findings.warn("quantization", f"{weights} {unknown}")
        elif found.method not in (*support.quantizations, "unnamed") and not found.method.startswith("compressed"):
            findings.refuse("quantization", f"{weights} which vLLM {variant.version} lacks. {_ANOTHER}")
        elif found.method != "auto-round" or capability < TURING:  # that one is run by the kernels of GPTQ and AWQ
            findings.warn("quantization", f"{weights} {unknown}")
        return
    if {*method.families} & {*model.shape.families}:
        return
    least = max(method.least, method.least_for_activations if found.activations else method.least)
    groups, other_group = method.unconfirmed_groups, method.groups and found.group not in method.groups
    grouped = f"in groups of {found.group or 'a whole channel'}"
    if capability < least:
        findings.refuse(
            "quantization",
            f"{weights} {'with quantized activations, ' if least > method.least else ''}and need compute capability "
            f"{dotted(least)} in variant {variant.name}; the cards have {dotted(capability)}. {_ANOTHER}",
        )
    elif other_group and groups is not None and found.group not in groups:
        sizes = listed(sorted({*(method.groups or ()), *groups} - {0}), "or")
        findings.refuse(
            "quantization", f"{weights} {grouped}; variant {variant.name} takes groups of {sizes}. {_ANOTHER}"
        )
    elif found.act_order and not method.act_order:
        findings.refuse("quantization", f"{weights} with act-order, which variant {variant.name} lacks. {_ANOTHER}")
    elif method.bfloat16_only and dtype != "bfloat16":
        findings.refuse("dtype", f"{weights} and run only in bfloat16. Take `dtype` out.")
    elif other_group or not method.confirmed:
        findings.warn("quantization", f"{weights} {f'{grouped}, ' if other_group else ''}{unknown}")


def _absence(variant: VllmVariant, name: str) -> str | None:
    if variant.lists_methods:
        return f"which is not among the `quantizations` of variant {variant.name}"
    if name in variant.absent_methods:
        return f"and variant {variant.name} {variant.absent_methods[name]}"
    return (
        f"which variant {variant.name} lacks"
        if name in KNOWN_METHODS and isinstance(variant.source, LockFile)
        else None
    )
