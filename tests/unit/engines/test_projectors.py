"""A vision model that is converted for llama.cpp keeps its images."""

import pytest
from planning import Lab
from simulation import models
from simulation.hardware import A100, cards

VISION = {"model": "/srv/models/gemma-3-27b-it", "engine": "llama_cpp", "context": 4096}
BLIND = {**VISION, "args": {"no-mmproj": True}}


@pytest.fixture
def lab():
    return Lab(cards(A100))


def conversions(plan):
    """By the file that each writes, its command."""
    return {f"{job.folder}/{job.files[0]}": job.steps[0].argv for job in plan.changes.jobs if job.for_weights}


def test_the_projector_is_converted_and_loaded(lab):
    plan = lab.plan(VISION)
    made, projector = conversions(plan), plan.flag("--mmproj")
    assert made.keys() == {plan.flag("--model"), projector}
    assert {"--mmproj", f"--outfile={projector}", VISION["model"]} <= set(made[projector])
    assert "--mmproj" not in made[plan.flag("--model")]
    assert projector in plan.plan.models[0].saved.info.weights


def test_it_counts_towards_the_memory(lab):
    seeing, blind = (lab.plan(spec).plan.models[0].placement.fit.claims[0] for spec in (VISION, BLIND))
    assert seeing - blind > 880_000_000


def test_a_deployed_conversion_gains_its_projector_and_is_not_made_anew(lab):
    before = lab.apply(BLIND)
    assert before.flag("--mmproj") is None and len(conversions(before)) == 1
    after = lab.apply(VISION)
    assert after.flag("--model") == before.flag("--model") and list(conversions(after)) == [after.flag("--mmproj")]
    assert not lab.plan(VISION).changes.summary


def test_the_unit_sees_it_under_a_home(lab):
    plan = lab.plan(VISION, llm_weights_dir="/home/lab/weights")
    assert f"BindReadOnlyPaths=-{plan.flag('--mmproj').rpartition('/')[0]}\n" in plan["m"]["unit"]


@pytest.mark.parametrize("keys", [{"model": "/srv/models/Qwen3-8B"}, {"args": {"mmproj": "/srv/models/own.gguf"}}])
def test_none_is_made_for_a_text_model_or_beside_the_users_own(lab, keys):
    assert len(conversions(lab.plan({**VISION, **keys}))) == 1


def test_a_model_whose_projector_cannot_be_converted_is_refused_with_the_ways_on(lab):
    config, size = models.SAFETENSORS["gemma-3-27b-it"]
    text = {**config["text_config"], "architectures": ["Gemma3ForCausalLM"]}
    lab.add_model("odd", {**config, "architectures": ["OddVisionModel"], "text_config": text}, size)
    message = lab.plan({**VISION, "model": "/srv/models/odd"}).refusal("engine")
    assert all(words in message for words in ("OddVisionModel", "vLLM", "`no-mmproj: true`"))
    assert lab.plan({**BLIND, "model": "/srv/models/odd"}).ok
