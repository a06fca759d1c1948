"""Keeps llama.cpp from fetching pictures and sounds by their URLs.

It has no list of hosts. The release that we build refuses private addresses by itself, and takes all others through
the proxy of its environment, again after each redirect.
"""

from __future__ import annotations

from ..._types.problems import Findings, listed
from ..base.setup import Setup
from .options import LlamaCppOptions
from .projector import has_projector
from .variants import NATIVE, PACKAGED

_NO_WAY_OUT = "http://127.0.0.1:0"  # nothing can listen on that port


def proxy_environment(options: LlamaCppOptions) -> dict[str, str]:
    return {"HTTP_PROXY": _NO_WAY_OUT, "HTTPS_PROXY": _NO_WAY_OUT, "NO_PROXY": ",".join(options.spec.media_domains)}


def review_fetching(setup: Setup[LlamaCppOptions], findings: Findings) -> None:
    options = setup.options
    if theirs := [f"`{name}`" for name in proxy_environment(options) if name in options.env]:
        findings.warn("exposure", f"With {listed(theirs)} in `env`, it fetches URLs beyond `media_domains`.")
    if has_projector(options, setup.model) and options.variant.source == PACKAGED.source:
        findings.warn(
            "exposure",
            f"llama.cpp {options.variant.version} fetches any URL that a request names and that its unit can reach. "
            f"Use variant {NATIVE.name}, which keeps to `media_domains`.",
        )
