"""The runtime's commands. Models' units of every earlier release call these, so options are only ever added."""

from __future__ import annotations

import argparse
import importlib
import json
import runpy
import sys
from pathlib import Path

from .._contract.paths import GATEWAY_BODIES, GATEWAY_MEMORY, USAGE_FOLDER
from .._contract.services import Name, folder_of
from .._engines import ENGINES_ON_HOST
from .._launcher.questions import TASKS

# By the module that would do the same.
_CALLS = {
    "_survey": (".._survey.survey", "answer"),
    "_gateway_facts": (".._service.facts", "describe_gateway"),
    "_service": (".._service.calls", "deploy"),
}


def _claim(text: str) -> tuple[str, int]:
    uuid, _, size = text.partition("=")
    return uuid, int(size)


def _parser() -> argparse.ArgumentParser:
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


def _script(name: str) -> str:
    packages = ["_apply", *(f"_engines/{engine}" for engine in ENGINES_ON_HOST)]
    root, top = Path(__file__).parents[1], __name__.rsplit(".", 2)[0]
    found = next(package for package in packages if (root / package / f"scripts/{name}.py").exists())
    return f"{top}.{found.replace('/', '.')}.scripts.{name}"


def _work(name: Name) -> None:
    from .._relay.worker import work

    folder = Path(folder_of(name))
    if name == "agent":
        from .._agent.program import Agent
        from .._agent.units import Units

        return work(lambda listener: Agent(listener, folder, Units()))
    from .._gateway.program import Gateway

    return work(lambda listener: Gateway(listener, folder, *map(Path, (GATEWAY_MEMORY, GATEWAY_BODIES, USAGE_FOLDER))))


def main() -> None:
    if sys.argv[1:2] == ["script"]:  # all that follows is the script's own
        del sys.argv[:2]
        runpy.run_module(_script(sys.argv[0]), run_name="__main__")
        return None
    if sys.argv[1:2] == ["cli"]:
        from .._cli.main import main as cli

        sys.exit(cli(sys.argv[2:]))
    if sys.argv[1:2] == ["call"]:
        package, function = _CALLS[sys.argv[2]]
        print(json.dumps(getattr(importlib.import_module(package, __package__), function)(**json.load(sys.stdin))))
        return None
    options = _parser().parse_args()
    # Imported late, so that the long-lived launcher holds only what it uses.
    if options.command == "launch" and options.nginx:
        from .._launcher.on_demand import serve_on_demand

        sys.exit(serve_on_demand(options))
    if options.command == "launch":
        from .._launcher.launcher import launch

        sys.exit(launch(options))
    if options.command == "cards":
        from .._launcher.devices import prepare

        sys.exit(prepare(options.user))
    if options.command == "power":
        from .._launcher.power import set_limits

        pairs = (limit.split("=") for limit in options.limits)
        sys.exit(set_limits({uuid: int(watts) for uuid, watts in pairs}, reset=options.reset))
    if options.command == "work":
        return _work(options.service)
    if "service" in options:
        from .._service.commands import run_command

        sys.exit(run_command(options.command, options.service))
    if options.command == "describe-host":
        from .._status.cards import print_host

        return print_host()
    if options.command == "prune-usage":
        from .._contract.usage import prune

        return prune(options.days)
    from .._apply.runner import run

    sys.exit(run(options.folder))
