"""state.json, and the note in each unit that it can be rebuilt from. The keys are released, and stay as they are."""

from __future__ import annotations

import json
import re
from typing import Any, Dict, Literal, Mapping

from .paths import STATE_FILE, proxy_name, socket_name, unit_name, with_port
from .shapes import fits
from .state import Assigned, Assignment, SavedModel, SavedPlacement, ServiceInfo, State, Tuning
from .survey import UnitFacts
from .unit_files import LaunchLine, launch_in, note_in, process_digest, settings_named

FORMAT = 1
Json = Dict[str, Any]

_PLACEMENT = {
    "variant": str, "claims": {str: int}, "context": int, "budget": int, "share": (float, int, None), "split": [int],
}  # fmt: skip
_NOTED_INFO = {
    "variant": str, "version": str, "least_driver": int, "cache_tokens": (int, None), "nodes": {str: str},
    "names": [str], "listen": str,
}  # fmt: skip
_INFO = {**_NOTED_INFO, "started": bool, "url": (str, None), "keyed": bool, "argv": [str], "env": {str: str}}
_LATER_NOTED_INFO = {"indices": ({str: str}, None), "weights": [str], "weights_checked": bool}
_LATER_INFO = {**_LATER_NOTED_INFO, "cards": [str], "user": str, "allow_from": ([str], None), "process": str}
_NOTED = {"revision": (str, None), "commit": (str, None), "installs": [str]}
_MODEL = {
    **_NOTED, "wish": str, "pins": {str: str}, "port": (int, None), "seat": ({**_PLACEMENT, "sizing": str}, None),
    "unit": str, "front": {str: str}, "engine": str, "about": (_INFO, {}),
}  # fmt: skip
_STATE = {
    "format": int, "models": {str: _MODEL}, "reserved": {str: str}, "last_good": {str: [str]},
    "power_pins": {str: str}, "unproven": {str: (_MODEL, None)}, "rolled_back": {str: str},
}  # fmt: skip
_ASSIGNMENT = {"hosts": [str], "models": {str: {"hosts": [str], "version": int}}}
_NOTE = {"name": str, "seat": (_PLACEMENT, None), **_NOTED, **_NOTED_INFO, **_LATER_NOTED_INFO}


class UnreadableState(Exception):
    def __init__(self, fault: Literal["missing", "damaged", "newer"]) -> None:
        super().__init__(f"{STATE_FILE} is {'from a newer release of gpulab.llm' if fault == 'newer' else fault}")
        self.fault = fault


def write_state(state: State) -> str:
    parts: dict[str, Mapping[str, object]] = {
        "models": {name: _model_json(model) for name, model in state.models.items()},
        "reserved": state.reserved_by_index,
        "last_good": state.last_good,
        "power_pins": state.power_by_index,
        "unproven": {name: model and _model_json(model) for name, model in state.pending.items()},
        "rolled_back": state.rolled_back,
    }
    if state.lab:
        parts["lab"] = assignment_json(state.lab)
    stored: Json = {"format": FORMAT, **{key: dict(sorted(part.items())) for key, part in parts.items()}}
    if state.host:
        stored.update(host=state.host, gateways=state.gateways)
    if state.own_keys is not None:
        stored.update(own_keys=state.own_keys)
    return json.dumps(stored, indent=1) + "\n"


def read_state(text: str) -> State:
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError):
        raise UnreadableState("damaged" if text else "missing") from None
    if fits(stored, {"format": int}) and stored["format"] > FORMAT:
        raise UnreadableState("newer")
    if not fits(stored, _STATE):
        raise UnreadableState("damaged")
    return State(
        models={name: _model(model) for name, model in stored["models"].items()},
        reserved_by_index=stored["reserved"],
        last_good=stored["last_good"],
        power_by_index=stored["power_pins"],
        pending={name: model and _model(model) for name, model in stored["unproven"].items()},
        rolled_back=stored["rolled_back"],
        lab=read_assignment(stored["lab"]) if fits(stored, {"lab": _ASSIGNMENT}) else None,
        host=stored["host"] if fits(stored, {"host": str}) else None,
        gateways=stored["gateways"] if fits(stored, {"gateways": [str]}) else [],
        own_keys=stored["own_keys"] if fits(stored, {"own_keys": [str]}) else None,
    )


def assignment_json(lab: Assignment) -> Json:
    models = {name: {"hosts": one.hosts, "version": one.version} for name, one in sorted(lab.models.items())}
    return {"hosts": lab.hosts, "models": models}


def read_assignment(stored: Json) -> Assignment:
    models = {name: Assigned(one["hosts"], one["version"]) for name, one in stored["models"].items()}
    return Assignment(stored["hosts"], models)


def _model_json(model: SavedModel) -> Json:
    return {
        "wish": model.spec,
        "pins": model.uuid_by_index,
        "revision": model.revision,
        "commit": model.commit,
        "port": model.port,
        "seat": model.placement and _placement_json(model.placement),
        "unit": model.unit,
        "front": model.proxy_units,
        "engine": model.engine,
        "installs": model.installs,
        "about": _info_json(model.info) if model.info else {},
        **({"companions": model.companion_commits} if model.companion_commits else {}),
        **({"quantization": model.quantization} if model.quantization else {}),
    }


def _model(stored: Json) -> SavedModel:
    info = stored["about"]
    if info and not fits(info, _LATER_INFO):
        info = {**info, **_later_info(stored["unit"], stored["front"])}
    return SavedModel(
        spec=stored["wish"],
        uuid_by_index=stored["pins"],
        revision=stored["revision"],
        commit=stored["commit"],
        port=stored["port"],
        placement=stored["seat"] and _placement(stored["seat"]),
        unit=stored["unit"],
        proxy_units=stored["front"],
        engine=stored["engine"],
        installs=stored["installs"],
        info=_info(info) if info else None,
        companion_commits=stored["companions"] if fits(stored, {"companions": {str: str}}) else {},
        quantization=stored["quantization"] if fits(stored, {"quantization": str}) else None,
    )


def _placement_json(placement: SavedPlacement) -> Json:
    tuning = placement.tuning
    chosen = {"slots": tuning.slots, "experts_in_ram": tuning.experts_in_ram, "speculates": tuning.speculates}
    return {
        "sizing": placement.sizing,
        "variant": placement.variant,
        "claims": placement.claims,
        "context": placement.context,
        "budget": placement.budget,
        "share": placement.share,
        "split": placement.split,
        **{key: value for key, value in {**chosen, "tight": placement.is_tight}.items() if value},
    }


def _placement(stored: Json) -> SavedPlacement:
    return SavedPlacement(
        sizing=stored["sizing"],
        variant=stored["variant"],
        claims=stored["claims"],
        context=stored["context"],
        budget=stored["budget"],
        share=stored["share"],
        split=stored["split"],
        tuning=Tuning(
            slots=stored["slots"] if fits(stored, {"slots": int}) else 0,
            experts_in_ram=stored["experts_in_ram"] if fits(stored, {"experts_in_ram": int}) else 0,
            speculates=stored.get("speculates") is True,
        ),
        is_tight=stored.get("tight") is True,
    )


def _info_json(info: ServiceInfo) -> Json:
    return {
        "started": info.started,
        "variant": info.variant,
        "version": info.version,
        "least_driver": info.least_driver,
        "names": info.names,
        "listen": info.listen,
        "url": info.url,
        "keyed": info.keyed,
        "cache_tokens": info.cache_tokens,
        "nodes": info.nodes,
        "argv": info.argv,
        "env": info.env,
        "cards": info.cards,
        "indices": info.index_by_uuid,
        "user": info.user,
        "weights": info.weights,
        "weights_checked": info.weights_checked,
        "allow_from": info.allow_from,
        "process": info.process,
        **({"engine_port": info.engine_port} if info.on_demand else {}),
        **({"concurrency": info.concurrency, "speed": info.speed} if info.concurrency else {}),
        **({"published": True} if info.is_published else {}),
    }


def _info(stored: Json) -> ServiceInfo:
    return ServiceInfo(
        started=stored["started"],
        variant=stored["variant"],
        version=stored["version"],
        least_driver=stored["least_driver"],
        names=stored["names"],
        listen=stored["listen"],
        url=stored["url"],
        keyed=stored["keyed"],
        cache_tokens=stored["cache_tokens"],
        nodes=stored["nodes"],
        argv=stored["argv"],
        env=stored["env"],
        cards=stored["cards"],
        index_by_uuid=stored["indices"],
        user=stored["user"],
        weights=stored["weights"],
        weights_checked=stored["weights_checked"],
        allow_from=stored["allow_from"],
        process=stored["process"],
        engine_port=stored["engine_port"] if fits(stored, {"engine_port": int}) else None,
        concurrency=stored["concurrency"] if fits(stored, {"concurrency": int}) else None,
        speed=stored["speed"] if fits(stored, {"speed": [int]}) else None,
        is_published=stored.get("published") is True,
    )


def _later_info(unit: str, proxy_units: Mapping[str, str]) -> Json:
    """The first release stored none of these, so they come from the units that it wrote."""
    launch = launch_in(unit) or LaunchLine({}, [], {})
    weights = launch.argv[2:3] if launch.argv[1:2] == ["serve"] else launch.values_after("--model")[:1]
    allowed = settings_named("".join(proxy_units.values()) or unit, "IPAddressAllow")
    return {
        "cards": launch.options.get("card", []),
        "indices": None,
        "user": "".join(settings_named(unit, "User")[-1:]),
        "weights": [*weights, *launch.values_after("--mmproj")[:1]],
        "weights_checked": "restart it: unread\n" not in unit,
        "allow_from": allowed[0].split()[1:] if allowed else None,
        "process": process_digest(unit),
    }


def note_of(name: str, model: SavedModel) -> Json:
    """What a unit's settings do not show. None of it depends on how the inventory is spelt."""
    stored = _model_json(model)
    return {
        "name": name,
        "seat": stored["seat"] and {key: value for key, value in stored["seat"].items() if key != "sizing"},
        **{key: stored[key] for key in (*_NOTED, "companions", "quantization") if key in stored},
        **{
            key: stored["about"][key]
            for key in (*_NOTED_INFO, *_LATER_NOTED_INFO, "published")
            if key in stored["about"]
        },
    }


def is_enabled(unit: str, units: Mapping[str, UnitFacts]) -> bool:
    """Of an on-demand model, it is the socket that comes up at boot."""
    return any(units[name]["enabled"] for name in (unit, socket_name(unit)) if name in units)


def model_in_unit(unit: str, units: Mapping[str, UnitFacts], host: str) -> tuple[str, SavedModel] | None:
    """With its name. None if the unit does not run our launcher, or has no note."""
    text = units[unit]["text"]
    if not ((launch := launch_in(text)) and fits(noted := note_in(text), _NOTE)):
        return None
    on_demand = "nginx" in launch.options
    proxies = [socket_name(unit)] if on_demand else [f"{proxy_name(unit)}.{kind}" for kind in ("service", "socket")]
    proxy_units = {name: units[name]["text"] for name in proxies if name in units}
    listen, port = noted["listen"], int(launch.option("port"))
    if socket := re.search(r"(?m)^ListenStream=\[?([0-9a-f.:]+?)\]?:(\d+)$", "".join(proxy_units.values())):
        listen, port = socket[1], int(socket[2])
    place = with_port(host if listen in ("0.0.0.0", "::") else listen, port)
    url = f"http{'s' if 'tls' in launch.options else ''}://{place}{launch.option('path-prefix')}/v1"
    info = {**_later_info(text, proxy_units), **noted, "listen": listen, "argv": launch.argv, "env": launch.env}
    info.update(started=is_enabled(unit, units), keyed="key-variable" in launch.options)
    info.update(engine_port=int(launch.option("port")) if on_demand else None)
    info.update(url=None if "rank" in launch.options else url)
    stored = {**noted, "wish": "", "pins": {}, "port": port, "seat": noted["seat"] and {**noted["seat"], "sizing": ""}}
    stored.update(unit=text, front=proxy_units, engine=launch.option("kind"), about=info)
    return noted["name"] if unit_name(noted["name"]) == unit else unit[len("llm-") : -len(".service")], _model(stored)
