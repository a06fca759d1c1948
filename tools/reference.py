"""Write docs/reference.md, and the public roles' defaults and argument specs, from the declared variables."""

import ast
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.declaration import Declared
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.keys import (
    KEYS_OF_A_MODEL,
    KEYS_OF_THE_LAB,
    REQUIRED_KEYS,
)
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import VARIABLES

ROOT = Path(__file__).resolve().parents[1]


WRITTEN = "Written by `make reference`, from plugins/plugin_utils/_config."
SECTIONS = {
    "models": ("Models", "Only `name` and `model` are required."),
    "host": ("Host variables", ""),
    "controller": ("Files on the controller", "A relative path starts from the folder in which you run Ansible."),
    "run": ("For one run", "Give these with `-e`. The `llm_assume_` variables can also be set for each host."),
    "gateway": ("The gateway", "For the hosts of the group `llm_gateway`."),
    "driver": ("The driver", "For the playbook [`driver`](driver.md)."),
}
ROLES = {"plan": ("models", "host", "controller"), "serve": ("models", "host", "controller"), "gateway": ("gateway",)}
KEYS = {"llm_models": KEYS_OF_A_MODEL, "llm_lab_models": KEYS_OF_THE_LAB}
NOT_MAIN = """\
# The entry is not named `main`, which Ansible would check before each run. Whatever the types, that check refuses role
# parameters that are not listed, and fails on a variable that the host does not use, quoting the lines around it."""
NO_TASKS = "The role reads and checks these variables itself. Use it by its name alone, with no C(tasks_from)."


def option(name: str, declared: Declared) -> dict[str, Any]:
    keys = {key: option(key, one) for key, one in KEYS.get(name, {}).items()}
    entry = {"type": declared.kind, "description": declared.description, "default": declared.default, "options": keys}
    entry |= {"choices": list(declared.choices), "required": name in REQUIRED_KEYS}
    return {key: value for key, value in entry.items() if value or (key == "default" and value is not None)}


def options_of(*sections: str) -> dict[str, Any]:
    return {name: option(name, declared) for name, declared in VARIABLES.items() if declared.section in sections}


def argument_specs(role: str) -> str:
    about = yaml.safe_load((ROOT / f"roles/{role}/meta/main.yml").read_text())["galaxy_info"]["description"]
    entry = {"short_description": about.rstrip("."), "description": NO_TASKS, "options": options_of(*ROLES[role])}
    specs = {"argument_specs": {"variables": entry}}
    return f"---\n# {WRITTEN}\n{NOT_MAIN}\n" + yaml.dump(specs, Dumper=_Indenting, sort_keys=False, width=110)


class _Indenting(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def defaults(role: str) -> str:
    lines = ["---", f"# {WRITTEN}"]
    for name, entry in options_of(*ROLES[role]).items():
        lines += ["", *textwrap.wrap(entry["description"], 118, initial_indent="# ", subsequent_indent="# ")]
        given = "default" in entry and yaml.safe_dump({name: entry["default"]}).strip()
        lines.append(f"{given} # noqa: var-naming[no-role-prefix]" if given else f"# {name}:")
    return "\n".join([*lines, ""])


def module_docs(name: str) -> dict[str, Any]:
    statements = ast.parse((ROOT / f"plugins/modules/{name}.py").read_text()).body
    texts = {ast.unparse(s.targets[0]): ast.literal_eval(s.value) for s in statements if isinstance(s, ast.Assign)}
    return {key: yaml.safe_load(text) for key, text in texts.items()}


def prose(entry: dict[str, Any]) -> str:
    text = entry.get("description", "")
    return re.sub(r"\bC\((.*?)\)", r"`\1`", " ".join(text) if isinstance(text, list) else text)


def rows(options: dict[str, Any], inner: str, indent: str = "") -> Iterator[str]:
    for name, option in options.items():
        kind = " or ".join(f"`{choice}`" for choice in option.get("choices", [])) or option.get("type", "str")
        default = (
            f"`{str(option['default']).lower()}`" if "default" in option else "required" * option.get("required", 0)
        )
        yield f"| {indent}`{name}` | {kind.replace('raw', '')} | {default} | {prose(option)} |"
        yield from rows(option.get(inner, {}), inner, f"{indent}· ")


def table(title: str, about: str, options: dict[str, Any], inner: str) -> list[str]:
    head = ["| name | type | default | meaning |", "|---|---|---|---|"]
    return [f"## {title}", "", *[about, ""] * bool(about), *head, *rows(options, inner), ""]


def page() -> str:
    lines = ["# Reference", "", f"<!-- {WRITTEN} -->", ""]
    for section, (title, about) in SECTIONS.items():
        lines += table(title, about, options_of(section), "options")
    facts = module_docs("gpu_facts")
    lines += table("The module `gpu_facts`", prose(facts["DOCUMENTATION"]), facts["RETURN"], "contains")
    return "\n".join(lines)


def files() -> dict[Path, str]:
    found = {ROOT / "docs/reference.md": page()}
    for role in ROLES:
        found[ROOT / f"roles/{role}/meta/argument_specs.yml"] = argument_specs(role)
        found[ROOT / f"roles/{role}/defaults/main.yml"] = defaults(role)
    return found


if __name__ == "__main__":
    for path, text in files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
