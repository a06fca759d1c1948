"""`check_flags.py ENGINE COMMANDS` has the engine's own parser read each model's command line. No model is loaded."""

from __future__ import annotations

import contextlib
import importlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from ..job import REFUSED_PREFIX

_NAME_DEVICES = {"--device", "--override-tensor", "--spec-draft-device", "--spec-draft-override-tensor"}


def llama_cpp(argv: list[str]) -> str | None:
    """With `--version` last it only parses. Devices are left to the start: a card's state is no fault of the flags."""
    kept = [word for word, before in zip(argv, ["", *argv]) if not _NAME_DEVICES & {word, before}]
    done = subprocess.run([*kept, "--version"], capture_output=True, text=True, errors="replace")
    complaints = [line for line in done.stderr.splitlines() if line.startswith("error")]
    return (complaints or [f"exit status {done.returncode}"])[0] if done.returncode else None


def vllm_parser() -> tuple[Any, Any]:
    # As for a CPU, so that the verdict depends on no card or driver. Older releases heed only the second way.
    os.environ["VLLM_TARGET_DEVICE"] = "cpu"
    platforms: Any = importlib.import_module("vllm.platforms")
    platforms.current_platform = importlib.import_module("vllm.platforms.cpu").CpuPlatform()
    parser = importlib.import_module("vllm.utils.argparse_utils").FlexibleArgumentParser()
    command = importlib.import_module("vllm.entrypoints.cli.serve").ServeSubcommand()
    command.subparser_init(parser.add_subparsers(dest="subparser"))
    return parser, command


def vllm(argv: list[str]) -> str | None:
    try:
        parser, command = vllm_parser()
    except Exception as failure:  # another layout is no reason to refuse a model
        print(f"The flags are not checked, as this vLLM's parser is out of reach ({failure!r}).")
        return None
    said = io.StringIO()
    try:
        with contextlib.redirect_stderr(said):
            command.validate(parser.parse_args(argv[1:]))
    except SystemExit:
        return said.getvalue().rpartition("error: ")[2].strip()
    except (TypeError, ValueError, KeyError) as failure:
        return str(failure)
    return None


if __name__ == "__main__":
    complaint_about = {"vllm": vllm, "llama_cpp": llama_cpp}[sys.argv[1]]
    commands = json.loads(Path(sys.argv[2]).read_text(encoding="utf-8"))
    refused = {
        name: f"the engine refuses the flags of model {name}. Correct its `args`: {complaint}"
        for name, line in commands.items()
        if (complaint := complaint_about(line))
    }
    if refused:
        print(REFUSED_PREFIX + json.dumps(refused), flush=True)
        sys.exit(f"error: {next(iter(refused.values()))}")
