"""The rules of docs/architecture.md that import-linter cannot hold."""

import ast
import re
from collections import Counter

import jinja2
import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._engines import APIS, ENGINES_ON_HOST
from ansible_collections.gpulab.llm.plugins.plugin_utils._engines import ENGINES
from ansible_collections.gpulab.llm.plugins.plugin_utils._render import templates
from jinja2 import nodes
from planning import ROOT


def _is_an_engines(path):
    return path.parts[-2:] == ("_engines", "__init__.py") or bool(ENGINES.keys() & set(path.parts))


def strings_in(path):
    """But for docstrings, which may give examples."""
    every = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in every if isinstance(node, ast.Expr)}
    constants = [node for node in every if isinstance(node, ast.Constant) and node not in docstrings]
    return [
        (f"{path.relative_to(ROOT)}:{node.lineno}", node.value) for node in constants if isinstance(node.value, str)
    ]


OUTSIDE_THE_ENGINES = [path for path in sorted(ROOT.glob("plugins/**/*.py")) if not _is_an_engines(path)]
CLASS = re.compile(r"(?m)^class ([A-Z]\w*)")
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
    """Patterns spell a name in many ways, so its first word is enough."""
    names = "|".join(name.partition("_")[0] for name in ENGINES)
    other_servers = ["llama-swap", "ollama", "llamafile", "llama[._-]?cpp[._-](python|server$)"]
    strings = [one for path in ROOT.glob("plugins/plugin_utils/_adopt/**/*.py") for one in strings_in(path)]
    ours = [(place, re.sub("|".join(map(re.escape, other_servers)), "", text)) for place, text in strings]
    assert ours and [place for place, text in ours if re.search(names, text, re.IGNORECASE)] == []


def test_no_code_outside_an_engines_package_has_its_routes_or_the_patterns_of_its_log():
    engines, of_openai = ENGINES_ON_HOST.values(), ("/completions", "/chat/completions", "/responses")
    routes = [
        route for api in APIS for route in (*api.routes, *api.shut_routes, *api.health_routes, *api.listing_routes)
    ]
    patterns = [one for engine in engines for one in (*engine.log_prefixes, *engine.log_echoes, *engine.log_crashes)]
    patterns += [one for engine in engines for one in (*engine.fixes, *engine.request_gauges, engine.key_variable)]
    between_ours = ROOT / "plugins/module_utils/_relay/messages.py"
    found = [
        place
        for path in {*OUTSIDE_THE_ENGINES} - {between_ours}
        for place, text in strings_in(path)
        if (re.fullmatch("|".join(routes), text) and text not in of_openai) or any(one in text for one in patterns)
    ]
    assert found == []


def test_no_file_lies_beside_the_packages_and_no_name_has_two_classes():
    assert [*ROOT.glob("plugins/*_utils/*.py")] == []
    classes = [name for path in ROOT.glob("plugins/*_utils/**/*.py") for name in CLASS.findall(path.read_text())]
    assert [name for name, count in Counter(classes).items() if count > 1] == []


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
