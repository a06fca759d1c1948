"""The manual names all that the product takes, and its links lead somewhere."""

import re
import runpy

import pytest
import yaml
from ansible_collections.gpulab.llm.plugins.plugin_utils._engines.table import BUILT_IN
from ansible_collections.gpulab.llm.plugins.plugin_utils._problems import CHECKS
from ansible_collections.gpulab.llm.plugins.plugin_utils._wishes import settings, wish
from planning import ROOT, Lab
from simulation.hardware import LABS

REFERENCE = runpy.run_path(str(ROOT / "tools/reference.py"))


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def test_the_argument_specs_have_exactly_the_keys_and_variables_that_are_read():
    specs = {name: option for section in REFERENCE["sections"]() for name, option in section["options"].items()}
    assert specs.keys() == {*settings.VARIABLES, "llm_hosts", "llm_serial"}
    assert specs["llm_models"]["options"].keys() == wish.FORMS.keys()
    for name, option in specs.items():
        assert getattr(settings.Settings(), name[4:], "all") == option.get("default") or "default" not in option


def test_the_reference_is_current():
    assert page("reference") == REFERENCE["page"](), "run `make reference`"


def test_the_readme_shows_the_plan_as_it_prints():
    inventory, printed = re.findall(r"```(?:yaml|text)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    lab = Lab(LABS["mixed"], os="Debian GNU/Linux 12 (bookworm)")
    lab.hub["QuantTrio/Qwen3.6-27B-AWQ", "main"] = ("0" * 40, "Qwen3.6-27B-AWQ")
    assert printed.partition("  To do:")[0] in lab.plan(yaml.safe_load(inventory)["all"]["hosts"]["lab"]).text


def test_the_row_for_a_faster_cpu_is_built_with_avx2_and_without_cuda():
    variables = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page("engines"), re.DOTALL)[1])
    plan = Lab().plan({"model": "/srv/models/Llama-8B-Q4_K_M.gguf"}, **variables)
    options = plan.plan.models[0].install.job.steps[1].argv
    assert "-DGGML_AVX2=ON" in options and "-DGGML_CUDA=ON" not in options


def test_every_check_is_described():
    assert [name for name in CHECKS if f"| `{name}` |" not in page("planning")] == []


@pytest.mark.parametrize("row", BUILT_IN, ids=lambda row: row.name)
def test_the_table_of_rows_is_the_products(row):
    line = next(line for line in page("engines").splitlines() if line.startswith(f"| `{row.name}` |"))
    _, _, release, cuda, _, driver, _, tried, _ = map(str.strip, line.split("|"))
    assert (release.split()[-1], cuda or None) == (row.version, row.cuda)
    assert driver == (str(row.least_driver) if row.cuda else "") and ("only read about" in tried) != row.tried


@pytest.mark.parametrize("path", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name)
def test_links(path):
    for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", path.read_text()):
        target = path.parent / file if file else path
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
