"""The header of one safetensors file."""

from __future__ import annotations

from .source import ModelFiles
from .tensors import Tensor

_FLOAT_WIDTHS = {"F16": 2, "BF16": 2, "F32": 4, "F64": 8}
FIRST_READ = 256 * 1024  # most headers whole, so that one request to the hub is enough


def read_tensors(source: ModelFiles, name: str) -> list[Tensor]:
    data = source.read(name, 0, FIRST_READ)
    source.check_not_impostor(name, data[:256])
    source.check_complete(name, 10)
    if data[8:9] != b"{":
        raise source.damaged(name, "it does not start as safetensors files do")
    start = 8 + int.from_bytes(data[:8], "little")
    source.check_limit(name, start - 8)
    source.check_complete(name, start)
    if start > len(data):
        data += source.read(name, len(data), start - len(data))

    tensors, last = [], 0
    for tensor, entry in source.parse_json(name, data[8:start]).items():
        if tensor == "__metadata__":
            continue
        try:
            begin, end = entry["data_offsets"]
            width = _FLOAT_WIDTHS.get(entry["dtype"])
            if not (type(begin) is type(end) is int and 0 <= begin <= end < 2**63):
                raise ValueError
        except (KeyError, TypeError, ValueError):
            raise source.damaged(name, f"the entry of tensor {tensor[:80]!r} makes no sense") from None
        shape = entry.get("shape")
        inputs = shape[-1] if isinstance(shape, list) and shape and type(shape[-1]) is int else 0
        tensors.append(Tensor(tensor, end - begin, (end - begin) // width if width else 0, inputs))
        last = max(last, end)
    source.check_complete(name, start + last)
    if sum(tensor.size for tensor in tensors) > last:
        raise source.damaged(name, "its tensors overlap")
    return tensors
