"""Which TCP ports ufw or firewalld lets in. Only root can tell."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Iterator

from .._contract.survey import FirewallFacts, OpenPorts
from .._system.files import read_fields, read_text

_ALL_PORTS = "1-65535"


def describe(root: Path = Path("/")) -> FirewallFacts | None:
    return None if os.geteuid() else _ufw(root) or _firewalld(root)


def _opened(ports: str, source: str | None) -> Iterator[OpenPorts]:
    for first, last in re.findall(r"(\d+)(?:[-:](\d+))?", ports):
        yield {"first": int(first), "last": int(last or first), "source": source}


def _ufw(root: Path) -> FirewallFacts | None:
    """From its files, as its command takes long."""
    settings = {**read_fields(root / "etc/default/ufw", "="), **read_fields(root / "etc/ufw/ufw.conf", "=")}
    is_on, policy = (settings.get(name, "").strip("\"'").lower() for name in ("ENABLED", "DEFAULT_INPUT_POLICY"))
    if is_on != "yes" or policy == "accept" or not (root / "usr/sbin/ufw").exists():
        return None
    rule = r"(?m)^### tuple ### (?:allow|limit)\S* (?:tcp|any) (\S+) \S+ \S+ (\S+) (?:\S+ \S+ )?in"
    found = [
        one
        for ports, source in re.findall(rule, read_text(root / "etc/ufw/user.rules"))
        for one in _opened(_ALL_PORTS if ports == "any" else ports, None if source == "0.0.0.0/0" else source)
    ]
    return {"name": "ufw", "zone": "", "open": found}


def _firewalld(root: Path) -> FirewallFacts | None:
    if not (program := shutil.which("firewall-cmd")):
        return None
    listing = subprocess.run([program, "--list-all-zones"], capture_output=True, text=True)
    if listing.returncode:  # it does not run
        return None
    zones = dict(re.findall(r"(?m)^(\S+).*\n((?:[ \t].*\n)+)", listing.stdout))
    routes = re.findall(r"(?m)^(\S+)\t00000000\t", read_text(root / "proc/net/route"))
    usual = read_fields(root / "etc/firewalld/firewalld.conf", "=").get("DefaultZone", "public")
    zone = next((name for name, text in zones.items() if {*routes[:1]} & {*_words(text, "interfaces")}), usual)
    found = list(_open_in(zones.get(zone, ""), None, root))
    found += [
        one for text in zones.values() for source in _words(text, "sources") for one in _open_in(text, source, root)
    ]
    return {"name": "firewalld", "zone": zone, "open": found}


def _words(zone: str, field: str) -> list[str]:
    return "".join(re.findall(rf"(?m)^ +{field}: (.*)", zone)).split()


def _open_in(zone: str, source: str | None, root: Path) -> Iterator[OpenPorts]:
    ports = [_ALL_PORTS] if _words(zone, "target") == ["ACCEPT"] else []
    ports += [port for port in _words(zone, "ports") if port.endswith("/tcp")]
    ports += [port for service in _words(zone, "services") for port in _ports_of(service, root)]
    yield from _opened(" ".join(ports), source)
    for rule in re.findall(r"(?m)^\trule (.*) accept\b", zone):
        given = dict(re.findall(r'(address|port|name|protocol)="([^"]*)"', rule))
        named = " ".join(_ports_of(given["name"], root)) if "name" in given else given.get("port", _ALL_PORTS)
        yield from _opened(named, given.get("address", source)) if given.get("protocol", "tcp") == "tcp" else ()


def _ports_of(service: str, root: Path) -> list[str]:
    texts = (read_text(root / f"{place}/firewalld/services/{service}.xml") for place in ("etc", "usr/lib"))
    tags = re.findall(r"<port [^>]*", next(filter(None, texts), ""))
    return [port for tag in tags if '"tcp"' in tag for port in re.findall(r'port="([^"]*)"', tag)]
