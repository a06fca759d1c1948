"""`check_flags.py ENGINE COMMANDS` has the engine's own parser read each model's command line. No model is loaded."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from ..._contract.job import REFUSED_PREFIX
from ..._engines import ENGINES_ON_HOST

if __name__ == "__main__":
    complaint_about = ENGINES_ON_HOST[sys.argv[1]].complaint_about
    commands = json.loads(Path(sys.argv[2]).read_text(encoding="utf-8"))
    refused = {
        name: f"the engine refuses the flags of model {name}. Correct its `args`: {complaint}"
        for name, line in commands.items()
        if (complaint := complaint_about(line))
    }
    if refused:
        print(REFUSED_PREFIX + json.dumps(refused), flush=True)
        sys.exit(f"error: {next(iter(refused.values()))}")
