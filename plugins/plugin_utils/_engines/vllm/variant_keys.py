"""The keys of `llm_engines` that only vLLM has."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from ..._types import parsers
from ..._types.problems import BadInput, did_you_mean
from ..._types.variant import VOLTA
from .variants import FORK, KNOWN_METHODS, Method, VllmVariant

VARIANT_KEYS = ("quantizations", "extra_packages")
_BEFORE_MEDIA_DOMAINS = re.compile(r"v?0\.([4-9]|10)\b")  # lower numbers are those of forks


def with_own_keys(variant: VllmVariant, entries: Mapping[str, object]) -> VllmVariant:
    if spaced := [option for option in variant.build_args if " " in option]:
        raise BadInput(f"`{spaced[0]}` in `build_args` has a space, where vLLM's build would split it. Take it out.")
    if variant.methods is FORK.methods and variant.source != FORK.source:
        variant = _as_another_fork(variant)
    variant = replace(variant, limits_media=not _BEFORE_MEDIA_DOMAINS.match(variant.version))
    if "quantizations" in entries:
        names = [name for text in _words("quantizations", entries["quantizations"]) for name in _methods(text)]
        variant = replace(variant, methods=dict.fromkeys(names, Method((0, 0))), lists_methods=True)
    if folders := list(map(_folder, _words("extra_packages", entries.get("extra_packages", [])))):
        if not variant.can_be_built:
            raise BadInput(
                "`extra_packages` needs a `source` that is built: {git, ref}, or the {url, sha256} of an archive."
            )
        variant = replace(variant, extra_packages=tuple(dict.fromkeys([*variant.extra_packages, *folders])))
    return variant


def _as_another_fork(variant: VllmVariant) -> VllmVariant:
    """It may run what the sm70 fork does not."""
    methods = {
        name: replace(method, act_order=True, least_for_activations=VOLTA)
        for name, method in variant.methods.items()
        if method.least <= VOLTA
    }
    return replace(variant, methods=methods, absent_methods={})


def _words(key: str, value: object) -> list[str]:
    return [word.strip() for text in parsers.texts(key, value) for word in text.split(",") if word.strip()]


def _methods(typed: str) -> list[str]:
    """A name that we do not know counts as a model's `quant_method`, unless it is nearly one of ours."""
    by_letters = {re.sub(r"[-_ ]", "", name): name for name in sorted(KNOWN_METHODS)}
    letters = re.sub(r"[-_ ]", "", typed.lower())
    if known := [name for key, name in by_letters.items() if letters in (key, re.sub(r"int\d$", "", key))]:
        return known
    if hint := did_you_mean(typed.lower(), KNOWN_METHODS - {"fp8", "mxfp4", "nvfp4"}, 0.8):
        raise BadInput(f"`quantizations` cannot hold `{typed}`.{hint}")
    return [typed.lower()]


def _folder(typed: str) -> str:
    folder = typed.removeprefix("./").rstrip("/")
    if not parsers.is_safe_name(folder) or folder.startswith("-"):
        raise BadInput(
            f"`extra_packages` cannot hold `{typed}`. Name a folder inside the source, as in kernels/attention."
        )
    return folder
