"""Where model files are read from, and the limits that keep a lying file from costing memory or time."""

from __future__ import annotations

import json
from typing import Any, Callable, NamedTuple

METADATA_LIMIT = 64 * 2**20


class ModelError(Exception):
    """The files cannot be served. The text names the cause and the fix."""


class ModelFiles(NamedTuple):
    location: str  # for messages
    sizes: dict[str, int]  # by relative name
    read: Callable[[str, int, int], bytes]  # name, offset, length

    def where(self, name: str) -> str:
        return f"{self.location}/{name}"

    def damaged(self, name: str, how: str) -> ModelError:
        return ModelError(f"{self.where(name)} is damaged: {how}. Download it again.")

    def check_complete(self, name: str, needed: int) -> None:
        if self.sizes[name] < needed:
            raise ModelError(
                f"{self.where(name)} is truncated: it has {self.sizes[name]:,} bytes and its header needs {needed:,}. "
                "Download it again."
            )

    def check_limit(self, name: str, length: int) -> None:
        if length > METADATA_LIMIT:
            raise self.damaged(name, f"it claims more than the limit of {METADATA_LIMIT >> 20} MiB of metadata")

    def check_not_impostor(self, name: str, start: bytes) -> None:
        """Name the things that commonly lie where a model's file should."""
        if not start:
            raise ModelError(f"{self.where(name)} is empty. Download it again.")
        if start.startswith(b"version https://git-lfs"):
            raise ModelError(f"{self.where(name)} is a Git LFS pointer, not the file. Run `git lfs pull` there.")
        if start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype", b"<html", b"<?xml")):
            raise ModelError(
                f"{self.where(name)} is an HTML page, not the file. Download it from a /resolve/ link, not /blob/."
            )

    def parse_json(self, name: str, data: bytes) -> dict[str, Any]:
        try:
            value = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise self.damaged(name, f"its JSON does not parse ({str(error)[:100]})") from None
        if not isinstance(value, dict):
            raise self.damaged(name, "its JSON is not an object")
        return value

    def read_json(self, name: str) -> dict[str, Any]:
        self.check_limit(name, self.sizes[name])
        data = self.read(name, 0, self.sizes[name])
        self.check_not_impostor(name, data[:256])
        return self.parse_json(name, data)
