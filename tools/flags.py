"""Record how the engines spell their flags, from their own parsers.

`python tools/flags.py llama_cpp PATH/llama-server`, or `PYTHON tools/flags.py vllm` with vLLM's own Python.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parents[1] / "plugins/plugin_utils/_engines"
# Where the first long name in the help is not the one that people know.
PREFERRED = {"--n-gpu-layers", "--embeddings", "--reranking", "--model-draft"}


def describe(options: list[tuple[list[str], list[str], str]]) -> dict[str, Any]:
    """`options` holds each flag's names, the names of its opposite, and what it takes."""
    table: dict[str, Any] = {"aliases": {}, "negations": {}, "takes": {}}
    for names, opposites, takes in options:
        groups = [group for group in (names, opposites) if group]
        main = [min(group, key=lambda n: (n not in PREFERRED, not n.startswith("--"))) for group in groups]
        for group, name in zip(groups, main, strict=True):
            table["aliases"].update({alias: name for alias in group if alias != name})
            table["takes"][name] = takes
        if len(main) == 2:
            table["negations"][main[0]] = main[1]
    return table


def llama_cpp(binary: str) -> dict[str, Any]:
    options = []
    for entry in re.split(r"\n(?=-)", subprocess.check_output([binary, "--help"], text=True)):
        if match := re.match(r"((?:--?[a-zA-Z][\w.-]*, +)*--[a-z][\w.-]*)((?: [^\sa-z]\S*){2}| \S+)?", entry):
            names, value = re.split(r", +", match[1]), (match[2] or "").strip()
            kinds = {
                "nothing": not value,
                "on_off": "on|off" in value,
                "commas": "comma-separated" in entry or ",.." in value,
                "values": " " in value,
                "value": True,
            }
            opposites = [name for name in names if re.match(r"--no-|-no|-n(kvo|r|dio)$", name)]
            takes = next(kind for kind, applies in kinds.items() if applies)
            options.append(([name for name in names if name not in opposites], opposites, takes))
    return {**describe(options), "variables": []}


def options_of(parser: argparse.ArgumentParser) -> list[tuple[list[str], list[str], str]]:
    options = []
    for action in parser._actions:
        # Only newer releases list the opposites, and older ones know no other form than --no-, so that comes first.
        negated = {f"--no-{name[2:]}" for name in action.option_strings} & {*action.option_strings}
        opposites = sorted(
            {*getattr(action, "negative_option_strings", ()), *negated}, key=lambda n: (n[:5] != "--no-", n)
        )
        if names := [name for name in action.option_strings if name not in opposites]:
            options.append((names, opposites, "nothing" if action.nargs == 0 else "values"))
    return options


def vllm() -> dict[str, Any]:
    os.environ["VLLM_TARGET_DEVICE"] = "cpu"
    from vllm import envs
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parser = ServeSubcommand().subparser_init(FlexibleArgumentParser().add_subparsers())
    return {
        **describe(options_of(parser)),
        "variables": sorted(name for name in envs.environment_variables if name.startswith("VLLM_")),
    }


if __name__ == "__main__":
    engine = sys.argv[1]
    found = vllm() if engine == "vllm" else llama_cpp(sys.argv[2])
    (FOLDER / engine / "flags.json").write_text(json.dumps(found, indent=1, sort_keys=True) + "\n")
