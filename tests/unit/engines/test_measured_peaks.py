"""llama.cpp's claims against the peaks that `make test-gpu` has measured on an H100. See docs/measurements.md."""

import functools
import runpy

import pytest
from planning import ROOT, Lab, described
from simulation.hardware import GIB, H100, MIB, cards
from simulation.models import File

RANDOM_MODELS = runpy.run_path(str(ROOT / "tests/gpu/random_models.py"))
PEAKS = [
    ("tiny", {"context": 1024, "concurrency": 2}, 602),
    ("llama-3b-f16", {"context": 8192}, 7804),
    ("llama-8b", {"context": 4096}, 5388),
    ("llama-8b", {"context": 32768}, 9000),
    ("llama-8b", {"context": 4096, "concurrency": 8}, 8974),
    ("llama-8b", {"context": 65536, "kv_cache_dtype": "q8_0"}, 9472),
    ("llama-8b", {"context": 8192, "concurrency": 4, "kv_cache_dtype": "q8_0"}, 7112),
    ("llama-8b", {"context": 8192, "args": "--ubatch-size 2048"}, 6296),
    ("llama-8b", {"context": 16384, "args": "--flash-attn off"}, 8492),
    ("llama-8b", {"context": 2048, "args": "--n-gpu-layers 25"}, 4152),
    ("gemma3-12b", {"context": 8192, "concurrency": 2}, 9282),
    ("qwen3.6-27b", {"context": 32768}, 17050),
    ("qwen3.6-27b", {"context": 4096, "concurrency": 4, "kv_cache_dtype": "q8_0"}, 15996),
]


@functools.cache
def description(shape):
    return described({"m.gguf": File(*RANDOM_MODELS["header"](RANDOM_MODELS["SHAPES"][shape]))}, "/srv")


def claim(shape, **spec):
    lab = Lab(cards(H100))
    lab.paths["/srv/m.gguf"] = description(shape)
    (size,) = lab.plan({"model": "/srv/m.gguf", "concurrency": 1, **spec}).plan.models[0].placement.fit.claims
    return size


@pytest.mark.parametrize(("shape", "spec", "peak_mib"), PEAKS)
def test_the_claim_covers_the_peak_and_wastes_little(shape, spec, peak_mib):
    assert peak_mib <= claim(shape, **spec) / MIB <= peak_mib + 0.75 * GIB / MIB


@pytest.mark.parametrize(("batch", "copy"), [(1024, 1024 * 32 * 2), (32, 8 * 128 * 4)], ids=["scores", "keys"])
def test_without_flash_attention_each_token_also_needs_the_larger_copy(batch, copy):
    """From llama.cpp's source, and not measured."""
    short, long = (claim("llama-8b", context=n, args=f"-fa off -ub {batch}") for n in (16384, 32768))
    cache, scores_and_mask = 32 * 8 * 256 * 2, batch * 33 * 4
    assert long - short == 16384 * (cache + scores_and_mask + copy)
