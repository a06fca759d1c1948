"""An install that has gone, or that the user names as a program."""

import pytest
from planning import Lab
from simulation.hardware import RTX3090, cards

A = {"name": "a", "model": "/srv/models/Qwen3-0.6B"}
B = {**A, "name": "b"}


@pytest.fixture
def lab():
    return Lab(cards(RTX3090, RTX3090))


def test_an_engine_that_is_installed_anew_restarts_its_models_and_no_other(lab):
    models = [A, {**B, "model": "/srv/models/Llama-8B-Q4_K_M.gguf"}]
    engine = lab.apply(models).plan.models[0].install.job.folder
    lab.found["finished"].remove(engine)
    changes = lab.plan(models).changes
    assert engine in [job.folder for job in changes.jobs]
    assert changes.stop == changes.start == ["llm-a.service"]


def test_an_install_that_is_named_as_ones_own_program_is_not_deleted(lab):
    install = "/opt/gpulab/installs/vllm-0.1.0-0123456789ab"
    lab.apply([A])
    lab.found["made"].append(install)
    assert install in lab.plan([A]).changes.prune
    variants = [{"name": "stock", "source": {"path": f"{install}/bin/vllm"}}]
    assert install not in lab.apply([A], llm_engines=variants).changes.prune
    assert install not in lab.plan([A], llm_engines=variants).changes.prune
