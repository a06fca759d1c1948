"""The manual names all that the product takes, its examples work, and its links lead somewhere.

tests/hosts/test_tutorial.py follows the tutorial and the recipes on a real host.
"""

import re
import runpy
import shlex

import pytest
import yaml
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import VARIABLES
from ansible_collections.gpulab.llm.plugins.plugin_utils._engines import BUILT_IN
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.spanning import summaries_of
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.problems import CHECKS
from labs import Hosts
from planning import ROOT, Lab
from published import config_of, files_with
from simulation.chat_templates import XML
from simulation.hardware import LABS
from simulation.models import GGUF, files_of, gguf_file, small

REFERENCE = runpy.run_path(str(ROOT / "tools/reference.py"))
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The hub's models that the manual names, each with the simulated model that stands in for it.
HUB = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "Qwen3-0.6B",
    "sentence-transformers/all-MiniLM-L6-v2": "Qwen3-0.6B",
    "QuantTrio/Qwen3.6-27B-AWQ": "Qwen3.6-27B-AWQ",
    "Qwen/Qwen3-8B": "Qwen3-8B",
    "Qwen/Qwen3-0.6B": "Qwen3-0.6B",
    "Qwen/Qwen3-Reranker-0.6B": "Qwen3-0.6B",
    "google/gemma-3-27b-it": "gemma-3-27b-it",
    "ibm-granite/granite-4.1-8b": "granite-4.1-8b",
}


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def examples(language, pattern):
    """The blocks of that language in which the pattern is found, each named by its page and its number there."""
    return [
        pytest.param(block, id=f"{path.stem}-{number}")
        for path in PAGES
        for number, block in enumerate(blocks(path.read_text(), language), 1)
        if re.search(pattern, block, re.MULTILINE)
    ]


def mixed_lab(name="lab", address="192.0.2.1"):
    lab = Lab(LABS["mixed"], os="Debian GNU/Linux 12 (bookworm)")
    lab.add_files("whisper-small", files_with(config_of("openai/whisper-small"), 0.5e9)).add_adapter("sql-lora", 4096)
    lab.name, lab.found["addresses"] = name, {address: "eno1"}
    lab.hub = {(repo, "main"): (f"{number:040}", model) for number, (repo, model) in enumerate(HUB.items())}
    qwen = files_of("Qwen3.6-27B-AWQ") | {"tokenizer_config.json": small({"chat_template": XML})}
    lab.hub["QuantTrio/Qwen3.6-27B-AWQ", "main"] = ("f" * 40, qwen)
    gguf = "Qwen3.6-27B-Q4_K_M.gguf"
    return lab.add_files(gguf, {gguf: gguf_file(*GGUF[gguf], template=XML)})


def variables_by_host(group, inherited):
    variables = inherited | group.get("vars", {})
    hosts = {name: variables | (own or {}) for name, own in group.get("hosts", {}).items()}
    for child in group.get("children", {}).values():
        hosts |= {name: hosts.get(name, {}) | found for name, found in variables_by_host(child, variables).items()}
    return hosts


def playbook_commands(block):
    lines = block.replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.startswith("ansible-playbook ")]


def extra_variables(words):
    given = [words[position + 1] for position, word in enumerate(words) if word == "-e"]
    parsed = [yaml.safe_load(word) if word.startswith("{") else dict([word.split("=")]) for word in given]
    return {name: value for variables in parsed for name, value in variables.items()}


def assert_the_lab_is_placed(labs, variables):
    hub = next(iter(labs.values())).hub
    lab, models = Hosts(**labs), next(iter(variables.values()))["llm_lab_models"]
    lab.hub |= hub
    lab.own = variables
    placed = lab.plan(models)
    assert not placed.plan.problems and all(plan.ok for plan in placed.hosts.values()), placed.plan.problems
    assert {name for plan in placed.hosts.values() for name in plan.models} == {model["name"] for model in models}


@pytest.mark.parametrize("block", examples("yaml", r"^(all|llm_\w+):"))
def test_each_inventory_example_gives_a_plan(block):
    data = yaml.safe_load(re.sub(r"\{\{ (vault_\w+) }}", r"\1", block))
    hosts = variables_by_host(data["all"], {}) if "all" in data else {"lab": data}
    labs = {name: mixed_lab(name, f"192.0.2.{number}") for number, name in enumerate(hosts, 1)}
    if any("llm_lab_models" in variables for variables in hosts.values()):
        assert_the_lab_is_placed(labs, hosts)
        return
    hosts = {name: {"llm_models": [{"name": "m", "model": "Qwen/Qwen3-8B"}], **own} for name, own in hosts.items()}
    peers = {name: summaries_of(lab.plan(hosts[name]).plan.models) for name, lab in labs.items()}
    for name, lab in labs.items():
        plan = lab.plan(hosts[name], peers=peers)
        assert plan.ok and not plan.warnings("input"), plan.problems
        assert plan.models.keys() == {model["name"] for model in hosts[name]["llm_models"]}


@pytest.mark.parametrize("block", examples("sh", "^ansible-playbook "))
def test_each_command_names_a_playbook_and_variables_that_exist(block):
    for words in playbook_commands(block):
        (playbook,) = [word.removeprefix("gpulab.llm.") for word in words if word.startswith("gpulab.llm.")]
        assert (ROOT / f"playbooks/{playbook}.yml").exists()
        assert {name for name in extra_variables(words) if not name.startswith("ansible_")} <= VARIABLES.keys()


def test_the_what_if_example_is_planned_for_the_cards_that_it_names():
    (words,) = playbook_commands(blocks(page("planning"), "sh")[1])
    variables = {name: value for name, value in extra_variables(words).items() if name.startswith("llm_")}
    plan = mixed_lab().plan(variables)
    assert plan.ok and "assumed cards" in plan.text and "V100-SXM2-16GB" in plan.text, plan.problems


def test_the_reference_and_the_roles_defaults_and_specs_are_current():
    assert [path for path, text in REFERENCE["files"]().items() if path.read_text() != text] == [], (
        "run `make reference`"
    )


def test_the_readme_shows_the_plan_as_it_prints():
    inventory, printed = (blocks((ROOT / "README.md").read_text(), language)[0] for language in ("yaml", "text"))
    text = mixed_lab().plan(yaml.safe_load(inventory)["all"]["hosts"]["lab"]).text
    assert printed.partition("  To do:")[0] in text
    assert all(line in text for line in blocks(page("capacity"), "text")[0].splitlines())


def test_every_check_is_described():
    assert [name for name in CHECKS if f"| `{name}` |" not in page("planning")] == []


@pytest.mark.parametrize("variant", BUILT_IN, ids=lambda variant: variant.name)
def test_the_table_of_variants_is_the_products(variant):
    def row(name):
        return next(line for line in page(name).splitlines() if line.startswith(f"| `{variant.name}` |"))

    tried = row("measurements")
    _, _, release, cuda, _, driver, _, _ = map(str.strip, row("engines").split("|"))
    assert (release.split()[-1], cuda or None) == (variant.version, variant.cuda)
    assert (
        driver == (str(variant.least_driver) if variant.cuda else "") and ("Never installed" in tried) != variant.tried
    )


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links(path):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", path.read_text()):
        target = path.parent / file if file else path
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
