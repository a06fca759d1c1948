"""Adopts texts, as files in a folder of their own."""

import tempfile
from pathlib import Path

import yaml
from ansible_collections.gpulab.llm.plugins.plugin_utils._adopt.adoption import adopt


def adopted(text, name="start", files=None):
    """With no text, the folder is adopted."""
    with tempfile.TemporaryDirectory() as folder:
        for path, content in {**(files or {}), **({} if text is None else {name: text})}.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(content if isinstance(content, bytes) else content.encode())
        return adopt(Path(folder) if text is None else Path(folder, name))


def read(text, name="start", files=None, **beside):
    adoption = adopted(text, name, {**(files or {}), **{key.replace("_", "."): item for key, item in beside.items()}})
    return yaml.safe_load(adoption.text.replace("!unsafe", ""))["llm_models"], "\n".join(adoption.notes)


def part(model, *keys):
    return tuple(model.get(key) for key in keys)
