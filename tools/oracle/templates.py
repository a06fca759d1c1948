"""The published chat templates, from the two packages that hold them. As a program, it records their formats.

It runs in the development environment, and leaves the samples for `oracle.parsers` in build/.
"""

import json
from collections import defaultdict
from pathlib import Path

from ansible_collections.gpulab.llm.plugins.module_utils._contract.digest import digest
from ansible_collections.gpulab.llm.plugins.plugin_utils._model.chat_templates import formats
from ansible_collections.gpulab.llm.plugins.plugin_utils._model.chat_templates.samples import TAG

from .corpus import FOLDER, save

BUILD = FOLDER.parents[1] / "build"
PACKAGES = {"trl": BUILD / "trl/trl/chat_templates", "llama.cpp": BUILD / "llama.cpp-source/models/templates"}


def published() -> dict[str, Path]:
    """TRL's copies for training write the same turns."""
    found = {f"{name}/{path.stem}": path for name, folder in PACKAGES.items() for path in folder.glob("*.jinja")}
    return {name: found[name] for name in sorted(found) if not name.endswith("_training")}


def main() -> None:
    known, by_shape = {}, defaultdict(list)
    for name, path in published().items():
        template = path.read_text(encoding="utf-8")
        found, samples = formats.rendered_format(template)
        known[digest(template)] = found
        if found.shape:
            texts = [template, *(sample[part] for sample in samples for part in ("prompt", "text"))]
            tags = sorted({*TAG.findall(" ".join(texts))})
            by_shape[found.shape].append({"name": name, "samples": samples, "tags": tags, "thinks": found.thinks})
    save(formats.KNOWN, known)
    (BUILD / "samples.json").write_text(json.dumps(by_shape))


if __name__ == "__main__":
    main()
