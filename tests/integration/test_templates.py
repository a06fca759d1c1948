"""Published chat templates, against the answers of vLLM's own parsers that `make oracle` has recorded.

published_parsers.json has the parsers that vLLM's documentation and recipes name. The calls have nested and typed
arguments. The parsers read each turn whole, token by token and by three tokens, with thinking on and off. A model whose
config decides counts as a miss, as its parsers cannot be asked so. For vLLM 0.19.1, only the names of streamed calls
are checked.
"""

import json
import sys

import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._model.chat_templates.formats import format_of, rendered_format
from planning import ROOT, Lab
from simulation import models
from simulation.chat_templates import THINKING, XML
from simulation.hardware import A100, GIB, cards

sys.path.insert(0, str(ROOT / "tools"))
from oracle.templates import published

TEMPLATES = {name: path.read_text(encoding="utf-8") for name, path in published().items()}
PUBLISHED = json.loads((ROOT / "tests/oracle/published_parsers.json").read_text())
ANSWERS = json.loads((ROOT / "tests/oracle/vllm-stock/parsers.json").read_text())


def plan(name):
    files = models.safetensors_model(models.QWEN3_8B, 16 * GIB)
    files["tokenizer_config.json"] = models.small({"chat_template": TEMPLATES[name]})
    return Lab(cards(A100)).add_files("it", files).plan({"model": "/srv/models/it"})


@pytest.mark.parametrize("name", sorted(PUBLISHED.keys() & TEMPLATES.keys()))
def test_a_rendering_gives_the_recorded_format(name):
    assert format_of(TEMPLATES[name]) == rendered_format(TEMPLATES[name])[0]


@pytest.mark.parametrize(("ours", "name"), [(THINKING, "trl/qwen3"), (XML, "trl/qwen3_6_v2")], ids=["json", "xml"])
def test_the_unit_tests_templates_write_calls_as_the_published_ones_do(ours, name):
    assert ANSWERS[format_of(ours).shape]["tools"] == ANSWERS[format_of(TEMPLATES[name]).shape]["tools"]


def test_no_published_template_has_to_wait_for_the_host():
    assert len(TEMPLATES) > 150 and {format_of(text).shape for text in TEMPLATES.values()} <= {*ANSWERS, None}


def test_four_in_five_with_a_published_parser_get_one_that_returns_the_exact_calls():
    wanted = [name for name, (tools, _) in PUBLISHED.items() if tools]
    answers = {name: ANSWERS.get(format_of(TEMPLATES.get(name, "")).shape, {}) for name in wanted}
    exact = [name for name in wanted if answers[name].get("exact")]
    assert all(plan(name).flag("--tool-call-parser") == answers[name]["tools"] for name in exact)
    assert len(exact) >= 0.8 * len(wanted)
    assert f"{len(exact)} of the {len(wanted)}" in (ROOT / "docs/measurements.md").read_text()


@pytest.mark.parametrize(
    ("name", "tools", "reasoning"),
    [
        ("trl/qwen3_6_v2", "qwen3_coder", "qwen3"),
        ("trl/qwen3", "hermes", "qwen3"),
        ("trl/deepseek_r1_distill", None, "deepseek_r1"),
        ("trl/gemma4_v10", "gemma4", "gemma4"),
        ("llama.cpp/meta-llama-Llama-3.1-8B-Instruct", "llama3_json", None),
        # These print thoughts, and their models do not think.
        ("trl/qwen3_instruct_2507_v2", "hermes", None),
        ("trl/lfm2_2_5_v4", "lfm2", None),
    ],
)
def test_well_known_models_get_what_their_publishers_name(name, tools, reasoning):
    found = plan(name)
    assert (found.flag("--tool-call-parser"), found.flag("--reasoning-parser")) == (tools, reasoning)


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("trl/gemma3", "has no way to write a call"),
        ("trl/deepseekv3_v4", "fails on"),
        ("llama.cpp/Cohere2MoE", "no parser"),
    ],
)
def test_the_plan_says_why_a_model_cannot_take_tools(name, why):
    assert any("it cannot take tools" in reason and why in reason for reason in plan(name)["m"]["reasons"])
