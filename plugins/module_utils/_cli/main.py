"""The command line of `gpulab`."""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

from .._contract.paths import GATEWAY_UNIT, NO_P2P_VARIABLE, unit_name
from .._contract.services import unit_of
from .._engines import ENGINES_ON_HOST
from .._gpu import nvml
from .._status.snapshot import Snapshot
from .._survey.deployed import start_record
from .._system.escaping import printable, shell_word
from .._system.files import write_whole
from .bench import CannotMeasure, bench_text, measure
from .borrowing import add_options, lend
from .doctor import findings
from .loading import load, unload
from .metrics import metrics_text
from .tables import finding_text, status_text
from .usage import moment, show_usage
from .weights import show_weights

_WITH_A_NAME = ("logs", "command", "load", "unload", "bench")
_EXIT_STATUS = "Exit status: 0 if all is well, 1 if something is not ready or has an error, 2 for a wrong command."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gpulab", description="The models on this host.", epilog=_EXIT_STATUS)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    about = {
        "status": "cards, models, memory planned against memory used, and URLs (the default)",
        "doctor": "what is wrong, and the fix; with sudo it reads the logs too",
        "logs": "the log of a model, the gateway or the agent",
        "command": "a model's launch line, to paste into a shell",
        "load": "load an on-demand model now, and wait for its first answer",
        "unload": "unload an on-demand model once its requests are finished",
        "bench": "measure a model's speed, alone and at its concurrency",
        "usage": "on a gateway, the requests and tokens of each user, group, model or day",
        "borrow": "free cards for a command, or for a time",
        "give-back": "end your loans; root can end anyone's",
        "weights": "what has been downloaded and converted, and what uses it",
        "metrics": "our own figures, for Prometheus",
    }
    made = {name: commands.add_parser(name, help=text, description=text) for name, text in about.items()}
    for target in (
        parser,
        *(made[name] for name in ("status", "doctor", "logs", "command", "bench", "usage", "weights")),
    ):
        target.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")
    for name in _WITH_A_NAME:
        made[name].add_argument("name", metavar="NAME")
    made["logs"].add_argument("-f", "--follow", action="store_true", help="keep printing new lines")
    made["logs"].add_argument("-n", "--lines", type=int, default=200, help="how many (default 200)")
    made["usage"].add_argument("--since", type=moment, default=0, help="as in 7d, 12h or 2027-01-31 (default: all)")
    made["usage"].add_argument("--by", choices=("user", "group", "model", "day"), default="user")
    made["usage"].add_argument("--request", metavar="ID", help="show the record of the request with that X-Request-Id")
    made["metrics"].add_argument("--to", type=Path, metavar="FILE", help="write them there, in one step")
    made["weights"].add_argument("--prune", action="store_true", help="delete what nothing uses")
    parser.add_argument("--weights-dir", type=Path, help=argparse.SUPPRESS)  # the script `gpulab` gives it
    add_options(made["borrow"], made["give-back"])
    return parser


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments, argparse.Namespace(json=False))
    if options.command == "usage":
        return show_usage(options)
    if options.command == "weights":
        return show_weights(options)
    if options.command in ("borrow", "give-back"):
        return lend(options, parser)
    snapshot = Snapshot(nvml.load_bindings())
    known = _units(snapshot) if options.command == "logs" else snapshot.services
    if options.command in _WITH_A_NAME and options.name not in known:
        parser.error(printable(f"there is no model {options.name}. This host has: {', '.join(known) or 'none'}"))
    if options.command in ("load", "unload"):
        if not snapshot.services[options.name].on_demand:
            parser.error(printable(f"{options.name} is not on demand. Give it `state: on_demand`, and run site.yml"))
        return (load if options.command == "load" else unload)(options.name)
    commands = {"doctor": _doctor, "logs": _logs, "command": _command, "metrics": _metrics, "bench": _bench}
    return commands.get(options.command, _status)(snapshot, options)


def _units(snapshot: Snapshot) -> dict[str, str]:
    """A model that is named `gateway` or `agent` keeps its name."""
    gateway = dict.fromkeys(("gateway", "gpulab-gateway") if snapshot.is_gateway else (), GATEWAY_UNIT)
    agent = {"agent": unit_of("agent")} if unit_of("agent") in snapshot.units else {}
    return {**gateway, **agent, **{name: unit_name(name) for name in snapshot.services}}


def _show(options: argparse.Namespace, data: Any, text: str) -> None:
    print(json.dumps(data, indent=2) if options.json else text)


def _status(snapshot: Snapshot, options: argparse.Namespace) -> int:
    report = snapshot.report()
    gateway_runs = not report["gateway"] or report["gateway"]["state"] == "ready"
    well = all(map(snapshot.is_well, snapshot.services)) and gateway_runs and not snapshot.unreadable
    _show(options, report, status_text(report) + ("\n\nRun `gpulab doctor` for the cause." if not well else ""))
    return int(not well)


def _doctor(snapshot: Snapshot, options: argparse.Namespace) -> int:
    found = findings(snapshot)
    _show(options, {"format": 1, "problems": found}, "\n".join(map(finding_text, found)) or "Nothing is wrong.")
    return int(any(finding["severity"] == "error" for finding in found))


def _logs(snapshot: Snapshot, options: argparse.Namespace) -> int:
    argv = ["journalctl", f"--unit={_units(snapshot)[options.name]}", f"--lines={options.lines}", "--no-pager"]
    os.execvp(argv[0], [*argv, *(["--follow"] if options.follow else []), *(["--output=json"] if options.json else [])])


def _command(snapshot: Snapshot, options: argparse.Namespace) -> int:
    engine = ENGINES_ON_HOST[snapshot.state.models[options.name].engine]
    info, uuids = snapshot.services[options.name], list(snapshot.claims(options.name))
    working = [card["uuid"] for card in snapshot.gpu["cards"] if card["state"] != "lost"]
    if gone := [uuid for uuid in uuids if uuid not in working]:
        print(f"gpulab: its card {gone[0]} does not answer. Run `gpulab doctor`.", file=sys.stderr)
        return 1
    argv, env = list(info.argv), dict(info.env)
    env.pop("HOME", None)  # the service account's
    env["CUDA_VISIBLE_DEVICES"] = ",".join(str(working.index(uuid)) for uuid in uuids) or "-1"
    if uuids and start_record(unit_name(options.name)).p2p_off == uuids:
        argv, env = [*argv, *engine.no_p2p_flags], {**env, NO_P2P_VARIABLE: "1"}
    key = engine.key_variable if info.keyed else None
    words = [f'{key}="${{{key}:?set it to a key}}"'] if key else []
    words += [*(f"{name}={shell_word(value)}" for name, value in env.items()), *map(shell_word, argv)]
    _show(options, {"format": 1, "argv": argv, "env": env, "key_variable": key}, " ".join(words))
    return 0


def _bench(snapshot: Snapshot, options: argparse.Namespace) -> int:
    try:
        found = measure(snapshot, options.name)
    except CannotMeasure as failure:
        print(printable(f"gpulab: {failure}"), file=sys.stderr)
        return 1
    _show(options, found, bench_text(found))
    return 0


def _metrics(snapshot: Snapshot, options: argparse.Namespace) -> int:
    if not options.to:
        print(metrics_text(snapshot), end="")
        return 0
    try:
        write_whole(options.to, metrics_text(snapshot))
    except OSError as error:
        print(f"gpulab: cannot write {options.to}: {error.strerror}", file=sys.stderr)
        return 1
    return 0
