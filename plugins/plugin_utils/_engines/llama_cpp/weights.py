"""Where llama.cpp puts a model's weights."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache

from ..._model.model import Model, Part
from ..._types.problems import MIB
from ..base.setup import Setup
from .options import LlamaCppOptions
from .overrides import converted_tensors, moved_bytes
from .projector import is_to_convert
from .support import is_encoder
from .types import LLAMA_CPP_WIDTHS

_PROJECTOR_BUFFERS = 512 * MIB


class Weights:
    def __init__(self, setup: Setup[LlamaCppOptions], *, on_cpu: bool) -> None:
        model, options = setup.model, setup.options
        self._setup, self._width = setup, LLAMA_CPP_WIDTHS[setup.types.dtype or "float16"]
        self.whole = self._size(model, *model.parts.values())
        overrides = () if on_cpu else options.overrides
        tensors = model.tensors or (overrides and converted_tensors(model, lambda p: self._size(model, p), self._width))
        self._gone: Counter[str] = Counter()
        self.by_card: Counter[int] = Counter()  # those that belong to a card, and to no layer
        for (part, card), size in moved_bytes(overrides, tensors or {}).items():
            self._gone[part] += size
            self.by_card.update({} if card is None else {card: size})
        in_ram = (size for part, size in self._gone.items() if part.startswith("experts."))
        self.largest_experts_in_ram = max(in_ram, default=0)
        self.by_layer = self._by_layer(model, on_cpu=on_cpu)
        self.by_card[0] += sum(self._size(one, *one.parts.values()) for one in setup.companions.adapters.values())

        stays_in_ram = options.has("--no-mmproj-offload") or options.value("--mmproj-device") == "none"
        found = self._size(model, model.part("vision")) if model.projector or is_to_convert(options, model) else 0
        projector = model.named_paths.get(options.value("--mmproj") or "", found)
        projector *= not options.has("--no-mmproj") and (on_cpu or not stays_in_ram)
        self.by_card[0] += projector
        self.projector_buffers = _PROJECTOR_BUFFERS if projector else 0

    def _size(self, model: Model, *parts: Part) -> int:
        if model.format == "gguf" or not model.files:
            return sum(part.size for part in parts)
        # The converter unpacks quantized weights.
        bits = model.quantization.bits if model.quantization else 8
        return int(sum(part.floats + (part.size - part.float_bytes) * 8 / bits for part in parts) * self._width)

    def _by_layer(self, model: Model, *, on_cpu: bool) -> list[int]:
        """As llama.cpp counts: the layers, a speculative head's, and the output."""

        def staying(*names: str) -> int:
            return sum(max(self._size(model, model.part(name)) - self._gone[name], 0) for name in names)

        shape = model.shape
        sizes = [staying(f"layer.{number}", f"experts.{number}") for number in range(len(shape.layers))]
        # The input embedding stays in RAM. A model that has no output of its own gets a copy as that.
        copies = not model.part("output").size and not is_encoder(model)
        last = staying("output", *(["embedding"] if on_cpu or copies else []))
        last += self._size(model, *model.loose_parts, *model.draft_parts())
        return [*sizes, *[0] * shape.draft_layers, last]


weights_of = lru_cache(maxsize=256)(Weights)  # they are the same on every group of cards
