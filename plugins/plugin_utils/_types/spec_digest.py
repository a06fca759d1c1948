"""A model spec as the digest that the state stores. Its keys are released, so they are spelt out here."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils._contract.digest import digest
from .spec import ModelSpec


def spec_digest(spec: ModelSpec) -> str:
    """Without `state`. A key at its default is left out, so that a release which adds one changes no digest."""
    given, default = _keys(spec), _keys(ModelSpec("", ""))
    return digest({key: value for key, value in given.items() if value != default[key]})


def _keys(spec: ModelSpec) -> dict[str, object]:
    model, gpus, verify = spec.model, spec.gpus, spec.verify
    selectors = [{"kind": selector.kind, "value": selector.value} for selector in gpus.selectors]
    return {
        "name": spec.name,
        "model": model if isinstance(model, str) else {"repo": model.repo, "quantization": model.quantization},
        "gpus": _given({"kind": gpus.kind, "selectors": selectors}),
        "args": [{"name": flag.name, "values": flag.values} for flag in spec.args],
        "verify": _given({"prompt": verify.prompt, "expect": verify.expect}),
        "ignore": sorted(spec.ignore),
        "served_names": spec.served_names,
        "revision": spec.revision,
        "engine": spec.engine,
        "variant": spec.variant,
        "gpu_count": spec.gpu_count,
        "context": spec.context,
        "concurrency": spec.concurrency,
        "memory": spec.memory,
        "dtype": spec.dtype,
        "kv_cache_dtype": spec.kv_cache_dtype,
        "p2p": spec.p2p,
        "listen": spec.listen,
        "port": spec.port,
        "env": spec.env,
        "start_timeout": spec.start_timeout,
        "hang_timeout": spec.hang_timeout,
        "hosts": spec.hosts,
        "systemd": spec.systemd,
        "task": spec.task,
        "adapters": spec.adapters,
        "draft": spec.draft,
        "idle_timeout": spec.idle_timeout,
        "drain_timeout": spec.drain_timeout,
        "media_domains": spec.media_domains,
        "tool_parser": spec.tool_parser,
        "reasoning_parser": spec.reasoning_parser,
        "speculation": spec.speculation,
    }


def _given(keys: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in keys.items() if value}
