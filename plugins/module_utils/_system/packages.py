"""Installing the few packages that we take from the distribution."""

from __future__ import annotations

import os

APT_GET = ("apt-get", "-q", "-y", "-o", "DPkg::Lock::Timeout=300")
QUIET_APT = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
_APT = " ".join([*map("=".join, QUIET_APT.items()), *APT_GET])
# For `sh -c`, with the packages as arguments. One dead repository need not matter.
INSTALL_SCRIPTS = {
    "apt": f'{_APT} update >/dev/null 2>&1; {_APT} install --no-install-recommends "$@"',
    "dnf": 'dnf -q -y --setopt=install_weak_deps=False --setopt=*.skip_if_unavailable=True install "$@"',
}


def play_proxies() -> dict[str, str]:
    """As a play's `environment` sets them. A transient unit does not inherit them."""
    return {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
