"""The code that stays on a host, as one archive: our host-side package and the NVML bindings."""

from __future__ import annotations

import base64
import hashlib
import io
import zipfile
from pathlib import Path
from typing import Any

from ...module_utils._contract.paths import PYTHON
from ...module_utils._engines import ENGINES_ON_HOST
from .._install.packages import nvml_source

# Units name a link. Resolved once, so that a later upgrade does not mix two versions in one process.
_MAIN = """import os, sys
sys.path[0] = os.path.realpath(sys.path[0])
from gpulab_host._entry.main import main
main()
"""
_IF_TRUSTED = (
    "import os, pathlib, runpy, sys; del sys.argv[0]; path = pathlib.Path(sys.argv[0]).resolve(); "
    "sys.exit(1) if any(s.st_uid or s.st_mode & 0o22 for s in map(os.stat, [path, *path.parents])) "
    "else runpy.run_path(str(path))"
)


def _files() -> dict[str, bytes]:
    package = Path(__file__).parents[2] / "module_utils"
    files = {f"gpulab_host/{path.relative_to(package)}": path.read_bytes() for path in sorted(package.rglob("*.py"))}
    for name, engine in ENGINES_ON_HOST.items():
        files |= {
            f"gpulab_host/{to}": files[f"gpulab_host/_engines/{name}/{of}"] for to, of in engine.runtime_files.items()
        }
    return {**files, "gpulab_host/__init__.py": b"", "__main__.py": _MAIN.encode()}


# Read once, and not in each of Ansible's forks.
_FILES = _files()
# Without the bindings: two controllers may have different ones, and either will do.
_DIGEST = hashlib.sha256(
    b"\0".join(part for name, text in _FILES.items() for part in (name.encode(), text))
).hexdigest()


def runtime_digest() -> str:
    return _DIGEST[:12]


def runtime_archive() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {**_FILES, "pynvml.py": nvml_source().encode()}.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def runtime_arguments(folder: str) -> dict[str, Any]:
    """For the call that installs it."""
    return {"folder": folder, "digest": runtime_digest(), "archive": base64.b64encode(runtime_archive()).decode()}


def runtime_command(prefix: str, *words: str) -> list[str]:
    """It fails where a host lacks this version, or where anyone but root could have put it there."""
    return [PYTHON, "-I", "-c", _IF_TRUSTED, f"{prefix}/runtime/{runtime_digest()}", *words]
