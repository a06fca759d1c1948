"""Installing the few packages that we take from the distribution."""

from __future__ import annotations

import os

_APT = "DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -q -y -o DPkg::Lock::Timeout=300"
# For `sh -c`, with the packages as arguments. One dead repository need not matter.
INSTALL_SCRIPT = f'{_APT} update >/dev/null 2>&1; {_APT} install --no-install-recommends "$@"'


def play_proxies() -> dict[str, str]:
    """As a play's `environment` sets them. A transient unit does not inherit them."""
    return {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
