"""What the nginx gateway of the releases up to 0.2.0 stored. A run reads it, and deletes it once ours has started."""

from __future__ import annotations

import json
import re
from typing import Any

from .shapes import fits

BACKENDS_FILE, TABLE_FILE, NGINX_CONFIG = "backends.json", "table.js", "nginx.conf"
_SCRIPTS = ("body.js", "lookup.js", "replies.js", "router.js", "usage.js", "users.js")
NGINX_FILES = (BACKENDS_FILE, TABLE_FILE, "report.json", NGINX_CONFIG, *_SCRIPTS)
NGINX_UNITS = ("gpulab-gateway-report.socket", "gpulab-gateway-report.service")
# On each host, for the port that the agent has now
STATUS_UNITS, STATUS_KEY = ("gpulab-status.socket", "gpulab-status.service"), "/etc/gpulab/status.key"


def models_in_backends(text: str) -> dict[str, list[str]]:
    """By host. All else in that file, the hosts now report themselves."""
    try:
        stored = json.loads(text)
    except ValueError:
        return {}
    found: dict[str, list[str]] = {}
    for backend in stored["backends"] if fits(stored, {"backends": [{"host": str, "model": str}]}) else ():
        found.setdefault(backend["host"], []).append(backend["model"])
    return found


def users_in_table(table: str) -> list[dict[str, Any]]:
    """As users.json has them. The first release's table has none."""
    try:
        lines = json.loads(table[len("export default ") :].rstrip(";\n"))["users"].split("\n")
        pairs = [line.partition("\t") for line in lines if line]
        return [{"key_sha256": key, **json.loads(text)} for key, _, text in pairs]
    except (ValueError, KeyError):
        return []


def settings_in_nginx(config: str) -> dict[str, Any]:
    """Whether it filters addresses and has TLS, and where it listens."""
    first = dict(reversed(re.findall(r'(?m)^ *(geo|ssl_certificate|listen) "?([^\s";]+)', config)))
    return {"allow_from": first.get("geo"), "tls": first.get("ssl_certificate"), "listen": first.get("listen", "")}
