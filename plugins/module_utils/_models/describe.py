"""Choose a model's files among those of a folder or repository, and say what they hold."""

from __future__ import annotations

import contextlib
import posixpath
import re
from collections import Counter

from .._contract.survey import ModelFacts
from . import chat, gguf, safetensors
from .projector import projector_facts
from .source import ModelError, ModelFiles
from .tensors import adapter_width, add_up, layers_with_attention

_CONFIGS = ("config.json", "params.json", "adapter_config.json")  # of transformers, of Mistral and of PEFT
_INDEX = "model.safetensors.index.json"
_SHARD = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.(gguf|safetensors)$", re.IGNORECASE)
# Tokenizers, templates and processors; `.py` is for models that need trust-remote-code.
_SMALL_FILE = re.compile(
    r"[^/]+\.(json|jinja|model|model\.v\d+|tiktoken|py)|(merges|vocab)\.txt|\d+_\w+/(config\.json|model\.safetensors)"
)
_TAG = re.compile(
    r"(?<![A-Z0-9])(?:UD-)?(?:[IT]?Q\d(?:_[A-Z0-9]{1,3})*|BF16|FP?16|FP?32|MXFP4(?:_MOE)?)(?=[-.])", re.IGNORECASE
)
_TRAINING_FILE = re.compile(r".*(results|trainer_state|\.bin\.index)\.json")


def describe(source: ModelFiles, *, file: str | None = None, quantization: str | None = None) -> ModelFacts:
    """`file` or `quantization` choose one GGUF. Without them, safetensors win over GGUF."""
    has_gguf = any(_is_gguf(name) for name in source.sizes)
    has_safetensors = any(name.endswith(".safetensors") and "/" not in name for name in source.sizes)
    if file:
        return _describe_gguf(source, file, projector=None)
    if has_safetensors and not quantization and ("config.json" in source.sizes or not has_gguf):
        return _describe_safetensors(source)
    if has_gguf:
        return _describe_gguf(source, _choose_gguf(source, quantization), _choose_projector(source))
    if quantization:
        raise ModelError(f"{source.location} has no GGUF file. Take `:{quantization}` off, or name a GGUF repository.")
    pickles = " PyTorch .bin files are not served: convert them." if any(".bin" in n for n in source.sizes) else ""
    raise ModelError(f"{source.location} holds no safetensors or GGUF file.{pickles} Name the model's own folder.")


def _config_file(source: ModelFiles) -> str | None:
    names = [name for name in _CONFIGS if name in source.sizes]
    only_adapter = not any(name.endswith(".safetensors") and "adapter" not in name for name in source.sizes)
    return _CONFIGS[-1] if only_adapter and _CONFIGS[-1] in names else next(iter(names), None)


def _is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf")


def _is_projector(name: str) -> bool:
    return _is_gguf(name) and "mmproj" in posixpath.basename(name).lower()


def _listed(names: list[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def _require(source: ModelFiles, shards: list[str]) -> list[str]:
    if missing := [name for name in shards if name not in source.sizes]:
        raise ModelError(
            f"{source.location} lacks {len(missing)} of {len(shards)} shards: {_listed(missing)}. Finish the download."
        )
    return shards


def _split_set(name: str) -> list[str]:
    match = _SHARD.match(name)
    if not match or not int(match[3]):
        return [name]
    return [f"{match[1]}-{number:05}-of-{match[3]}.{match[4]}" for number in range(1, int(match[3]) + 1)]


def _choose_gguf(source: ModelFiles, quantization: str | None) -> str:
    models = sorted({_split_set(name)[0] for name in source.sizes if _is_gguf(name) and not _is_projector(name)})
    matches = models
    if quantization:
        # `Q4_K` is not `Q4_K_M`, and `F16` is not `BF16`.
        tag = re.compile(rf"(?:^|[-._/]){re.escape(quantization)}(?:[-./]|$)", re.IGNORECASE)
        matches = [name for name in models if tag.search(name)]
        matches = [name for name in matches if f"ud-{quantization.lower()}" not in name.lower()] or matches
    if len(matches) != 1:
        count = f"{len(matches) or 'no'} GGUF models" + (f" that match {quantization}" if quantization else "")
        raise ModelError(
            f"{source.location} has {count}. Name one, as a path or as org/repo:Q4_K_M, "
            f"of: {_listed(matches or models) or '(none)'}."
        )
    return matches[0]


def quantizations(source: ModelFiles) -> dict[str, int]:
    """The bytes of each that a repository has of its model, by the files' names alone."""
    found = []
    for name in sorted({_split_set(name)[0] for name in source.sizes if _is_gguf(name) and not _is_projector(name)}):
        base = posixpath.basename(name)
        tags = list(_TAG.finditer(base))
        with contextlib.suppress(ModelError):  # it has to be whole, and the only one of that name
            if tags and _choose_gguf(source, tags[-1][0]) == name:
                size = sum(source.sizes[shard] for shard in _require(source, _split_set(name)))
                found.append((base[: tags[-1].start()].lower(), tags[-1][0].upper(), size))
    usual = [stem for stem, _ in Counter(stem for stem, _, _ in found).most_common(1)]  # and not a draft's
    return {tag: size for stem, tag, size in found if stem in usual}


def _choose_projector(source: ModelFiles) -> str | None:
    projectors = sorted(filter(_is_projector, source.sizes))
    return min(projectors, key=lambda name: not re.search(r"(?<!b)f16", name.lower()), default=None)


def _describe_gguf(source: ModelFiles, name: str, projector: str | None) -> ModelFacts:
    shards = _require(source, _split_set(name))
    headers = [gguf.read_header(source, shard) for shard in shards]
    metadata = headers[0].metadata
    declared = metadata.get("split.count")
    if isinstance(declared, int) and declared > len(shards):
        raise ModelError(
            f"{source.where(name)} is one of {declared} shards. Name them as in NAME-00001-of-{declared:05}.gguf."
        )
    tensors = [tensor for header in headers for tensor in header.tensors]
    own = {tensor.name: tensor.size for tensor in tensors}
    beside = gguf.read_header(source, projector) if projector else None
    tensors += [tensor._replace(name="v.") for tensor in beside.tensors] if beside else []
    prefix = f"{metadata.get('general.architecture')}."
    config = {key[len(prefix) :]: value for key, value in metadata.items() if key.startswith(prefix)}
    config.setdefault("vocab_size", metadata.get("tokenizer.ggml.tokens"))
    config["tokenizer"] = metadata.get("tokenizer.ggml.model")
    return {
        "format": "gguf",
        "entry": shards[0],
        "projector": projector,
        "files": {name: source.sizes[name] for name in [*shards, *filter(None, [projector])]},
        "config": {**config, "architecture": metadata.get("general.architecture")},
        "parts": add_up(tensors),
        "chat_template": "tokenizer.chat_template" in metadata,
        "template": next((metadata[key] for key in gguf.TEMPLATE_KEYS if isinstance(metadata.get(key), str)), ""),
        "added_tokens": None,
        "projector_facts": projector_facts(beside.metadata) if beside else None,
        "tensor_types": sorted({kind for header in headers for kind in header.types}),
        "pooling": bool(config.get("pooling_type")) or config.get("attention.causal") is False,
        "sequence_limit": None,
        "modules": [],
        "attention_layers": [],
        "tensors": own,
        "adapter_width": adapter_width(tensors) if metadata.get("general.type") == "adapter" else None,
        "warnings": [],
    }


def _weight_files(source: ModelFiles) -> tuple[list[str], set[str]]:
    """The shards that the engine loads, and the tensors that the index promises."""
    if _INDEX in source.sizes:
        weight_map = source.read_json(_INDEX).get("weight_map")
        if not (isinstance(weight_map, dict) and weight_map and all(isinstance(n, str) for n in weight_map.values())):
            raise source.damaged(_INDEX, "it has no weight_map")
        if "model.safetensors" not in source.sizes or source.sizes.keys() & weight_map.values():
            return _require(source, sorted(set(weight_map.values()))), set(weight_map)
    names = sorted(name for name in source.sizes if name.endswith(".safetensors") and "/" not in name)
    if "model.safetensors" in names:
        return ["model.safetensors"], set()
    # Mistral's repositories hold a second copy under this name.
    names = [name for name in names if not name.startswith("consolidated")] or names
    return _require(source, sorted({*names, *_split_set(names[0])})), set()


def _sequence_limit(source: ModelFiles) -> int | None:
    """An embedding model's own limit, which vLLM holds to."""
    name = "sentence_bert_config.json"
    limit = source.read_json(name).get("max_seq_length") if name in source.sizes else None
    return limit if type(limit) is int and limit > 0 else None


def _modules(source: ModelFiles) -> list[str]:
    """sentence-transformers names each module's folder after its class."""
    return sorted({match[1] for name in source.sizes if (match := re.fullmatch(r"\d+_(\w+)/config\.json", name))})


def _describe_safetensors(source: ModelFiles) -> ModelFacts:
    if not (config_file := _config_file(source)):
        raise ModelError(f"{source.location} has no config.json. Download the whole model.")
    config = source.read_json(config_file)
    shards, promised = _weight_files(source)
    tensors = [tensor for shard in shards for tensor in safetensors.read_tensors(source, shard)]
    missing = sorted(promised - {tensor.name for tensor in tensors})
    small = [name for name in source.sizes if _SMALL_FILE.fullmatch(name) and not _TRAINING_FILE.fullmatch(name)]
    if "hf_quant_config.json" in source.sizes and "quantization_config" not in config:
        config["quantization_config"] = {"quant_method": "modelopt", **source.read_json("hf_quant_config.json")}
    tokenizer = source.read_json("tokenizer_config.json") if "tokenizer_config.json" in source.sizes else {}
    template = chat.template_in(source, tokenizer)
    return {
        "format": "safetensors",
        "entry": None,
        "projector": None,
        "files": {name: source.sizes[name] for name in sorted({*shards, *small})},
        "config": config,
        "parts": add_up(tensors),
        # Mistral's tokenizers bring their own.
        "chat_template": bool(template) or "tekken.json" in source.sizes or config_file == "params.json",
        "template": template,
        "added_tokens": chat.added_tokens(source, tokenizer) if template else None,
        "projector_facts": None,
        "tensor_types": [],
        "pooling": "modules.json" in source.sizes,
        "sequence_limit": _sequence_limit(source),
        "modules": _modules(source),
        "attention_layers": layers_with_attention(tensors),
        "tensors": {},
        "adapter_width": adapter_width(tensors) if config_file == _CONFIGS[-1] else None,
        "warnings": [f"{source.where(_INDEX)} lists tensors that no shard holds: {_listed(missing)}."]
        if missing
        else [],
    }
