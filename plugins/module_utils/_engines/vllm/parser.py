"""Has vLLM's own parser read a command line. This runs in vLLM's Python."""

from __future__ import annotations

import contextlib
import importlib
import io
import os
from typing import Any


def serve_parser() -> tuple[Any, Any]:
    # As for a CPU, so that the verdict depends on no card or driver. Older releases heed only the second way.
    os.environ["VLLM_TARGET_DEVICE"] = "cpu"
    platforms: Any = importlib.import_module("vllm.platforms")
    platforms.current_platform = importlib.import_module("vllm.platforms.cpu").CpuPlatform()
    parser = importlib.import_module("vllm.utils.argparse_utils").FlexibleArgumentParser()
    command = importlib.import_module("vllm.entrypoints.cli.serve").ServeSubcommand()
    command.subparser_init(parser.add_subparsers(dest="subparser"))
    return parser, command


def complaint_about(argv: list[str]) -> str | None:
    try:
        parser, command = serve_parser()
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
