"""Write docs/reference.md from the roles' argument specs and the public module's documentation."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/reference.md"


def sections() -> list[dict[str, Any]]:
    specs = (
        yaml.safe_load((ROOT / f"roles/{role}/meta/argument_specs.yml").read_text()) for role in ("serve", "gateway")
    )
    return [section for spec in specs for section in spec["argument_specs"].values()]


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
    lines = ["# Reference", "", "<!-- Written by `make reference`. Edit the argument specs or the module. -->", ""]
    for section in sections():
        lines += table(section["short_description"], prose(section), section["options"], "options")
    facts = module_docs("gpu_facts")
    lines += table("The module `gpu_facts`", prose(facts["DOCUMENTATION"]), facts["RETURN"], "contains")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
