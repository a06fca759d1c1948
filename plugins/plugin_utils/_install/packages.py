"""Python packages of the controller, which ansible-galaxy does not install."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any


class MissingPackage(Exception):
    def __init__(self, distribution: str) -> None:
        super().__init__(
            f"The controller lacks the Python package {distribution}, or has one that is too old. "
            f"Run: {sys.executable} -m pip install --upgrade {distribution}"
        )


def require(module: str, distribution: str, least_major: int = 1) -> Any:
    try:
        library = importlib.import_module(module)
    except ImportError:
        raise MissingPackage(distribution) from None
    if least_major and int(library.__version__.partition(".")[0]) < least_major:
        raise MissingPackage(distribution)
    return library


def nvml_source() -> str:
    """The text of the NVML bindings, which travels to hosts so that they need nothing installed."""
    spec = importlib.util.find_spec("pynvml")
    if not spec or not spec.origin or not spec.origin.endswith("pynvml.py"):
        raise MissingPackage("nvidia-ml-py")
    return Path(spec.origin).read_text(encoding="utf-8")
