"""Graphics and video outlast a change of driver. Where the branch is in a package's name, another has to come."""

from __future__ import annotations

import re
from typing import Iterable, Iterator

from .candidates import DriverCandidate, Versions
from .cards import OPEN
from .manager import Transaction

_SERIES = re.compile(r"(-\d{3}(-server)?)?(-open)?(?=:|$)")
_FOR_COMPUTING = re.compile(
    r"dkms|kernel|^linux-|headless|firmware|fabric|^cuda-"
)  # the driver's own packages see to it
_NEEDED = re.compile(r"xserver-xorg-video-nvidia|libnvidia-(gl|encode|decode)1?|libglx-nvidia0|libnvcuvid1")


def _stem(package: str) -> str:
    return _SERIES.sub("", package.partition(":")[0], count=1)


def counterparts(removed: Iterable[str], candidate: DriverCandidate, versions: Versions) -> Iterator[str]:
    server = "-server" if any("-server" in name for name in candidate.packages) else ""
    for package in removed:
        stem, architecture = _stem(package), "".join(package.partition(":")[1:])
        kind = "-open" if stem == "nvidia-driver" and candidate.modules == OPEN else ""
        names = (f"{stem}-{candidate.branch}{server}{kind}", f"{stem}{kind}")
        found = [name + architecture for name in names if candidate.version in versions.get(name, ())]
        yield from [] if _FOR_COMPUTING.search(stem) else [name for name in found if name != package][:1]


def lost(transaction: Transaction) -> list[str]:
    coming = set(map(_stem, transaction.installs))
    return [name for name in transaction.removes if _NEEDED.fullmatch(_stem(name)) and _stem(name) not in coming]
