"""The addresses by which other hosts may reach this one."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from typing import Any

_BRIDGES = ("docker", "br-", "virbr")


def _ask_ip(*words: str) -> list[dict[str, Any]]:
    program = shutil.which("ip", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    said = program and subprocess.run([program, "-json", "-4", *words], capture_output=True, text=True).stdout
    return list(json.loads(said or "[]"))


def addresses() -> dict[str, str]:
    """Each IPv4 address with its interface. That of the default route comes first, and those of bridges last."""
    routed = {route.get("dev") for route in _ask_ip("route", "show", "default")}
    links = [link for link in _ask_ip("address") if link.get("ifname", "lo") != "lo"]
    links.sort(key=lambda link: (link["ifname"] not in routed, link["ifname"].startswith(_BRIDGES)))
    return {entry["local"]: link["ifname"] for link in links for entry in link["addr_info"] if "local" in entry}


def outward_addresses() -> list[str]:
    """Those that other hosts may see it come from. A bridge counts only if it comes first, as the default route's."""
    found = addresses()
    first = next(iter(found.values()), None)
    return [address for address, link in found.items() if link == first or not link.startswith(_BRIDGES)]
