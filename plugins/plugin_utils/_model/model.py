"""A model's files and what they hold."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from ...module_utils._contract.survey import ModelFacts, ProjectorFacts
from .._types.problems import GIB, Refusal
from .config_shape import from_config
from .gguf_shape import from_gguf
from .quantization import Quantization, read_quantization
from .shape import Shape, section


class Part(NamedTuple):
    size: int = 0
    float_bytes: int = 0
    floats: int = 0

    def loaded(self, width: float) -> int:
        """Its bytes once plain floats are cast to that width."""
        return int(self.size - self.float_bytes + self.floats * width)


_NO_PART = Part()


@dataclass(frozen=True, eq=False)
class Model:
    format: str  # safetensors or gguf
    folder: str
    entry: str | None  # the GGUF file
    projector: str | None
    files: Mapping[str, int]
    parts: Mapping[str, Part]
    shape: Shape
    quantization: Quantization | None
    dtype: str | None
    chat_template: bool
    identity: str  # changes when the files do
    warnings: Sequence[str] = ()
    binds: Sequence[str] = ()
    idle_projector: str | None = None  # it lies beside the file that the user names
    commit: str | None = None
    to_fetch: int | None = None  # None where the files are on the host
    config: Mapping[str, Any] = field(default_factory=dict)
    pooling: bool = False  # whether its files say how to pool
    modules: Sequence[str] = ()  # of sentence-transformers
    sequence_limit: int | None = None  # theirs
    attention_layers: Sequence[int] = ()
    tensors: Mapping[str, int] = field(default_factory=dict)  # a GGUF's sizes
    adapter_width: int | None = None  # None unless it is a LoRA adapter, and 0 if its tensors do not tell
    named_paths: Mapping[str, int] = field(
        default_factory=dict
    )  # those in `args` that exist, with their weights' bytes
    template: str = ""  # its text, where the chat template is one
    added_tokens: Sequence[str] | None = None
    tensor_types: Sequence[int] = ()  # a GGUF's
    projector_facts: ProjectorFacts | None = None
    named_templates: Mapping[str, str] = field(default_factory=dict)  # of the files in `args`
    named_projectors: Mapping[str, ProjectorFacts] = field(default_factory=dict)
    # Its adapters and its draft, by the text that names them.
    companions: Mapping[str, Model | Refusal] = field(default_factory=dict)

    @property
    def architectures(self) -> list[str]:
        """The names of its classes, or of its GGUF architecture."""
        names = [self.config.get("architecture")] if self.format == "gguf" else self.config.get("architectures")
        return [name[:100] for name in names if isinstance(name, str)] if isinstance(names, list) else []

    @property
    def labels(self) -> int:
        """How many a classifier has. As in transformers, two unless the config says otherwise."""
        count = self.config.get("num_labels")
        return count if type(count) is int else len(section(self.config, "id2label")) or 2

    @cached_property
    def size(self) -> int:
        return sum(part.size for part in self.parts.values())

    @property
    def fingerprint(self) -> str:
        """A unit notes it, so that other files restart the model."""
        return self.identity[:12]

    @property
    def path(self) -> str:
        return posixpath.join(self.folder, self.entry) if self.entry else self.folder

    @property
    def has_experts(self) -> bool:
        """Some families, such as Mixtral and gpt-oss, give their experts no size of their own."""
        places = (self.config, section(self.config, "text_config"))
        return bool(self.shape.expert_intermediate) or any(place.get("num_local_experts") for place in places)

    def part(self, name: str) -> Part:
        return self.parts.get(name, _NO_PART)

    def layer_parts(self, number: int) -> tuple[Part, Part]:
        return self.part(f"layer.{number}"), self.part(f"experts.{number}")

    @cached_property
    def parts_by_layer(self) -> list[tuple[Part, Part]]:
        return list(map(self.layer_parts, range(len(self.shape.layers))))

    def draft_parts(self) -> list[Part]:
        """A speculative head lies under a name of its own, or as layers after the last."""
        count = len(self.shape.layers)
        numbers = range(count, count + self.shape.draft_layers)
        return [self.part("draft"), *(part for number in numbers for part in self.layer_parts(number))]

    @cached_property
    def loose_parts(self) -> list[Part]:
        """All that belongs to no layer which the config knows of."""
        count = len(self.shape.layers) + self.shape.draft_layers
        numbered = ((name.partition(".")[2], part) for name, part in self.parts.items())
        return [self.part("other"), *(part for number, part in numbered if number and int(number) >= count)]


def config_shape(config: Mapping[str, Any], attention_layers: Sequence[int], sequence_limit: int | None) -> Shape:
    shape = from_config(config, frozenset(attention_layers))
    return replace(shape, longest=min(filter(None, (shape.longest, sequence_limit)), default=None))


def read_model(found: ModelFacts, **whereabouts: Any) -> Model:
    """From what `describe` found, with its `folder`."""
    config, is_gguf = found["config"], found["format"] == "gguf"
    places = (config, section(config, "text_config"))
    dtype = next((place[key] for place in places for key in ("dtype", "torch_dtype") if place.get(key)), None)
    return Model(
        format=found["format"],
        folder=found["folder"],
        entry=found["entry"],
        projector=found["projector"],
        files=found["files"],
        parts={name: Part(*sizes) for name, sizes in found["parts"].items()},
        shape=from_gguf(config)
        if is_gguf
        else config_shape(config, found["attention_layers"], found["sequence_limit"]),
        quantization=Quantization("gguf") if is_gguf else read_quantization(config),
        dtype=str(dtype) if dtype else None,
        chat_template=found["chat_template"],
        identity=found.get("identity") or whereabouts["commit"],
        warnings=found["warnings"],
        binds=found.get("binds", ()),
        idle_projector=found.get("idle_projector"),
        config=config,
        pooling=found["pooling"],
        modules=found["modules"],
        sequence_limit=found["sequence_limit"],
        attention_layers=found["attention_layers"],
        tensors=found["tensors"],
        adapter_width=found["adapter_width"],
        template=found["template"],
        added_tokens=found["added_tokens"],
        tensor_types=found["tensor_types"],
        projector_facts=found["projector_facts"],
        **whereabouts,
    )


def unread_model(path: str, size: int = GIB) -> Model:
    """The engine gets the path as it is, and the estimate is a token one."""
    is_gguf = path.lower().endswith(".gguf")
    folder, entry = posixpath.split(path) if is_gguf else (path, None)
    return Model(
        format="gguf" if is_gguf else "safetensors",
        folder=folder,
        entry=entry,
        projector=None,
        files={},
        parts={"other": Part(size)},
        shape=from_config({"n_layer": 1, "n_head": 64, "n_embd": 8192}),
        quantization=None,
        dtype=None,
        chat_template=True,
        identity="unread",
        binds=[path],
    )
