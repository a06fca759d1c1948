"""`HOST.json`, which is public, and the private list of work for the roles."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

from .._planner.models import PlannedModel
from .._planner.plan import Plan
from .._wishes.settings import Settings
from .targets import targets_of

FORMAT = 1


def document(host: str, plan: Plan) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "host": host,
        "ok": not plan.errors,
        "models": [_model(model) for model in plan.models],
        "problems": [asdict(problem) for problem in plan.problems],
        "downloads": list({download.key: asdict(download) for download in plan.downloads}.values()),
    }


def _model(model: PlannedModel) -> dict[str, Any]:
    layout, fit = model.seat.layout, model.seat.fit
    row = layout.request.row
    return {
        "name": model.wish.name,
        "engine": row.engine,
        "variant": row.name,
        "version": row.version,
        "cuda": row.cuda,
        "gpus": [card.uuid for card in model.seat.cards if not card.is_cpu],
        "dtype": layout.setup.types.dtype,
        "context": fit.context,
        "port": model.launch.port,
        "memory": {**fit.memory._asdict(), "budget": fit.budget},
        "argv": model.argv,
        "env": model.env,
        "after": model.after,
        "unit_name": model.wish.unit,
        "unit": model.unit,
        "reasons": model.reasons,
    }


def work(plan: Plan, settings: Settings, host_address: str) -> dict[str, Any]:
    jobs = [(job, {**job.spec(settings), "models": plan.waiting.get(job.folder, [])}) for job in plan.changes.jobs]
    return {
        **asdict(replace(plan.changes, jobs=[])),
        "pending": asdict(plan.pending),
        "installs": [spec for job, spec in jobs if not job.for_weights],
        "weights": [spec for job, spec in jobs if job.for_weights],
        "urls": {m.wish.name: url for m in plan.models if m.wish.state == "started" and (url := m.url(host_address))},
        "targets": targets_of(plan.host.name, settings.address or host_address, plan.models) if plan.host else [],
    }
