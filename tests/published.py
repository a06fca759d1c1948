"""Hosts that hold models with published configs, from the corpus of tests/oracle."""

from oracle_replay import CASES
from planning import Lab
from simulation import models
from simulation.hardware import R580, cards

PATH = "/srv/models/it"


def config_of(name):
    return CASES[name].files["config.json"]


def files_with(config, size, files=None):
    text = config.get("text_config", config)
    layers = text.get("num_hidden_layers", 1)
    tensors = {f"model.layers.{n}.mlp.weight": ("BF16", int(size) // layers // 2 * 2) for n in range(layers)}
    if "quantization_config" in config:
        tensors = {name: ("U8", length) for name, (_, length) in tensors.items()}
    return {
        "config.json": models.small(config),
        "tokenizer_config.json": models.small({"chat_template": "{{ messages }}"}),
        "model.safetensors": models.safetensors_file(tensors),
        **{name: models.small(content) for name, content in (files or {}).items()},
    }


def lab_with(config, size, *kinds, driver=R580, files=None):
    """`config` may be a name in the corpus. The model lies at PATH."""
    config = config_of(config) if isinstance(config, str) else config
    return Lab(cards(*kinds), driver).add_files("it", files_with(config, size, files))
