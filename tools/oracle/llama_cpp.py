"""`python -m oracle.llama_cpp SOURCE SERVER` records what llama.cpp runs. Its converter needs torch.

SOURCE is the tree that we build and convert with, and SERVER the packaged release for the CPU.
"""

import importlib
import json
import re
import sys
from pathlib import Path
from typing import Any

from .corpus import FOLDER

PLUGINS = FOLDER.parents[1] / "plugins"
# Any other class of memory has rules of its own.
_USUAL_MEMORY = {"llama_kv_cache", "llama_kv_cache_iswa", "llama_kv_cache_dsa"}


def _converts(source: Path) -> dict[str, str]:
    sys.path[:0] = [str(source), str(source / "gguf-py")]
    conversion, gguf = importlib.import_module("conversion"), importlib.import_module("gguf")
    conversion.load_all_models()
    classes = conversion.ModelBase._model_classes[conversion.ModelType.TEXT]
    return {
        name: gguf.MODEL_ARCH_NAMES[classes[name].model_arch] for name in classes.keys() & conversion.TEXT_MODEL_MAP
    }


def _windows(source: Path, model: str, names: dict[str, str]) -> dict[str, Any]:
    """The period of full attention among windowed layers, and whether it comes first in the period."""
    found = {}
    classes = {name: names[key] for key, name in re.findall(r"case (LLM_ARCH_\w+):\s+return new (\w+)\(", model)}
    for text in (path.read_text() for path in source.glob("src/models/*.cpp")):
        owner = re.search(r"(\w+)::load_arch_hparams", text)
        if owner and (call := re.search(r"^\s*load_swa_pattern\(ml, (\d+)(.*true)?\);", text, re.MULTILINE)):
            width = re.search(r"hparams\.n_swa +=\s*(\d+);", text)
            found[classes[owner[1]]] = [int(call[1]), bool(call[2]), int(width[1]) if width else 0]
    return found


def _memories(model: str, names: dict[str, str]) -> dict[str, list[str]]:
    cases = model.partition("llama_model::create_memory(")[2].partition("default:")[0]
    found: dict[str, list[str]] = {"cacheless": [], "own_cache": []}
    for labels, body in re.findall(r"((?:\s*case LLM_ARCH_\w+:)+)(.*?)(?=\s*case LLM_ARCH_|\Z)", cases, re.DOTALL):
        made = set(re.findall(r"res = new (\w+)", body))
        kind = "cacheless" if not made else "own_cache" if made - _USUAL_MEMORY or "reuse" in body else None
        for key in re.findall(r"LLM_ARCH_\w+", labels) if kind else ():
            found[kind or ""].append(names[key])
    return {kind: sorted(listed) for kind, listed in found.items()}


def _between(text: str, start: str, end: str) -> str:
    found = text.partition(start)[2].partition(end)[0]
    assert found, f"llama.cpp's source no longer has {start!r}"
    return found


def _limits(source: Path, names: dict[str, str]) -> dict[str, list[Any]]:
    def read(name: str) -> str:
        return (source / name).read_text()

    def architectures(text: str) -> list[str]:
        return sorted(names[key] for key in set(re.findall(r"LLM_ARCH_\w+", text)))

    cuda = "".join(path.read_text() for path in source.glob("ggml/src/ggml-cuda/*.cu"))
    choice = _between(cuda, "best_fattn_kernel ggml_cuda_get_best_fattn_kernel", "default:")
    model = read("src/llama-model.cpp")
    classes = {name: names[key] for key, name in re.findall(r"case (LLM_ARCH_\w+):\s+return new (\w+)\(", model)}
    with_heads = [
        text for path in source.glob("src/models/*.cpp") if "GRAPH_TYPE_DECODER_MTP" in (text := path.read_text())
    ]
    forced_off = re.findall(r"FLASH_ATTN_TYPE_DISABLED && model->arch == LLM_ARCH_\w+", read("src/llama-context.cpp"))
    types = _between(read("ggml/include/ggml.h"), "enum ggml_type {", "GGML_TYPE_COUNT")
    return {
        "heads": sorted(
            {classes[name] for text in with_heads for name in re.findall(r"(\w+)::build_arch_graph", text)}
        ),
        "split_modes": ["none", "layer", "tensor", *(["row"] if '"ggml_backend_split_buffer_type"' in cuda else [])],
        "never_by_tensor": architectures(
            _between(read("src/llama-arch.cpp"), "llm_arch_supports_sm_tensor", "default:")
        ),
        "without_flash_attention": architectures(" ".join(forced_off)),
        "flash_attention_widths": sorted(map(int, re.findall(r"case +(\d+):", choice))),
        "fast_caches": _between(read("ggml/CMakeLists.txt"), '(GGML_CUDA_FA_QUANTS "', '"').split(";"),
        "tensor_types": sorted(map(int, re.findall(r"(?m)^ *GGML_TYPE_\w+ *= (\d+),", types))),
    }


def main(source: Path, server: str) -> None:
    sys.path.insert(0, str(PLUGINS.parent))
    lacks = importlib.import_module("plugins.module_utils._engines.llama_cpp.architectures").complaint_about
    table = (source / "src/llama-arch.cpp").read_text().partition("LLM_ARCH_NAMES = {")[2].partition("};")[0]
    names, model = dict(re.findall(r'(LLM_ARCH_\w+), +"([^"]+)"', table)), (source / "src/llama-model.cpp").read_text()
    built = sorted(set(names.values()) - {"clip", "(unknown)"})
    assert lacks(server, "no-such-architecture")
    support = {
        "built": built,
        "packaged": [name for name in built if not lacks(server, name)],
        "converts": _converts(source),
        "projectors": sorted(importlib.import_module("conversion").MMPROJ_MODEL_MAP),
        "windows": _windows(source, model, names),
        **_memories(model, names),
        **_limits(source, names),
    }
    path = PLUGINS / "plugin_utils/_engines/llama_cpp/support.json"
    path.write_text(json.dumps(support, indent=0, sort_keys=True) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
