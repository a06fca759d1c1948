"""A deployed model on a simulated host, as `tune` takes it up."""

from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.repositories import Repositories
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.steps import read_surveyed
from ansible_collections.gpulab.llm.plugins.plugin_utils._tuning.subject import Subject
from big_models import mixture
from planning import Lab

GGUF = {"model": "/srv/models/Llama-8B-Q4_K_M.gguf"}


def taken_up(lab, models):
    lab.plan(models)
    surveyed = read_surveyed(
        "lab", lab.settings, lab.survey(lab.settings), lambda _: Repositories(lab), None, "v1", applying=True
    )
    return Subject("m", surveyed, {"llm_models": models})


def subject_of(entry, cards=(), others=(), **machine):
    lab, models = Lab(cards, **machine), [{"name": "m", **entry}, *others]
    lab.add_files("oss.gguf", {"oss.gguf": mixture(59.0)}).apply(models)
    return lab, taken_up(lab, models)
