"""The runtime's commands. Each imports only what it uses, so that it starts soon and a launcher stays small."""

from __future__ import annotations

import gc
import json
import os
import runpy
import sys
from pathlib import Path

from .._contract.paths import GATEWAY_BODIES, GATEWAY_MEMORY, USAGE_FOLDER
from .._contract.services import Name, folder_of


def _script(name: str) -> str:
    from .._engines import ENGINES_ON_HOST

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
        gc.disable()  # it ends in a moment
        from .calls import call

        print(json.dumps(call(**json.load(sys.stdin))))
        return None
    from .._contract.tuning import request_file
    from .options import parser

    options = parser().parse_args()
    name = Path(os.environ.get("RUNTIME_DIRECTORY", "")).name
    if options.command == "launch" and request_file(name).exists():
        from .._tuning.session import tune

        tune(options, name)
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
    if options.command == "lending":
        from .._lending.terms import set_terms

        sys.exit(set_terms(options.cards, options.groups, options.longest))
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
    from .._apply.runner import run_as_unit

    sys.exit(run_as_unit(options.folder))
