"""The runtime's options. Models' units of every earlier release use these, so they are only ever added."""

from __future__ import annotations

import argparse

from .._engines import ENGINES_ON_HOST
from .._launcher.questions import TASKS


def _claim(text: str) -> tuple[str, int]:
    uuid, _, size = text.partition("=")
    return uuid, int(size)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gpulab-runtime")
    commands = parser.add_subparsers(dest="command", required=True)

    launch = commands.add_parser("launch", help="run an engine on its cards, and report ready once it answers")
    launch.add_argument("--card", action="append", default=[], dest="cards", metavar="UUID")
    launch.add_argument("--need", action="append", default=[], dest="needs", type=int, help="free bytes, by card")
    launch.add_argument("--weights", metavar="FILE", help="wait for it, as its disk may be mounted late")
    launch.add_argument("--fabric-manager", action="store_true", help="wait for it")
    launch.add_argument("--p2p-fallback", action="store_true", help="after a hang, try without peer-to-peer")
    launch.add_argument("--hide-side-ports", action="store_true", help="keep the engine's other ports to loopback")
    launch.add_argument("--node", action="append", default=[], dest="nodes", help="each one's address, by rank")
    launch.add_argument("--rank", type=int, default=0)
    launch.add_argument("--tether-port", type=int, default=0, dest="link_port")
    launch.add_argument("--kind", choices=ENGINES_ON_HOST, default=next(iter(ENGINES_ON_HOST)))
    launch.add_argument("--hang-timeout", type=int, default=0, help="seconds without life until a restart")
    launch.add_argument("--address", required=True)
    launch.add_argument("--port", required=True, type=int)
    launch.add_argument("--model", required=True)
    launch.add_argument("--probe", required=True, choices=TASKS)
    launch.add_argument("--feature", action="append", default=[], dest="features", help="one that it offers")
    launch.add_argument("--parsers", metavar="FILE", help="further flags, which the engine has chosen")
    launch.add_argument("--reasoning-fallback", metavar="MARK", help="do without that parser if it loses answers")
    launch.add_argument("--thinking-tokens", type=int, default=512, help="for the answer of a model that thinks")
    launch.add_argument("--tls", action="store_true")
    launch.add_argument("--path-prefix", default="")
    launch.add_argument("--prompt")
    launch.add_argument("--expect")
    launch.add_argument("--max-tokens", type=int, default=16)
    launch.add_argument("--timeout", type=int, default=600, help="seconds to load and answer")
    launch.add_argument("--key-variable", help="the variable in which the engine takes its API key")
    launch.add_argument("--key-flag", help="the engine's flag for a file with that key")
    launch.add_argument("--optional-flag", action="append", default=[], dest="optional_flags", help="one it may lack")
    launch.add_argument("--drain-timeout", type=int, default=0, help="seconds that a stop waits for requests")
    launch.add_argument("--claim", action="append", default=[], dest="claims", type=_claim, metavar="UUID=BYTES")
    launch.add_argument("--margin", type=int, default=0, help="bytes that stay free on each card")
    launch.add_argument("--nginx", metavar="PROGRAM", help="load on demand, behind this proxy on systemd's socket")
    launch.add_argument("--idle-timeout", type=int, default=0, help="seconds without a request until it unloads")
    launch.add_argument("--alias", action="append", default=[], dest="aliases", help="a further name that it lists")
    launch.add_argument("--certificate", metavar="FILE", help="for the proxy")
    launch.add_argument("--certificate-key", metavar="FILE")
    launch.add_argument("engine", nargs="+", help="after --, the engine's command line")

    commands.add_parser("cards", help="make device nodes, and a link and a lock for each card").add_argument("user")
    power = commands.add_parser("power", help="set power limits and persistence mode")
    power.add_argument("--reset", action="store_true", help="set those cards back to their defaults")
    power.add_argument("limits", nargs="+", metavar="UUID=WATTS")
    lending = commands.add_parser("lending", help="say who may borrow which cards; with none, end that")
    lending.add_argument("--card", action="append", default=[], dest="cards", metavar="UUID")
    lending.add_argument("--group", action="append", default=[], dest="groups")
    lending.add_argument("--longest", type=int, metavar="SECONDS")
    commands.add_parser("job", help="run the steps of a job").add_argument("folder")
    for name, about in {
        "supervise": "be the main process of its unit",
        "work": "be its process, under that",
        "prepare": "as root, copy what it cannot read itself",
        "reload": "as root, do that and have it take its files up",
    }.items():
        commands.add_parser(name, help=about).add_argument("service", choices=("gateway", "agent"))
    commands.add_parser("describe-host", help="print the cards and their holders, for the agent")
    commands.add_parser("prune-usage", help="delete old records of usage").add_argument("days", type=int)
    return parser
