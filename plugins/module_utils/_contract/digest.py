"""The short hashes that name installs and tell whether something has changed."""

from __future__ import annotations

import hashlib
import json


def digest(*values: object) -> str:
    """Of JSON's own types only. A class spells out its keys first, so that renaming a field changes no hash."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]
