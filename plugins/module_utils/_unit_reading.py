"""What a model's unit says about it. The state is rebuilt from this when it is lost."""

from __future__ import annotations

import argparse
import json
import re
from typing import Any, Mapping, NamedTuple

from ._addresses import with_port
from ._paths import RECORD_PREFIX, front_name

_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|\S+')


class Launch(NamedTuple):
    options: argparse.Namespace  # the launcher's
    argv: list[str]  # the engine's
    env: dict[str, str]


def settings(text: str, name: str) -> list[str]:
    return re.findall(rf"(?m)^{name}=(.*)", text.replace("\\\n", " "))


def _words(setting: str, *, command: bool) -> list[str]:
    """Undoes `unit_word`."""
    words = [word[1:-1] if word.startswith('"') else word for word in _WORD.findall(setting)]
    words = [re.sub(r"\\(?:x([0-9a-f]{2})|(.))", lambda m: m[2] or chr(int(m[1], 16)), word) for word in words]
    return [(word.replace("$$", "$") if command else word).replace("%%", "%") for word in words]


def record_in(text: str) -> Any:
    """What we noted in the unit beyond its settings. The first release noted nothing."""
    try:
        return json.loads(text.rpartition(f"\n{RECORD_PREFIX}")[2].partition("\n")[0])
    except (ValueError, RecursionError):
        return None


def launch_in(text: str) -> Launch | None:
    """None if it does not run our launcher, as after some edits by hand."""
    words = _words("".join(settings(text, "ExecStart")[-1:]), command=True)
    if "launch" not in words or "--" not in words[:-1]:
        return None
    own, argv = words[words.index("launch") + 1 : words.index("--")], words[words.index("--") + 1 :]
    pairs = [word[2:].partition("=")[::2] for word in own]
    given = dict(pairs)
    if not given.get("port", "").isdecimal() or not {"address", "model"} <= given.keys():
        return None
    options = argparse.Namespace(
        **{name.replace("-", "_"): given.get(name, "") for name in ("address", "model", "kind", "path-prefix")},
        cards=[value for name, value in pairs if name == "card"],
        needs=[int(value) for name, value in pairs if name == "need" and value.isdecimal()],
        port=int(given["port"]),
        tls="tls" in given,
        keyed="key-variable" in given,
        is_worker="rank" in given,
    )
    assignments = [word for line in settings(text, "Environment") for word in _words(line, command=False)]
    return Launch(options, argv, dict(word.partition("=")[::2] for word in assignments))


def cards_in(text: str) -> list[str]:
    launch = launch_in(text)
    return list(launch.options.cards) if launch else []


def values_after(argv: list[str], flag: str) -> list[str]:
    for position, word in enumerate(argv):
        if word.startswith(f"{flag}="):
            return [word[len(flag) + 1 :]]
        if word == flag:
            rest = argv[position + 1 :]
            return rest[: next((n for n, value in enumerate(rest) if n and value.startswith("--")), len(rest))]
    return []


def weights_in(argv: list[str]) -> str:
    return "".join(argv[2:3] if argv[1:2] == ["serve"] else values_after(argv, "--model")[:1])


def record_of(unit: str, units: Mapping[str, Mapping[str, Any]], host: str) -> dict[str, Any] | None:
    """As state.json holds a model, as far as the settings alone tell."""
    text = units[unit]["text"]
    if not (launch := launch_in(text)):
        return None
    options, argv = launch.options, launch.argv
    proxies = [f"{front_name(unit)}.{kind}" for kind in ("service", "socket")]
    front = {name: units[name]["text"] for name in proxies if name in units}
    listen, port = (values_after(argv, "--host") or [options.address])[0], options.port
    if socket := re.search(r"(?m)^ListenStream=\[?([0-9a-f.:]+?)\]?:(\d+)$", "".join(front.values())):
        listen, port = socket[1], int(socket[2])
    place = with_port(host if listen in ("0.0.0.0", "::") else listen, port)
    aliases = [name for value in values_after(argv, "--alias") for name in value.split(",")]
    claims = dict(zip(options.cards, options.needs or [0] * len(options.cards))) or {"cpu": 0}
    return {
        "wish": "",
        "pins": {},
        "revision": None,
        "commit": None,
        "installs": [],
        "port": port,
        "seat": {"sizing": "", "variant": "", "claims": claims, "context": 0, "budget": 0, "share": None, "split": []},
        "unit": text,
        "front": front,
        "engine": options.kind or "vllm",
        "about": {
            "variant": "unknown",
            "version": "unknown",
            "least_driver": 0,
            "cache_tokens": None,
            "nodes": {},
            "started": units[unit]["enabled"],
            "names": values_after(argv, "--served-model-name") or aliases or [options.model],
            "listen": listen,
            "url": None if options.is_worker else f"http{'s' * options.tls}://{place}{options.path_prefix}/v1",
            "keyed": options.keyed,
            "argv": argv,
            "env": launch.env,
        },
    }
