"""The header of one GGUF file."""

from __future__ import annotations

import math
import struct
from typing import Any, NamedTuple

from .chat import TEMPLATE_LIMIT
from .source import ModelError, ModelFiles
from .tensors import LAYER_LIMIT, Tensor

_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_LENGTH = struct.Struct("<Q")
_ENTRY_LIMIT = 200_000
_KEPT_TEXT = 200
TEMPLATE_KEYS = ("tokenizer.chat_template.tool_use", "tokenizer.chat_template")

# By ggml type: elements in a block, and its bytes.
BLOCKS = {
    0: (1, 4), 1: (1, 2), 2: (32, 18), 3: (32, 20), 6: (32, 22), 7: (32, 24), 8: (32, 34), 9: (32, 40),
    10: (256, 84), 11: (256, 110), 12: (256, 144), 13: (256, 176), 14: (256, 210), 15: (256, 292),
    16: (256, 66), 17: (256, 74), 18: (256, 98), 19: (256, 50), 20: (32, 18), 21: (256, 110), 22: (256, 82),
    23: (256, 136), 24: (1, 1), 25: (1, 2), 26: (1, 4), 27: (1, 8), 28: (1, 8), 29: (256, 56), 30: (1, 2),
    34: (256, 54), 35: (256, 66), 39: (32, 17), 40: (64, 36), 41: (128, 18),
}  # fmt: skip


class Header(NamedTuple):
    metadata: dict[str, Any]  # long arrays are replaced by their length, and long text is cut
    tensors: list[Tensor]
    types: set[int]


class _Reader:
    """Fetches in growing steps: a header holds the tokenizer, so its length is not known beforehand."""

    def __init__(self, source: ModelFiles, name: str) -> None:
        self.source, self.name = source, name
        self.data = bytearray(source.read(name, 0, 2**20))
        self.position = 0

    def skip(self, length: int) -> int:
        start, end = self.position, self.position + length
        if end > len(self.data):
            self.source.check_limit(self.name, end)
            self.source.check_complete(self.name, end)
            self.data += self.source.read(self.name, len(self.data), max(end - len(self.data), len(self.data)))
            if end > len(self.data):
                raise self.source.damaged(self.name, "it ends inside its header")
        self.position = end
        return start

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        start = self.skip(struct.calcsize("<" + code) * count)
        return struct.unpack_from(f"<{count}{code}", self.data, start)

    def text(self, kept: int = _KEPT_TEXT) -> str:
        length = self.numbers("Q")[0]
        start = self.skip(length)
        return self.data[start : start + min(length, kept)].decode(errors="replace")

    def value(self, kind: int) -> Any:
        if kind in _SCALARS:
            return self.numbers(_SCALARS[kind])[0]
        if kind == _STRING:
            return self.text()
        if kind != _ARRAY:
            raise self.source.damaged(self.name, f"its metadata has the unknown type {kind}")
        (kind,), (count,) = self.numbers("I"), self.numbers("Q")
        if kind in _SCALARS:
            if count <= LAYER_LIMIT:
                return list(self.numbers(_SCALARS[kind], count))
            self.skip(struct.calcsize("<" + _SCALARS[kind]) * count)
        elif kind == _STRING:
            self._skip_strings(count)
        else:
            raise self.source.damaged(self.name, f"its metadata has an array of the type {kind}")
        return count

    def _skip_strings(self, count: int) -> None:
        """The hot loop: a vocabulary and its merges are half a million strings."""
        self.source.check_limit(self.name, count * 8)
        data, position, length_at = self.data, self.position, _LENGTH.unpack_from
        for _ in range(count):
            if position + 8 > len(data):
                self.skip(position + 8 - self.position)
            position += 8 + length_at(data, position)[0]
        self.skip(position - self.position)


def read_header(source: ModelFiles, name: str) -> Header:
    reader = _Reader(source, name)
    source.check_not_impostor(name, bytes(reader.data[:256]))
    if reader.data[:4] != b"GGUF":
        raise ModelError(f"{source.where(name)} is not a GGUF file. Name a GGUF file, or a folder of safetensors.")
    _, version = reader.numbers("I", 2)
    if version not in (2, 3):
        raise ModelError(f"{source.where(name)} has GGUF version {version}. llama.cpp reads 2 and 3: convert it anew.")
    tensor_count, key_count = reader.numbers("Q", 2)
    if max(tensor_count, key_count) > _ENTRY_LIMIT:
        raise source.damaged(name, f"it claims {tensor_count} tensors and {key_count} keys")

    metadata = {}
    for _ in range(key_count):
        key, (kind,) = reader.text(), reader.numbers("I")
        is_template = key in TEMPLATE_KEYS and kind == _STRING
        metadata[key] = reader.text(TEMPLATE_LIMIT + 1) if is_template else reader.value(kind)
    entries = [_tensor_entry(reader) for _ in range(tensor_count)]

    alignment = metadata.get("general.alignment", 32)
    if not isinstance(alignment, int) or alignment < 1:
        raise source.damaged(name, "its alignment is not a positive number")
    start = reader.position + -reader.position % alignment
    entries.sort(key=lambda entry: entry[0])
    ends = [entry[0] for entry in entries[1:]] + [source.sizes[name] - start]
    tensors = []
    for (offset, tensor, size, inputs, _), end in zip(entries, ends):
        # A type newer than our table takes up the room until the next tensor.
        tensors.append(Tensor(tensor, max(end - offset, 0) if size is None else size, 0, inputs))
    if entries:
        source.check_complete(name, start + max(entry[0] + tensor.size for entry, tensor in zip(entries, tensors)))
    if sum(tensor.size for tensor in tensors) > source.sizes[name]:
        raise source.damaged(name, "its tensors overlap")
    return Header(metadata, tensors, {entry[4] for entry in entries})


def _tensor_entry(reader: _Reader) -> tuple[int, str, int | None, int, int]:
    name, (dimensions,) = reader.text(), reader.numbers("I")
    if dimensions > 4:
        raise reader.source.damaged(reader.name, f"tensor {name!r} claims {dimensions} dimensions")
    shape = reader.numbers("Q", dimensions) or (1,)
    (kind,), (offset,) = reader.numbers("I"), reader.numbers("Q")
    block = BLOCKS.get(kind)
    return offset, name, math.prod(shape) // block[0] * block[1] if block else None, shape[0], kind
