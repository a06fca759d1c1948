"""The rules of docs/architecture.md that import-linter cannot hold."""

import ast
import re

import jinja2
import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._engines import ENGINES_ON_HOST
from ansible_collections.gpulab.llm.plugins.plugin_utils._engines import ENGINES
from ansible_collections.gpulab.llm.plugins.plugin_utils._render import templates
from jinja2 import nodes
from planning import ROOT

OUTSIDE_THE_ENGINES = [path for path in sorted(ROOT.glob("plugins/**/*.py")) if "_engines" not in path.parts]
TEMPLATES = sorted(ROOT.glob("roles/*/templates/*.j2"))


def test_no_code_outside_an_engines_package_names_it():
    names = "|".join(ENGINES)
    found = []
    for path in OUTSIDE_THE_ENGINES:
        for node in ast.walk(ast.parse(path.read_text())):
            words = [getattr(node, key, None) for key in ("id", "attr", "name", "module")]
            named = any(isinstance(word, str) and re.search(names, word, re.IGNORECASE) for word in words)
            if named or (isinstance(node, ast.Constant) and node.value in list(ENGINES)):
                found.append(f"{path.relative_to(ROOT)}:{node.lineno}")
    assert len(OUTSIDE_THE_ENGINES) > 100 and found == []


def test_no_string_of_adopt_names_an_engine():
    """Patterns spell a name in many ways, so its first word is enough. Docstrings may give examples."""
    names = "|".join(name.partition("_")[0] for name in ENGINES)
    other_servers = ["llama-swap", "ollama", "llamafile", "llama[._-]?cpp[._-](python|server$)"]
    paths, found = sorted(ROOT.glob("plugins/plugin_utils/_adopt/**/*.py")), []
    for path in paths:
        every = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in every if isinstance(node, ast.Expr)}
        for node in every:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                text = re.sub("|".join(map(re.escape, other_servers)), "", node.value)
                if re.search(names, text, re.IGNORECASE):
                    found.append(f"{path.relative_to(ROOT)}:{node.lineno}")
    assert paths and found == []


def test_each_engine_has_a_side_on_the_host_and_a_role():
    assert ENGINES.keys() == ENGINES_ON_HOST.keys() and all((ROOT / "roles" / name).is_dir() for name in ENGINES)


@pytest.mark.parametrize("role", sorted(ROOT.glob("roles/*")), ids=lambda path: path.name)
def test_each_role_has_a_readme(role):
    assert (role / "README.md").read_text().startswith(f"# gpulab.llm.{role.name}\n")


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.name)
def test_a_template_only_loops_chooses_and_prints_escaped_values(path):
    tree = jinja2.Environment().parse(path.read_text())
    assert {type(node) for node in tree.find_all(nodes.Stmt)} <= {nodes.Output, nodes.For, nodes.If, nodes.Include}
    printed = [node for output in tree.find_all(nodes.Output) for node in output.nodes]
    values = [node for node in printed if not isinstance(node, nodes.TemplateData)]
    assert all(isinstance(v, nodes.Filter) and isinstance(v.node, nodes.Name | nodes.Getattr) for v in values)
    assert {value.name for value in values} <= templates._environment().filters.keys()


def test_a_value_without_a_filter_is_not_printed():
    with pytest.raises(TypeError, match="no escaping filter"):
        templates._environment().from_string("{{ value }}").render(value="x")
