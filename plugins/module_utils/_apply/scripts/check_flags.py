"""`check_flags.py ENGINE COMMANDS [MODELS [OPTIONAL]]` has the engine read each command line, and then each config."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from ..._contract.job import REFUSED_PREFIX
from ..._engines import ENGINES_ON_HOST
from ..._engines.protocol import EngineOnHost


def refusal(engine: EngineOnHost, name: str, argv: list[str], model: dict[str, Any] | None) -> str | None:
    if complaint := engine.complaint_about(argv):
        return f"the engine refuses the flags of model {name}. Correct its `args`: {complaint}"
    if model and (complaint := engine.complaint_about_model(argv, model)):
        return f"the engine refuses model {name}. Correct its entry, or choose another `variant`: {complaint}"
    return None


def main(engine: str, commands_file: str, models_file: str | None = None, optional_file: str | None = None) -> None:
    commands = json.loads(Path(commands_file).read_bytes())
    models = json.loads(Path(models_file).read_bytes()) if models_file else {}
    for name, flags in json.loads(Path(optional_file).read_bytes()).items() if optional_file else ():
        if name in commands:
            commands[name] = ENGINES_ON_HOST[engine].without_unknown(commands[name], flags)
    found = {name: refusal(ENGINES_ON_HOST[engine], name, argv, models.get(name)) for name, argv in commands.items()}
    if refused := {name: message for name, message in found.items() if message}:
        print(REFUSED_PREFIX + json.dumps(refused), flush=True)
        sys.exit(f"error: {next(iter(refused.values()))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
