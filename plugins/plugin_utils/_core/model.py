"""A model's files and what they hold."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...module_utils._contract.survey import ModelFacts
from .problems import GIB
from .quantization import Quantization, read_quantization
from .shape import Shape, from_config, from_gguf, section


class Part(NamedTuple):
    size: int = 0
    float_bytes: int = 0
    floats: int = 0

    def loaded(self, width: float) -> int:
        """Its bytes once plain floats are cast to that width."""
        return int(self.size - self.float_bytes + self.floats * width)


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
    task: str  # generate, embed or rerank
    identity: str  # changes when the files do
    warnings: Sequence[str] = ()
    binds: Sequence[str] = ()
    commit: str | None = None
    to_fetch: int | None = None  # None where the files are on the host
    companions: Mapping[str, int] = field(default_factory=dict)  # bytes of the other weights that `args` names

    @property
    def path(self) -> str:
        return posixpath.join(self.folder, self.entry) if self.entry else self.folder

    def part(self, name: str) -> Part:
        return self.parts.get(name, Part())

    def layer_parts(self, number: int) -> tuple[Part, Part]:
        return self.part(f"layer.{number}"), self.part(f"experts.{number}")

    def draft_parts(self) -> list[Part]:
        """A speculative head lies under a name of its own, or as layers after the last."""
        count = len(self.shape.layers)
        numbers = range(count, count + self.shape.draft_layers)
        return [self.part("draft"), *(part for number in numbers for part in self.layer_parts(number))]

    def loose_parts(self) -> list[Part]:
        """All that belongs to no layer which the config knows of."""
        count = len(self.shape.layers) + self.shape.draft_layers
        numbered = ((name.partition(".")[2], part) for name, part in self.parts.items())
        return [self.part("other"), *(part for number, part in numbered if number and int(number) >= count)]


def read_model(found: ModelFacts, known: Collection[str], **whereabouts: Any) -> Model:
    """From what `describe` found, with its `folder`. `known` are the architectures that some engine knows."""
    config, is_gguf = found["config"], found["format"] == "gguf"
    shape = from_gguf(config, known) if is_gguf else from_config(config, known, found["sequence_limit"])
    places = (config, section(config, "text_config"))
    dtype = next((place[key] for place in places for key in ("dtype", "torch_dtype") if place.get(key)), None)
    classes = str(config.get("architectures"))
    ranks = config.get("pooling_type") == 4 or "SequenceClassification" in classes
    return Model(
        format=found["format"],
        folder=found["folder"],
        entry=found["entry"],
        projector=found["projector"],
        files=found["files"],
        parts={name: Part(*sizes) for name, sizes in found["parts"].items()},
        shape=shape,
        quantization=Quantization("gguf") if is_gguf else read_quantization(config),
        dtype=str(dtype) if dtype else None,
        chat_template=found["chat_template"],
        task="rerank" if ranks else "embed" if found["pooling"] or "BertModel" in classes else "generate",
        identity=found.get("identity") or whereabouts["commit"],
        warnings=[*found["warnings"], *filter(None, [shape.warning])],
        binds=found.get("binds", ()),
        **whereabouts,
    )


def unread_model(path: str) -> Model:
    """For `ignore: [weights]`: the engine gets the path as it is, and the estimate is a token one."""
    is_gguf = path.lower().endswith(".gguf")
    folder, entry = posixpath.split(path) if is_gguf else (path, None)
    shape = from_config({"n_layer": 1, "n_head": 64, "n_embd": 8192, "max_position_embeddings": None}, ())
    return Model(
        format="gguf" if is_gguf else "safetensors",
        folder=folder,
        entry=entry,
        projector=None,
        files={},
        parts={"other": Part(GIB)},
        shape=shape,
        quantization=None,
        dtype=None,
        chat_template=True,
        task="generate",
        identity="unread",
        binds=[path],
    )
