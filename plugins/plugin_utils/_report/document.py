"""`HOST.json`, which is public, and which `bundle` reads back. Its keys are released."""

from __future__ import annotations

import json
from typing import Any

from ...module_utils._contract.shapes import fits
from .._placement.speed import speed_of
from .._planner.models import PlannedModel
from .._planner.plan import Plan
from .._types.downloads import Download

FORMAT = 1
_SAVED = {
    "models": [{"name": str}],
    "problems": [{"model": (str, None), "severity": str}],
    "downloads": [{"title": str, "kind": str, "what": dict, "how": dict}],
}


def document(host: str, plan: Plan) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "host": host,
        "ok": not plan.errors,
        "models": [_model(model) for model in plan.models],
        "problems": [
            {"model": p.model, "check": p.check, "severity": p.severity, "message": p.message} for p in plan.problems
        ],
        "downloads": list({download.key: _download(download) for download in plan.downloads}.values()),
    }


def read_saved_plan(content: bytes) -> tuple[list[Download], list[str]]:
    """Its downloads, and the models that it refuses. Raises ValueError if it is not a plan of ours."""
    plan = json.loads(content)
    if not fits(plan, _SAVED):
        raise ValueError
    downloads = [Download(entry["title"], entry["kind"], entry["what"], entry["how"]) for entry in plan["downloads"]]
    refused = {problem["model"] for problem in plan["problems"] if problem["severity"] == "error"}
    return downloads, sorted(refused - {None, *(model["name"] for model in plan["models"])})


def _download(download: Download) -> dict[str, Any]:
    return {"title": download.title, "kind": download.kind, "what": download.what, "how": download.how}


def _model(model: PlannedModel) -> dict[str, Any]:
    layout, fit = model.placement.layout, model.placement.fit
    variant, memory = layout.options.variant, fit.memory
    return {
        "name": model.spec.name,
        "engine": variant.engine,
        "variant": variant.name,
        "version": variant.version,
        "cuda": variant.cuda,
        "state": model.spec.state,
        "task": layout.setup.task,
        "features": model.features,
        "gpus": [card.uuid for card in model.placement.cards if not card.is_cpu],
        "dtype": layout.setup.types.dtype,
        "context": fit.context,
        "port": model.launch.port,
        "memory": {
            "weights": memory.weights,
            "kv_cache": memory.kv_cache,
            "overhead": memory.overhead,
            "budget": fit.budget,
        },
        "capacity": {"cache_tokens": layout.cache_tokens(fit), "requests": layout.requests_at_once(fit)},
        "speed": speed._asdict() if (speed := speed_of(model.placement)) else None,
        "ram": model.placement.ram,
        "argv": model.argv,
        "env": model.env,
        "after": model.after,
        "unit_name": model.spec.unit,
        "unit": model.unit,
        "reasons": model.reasons,
    }
