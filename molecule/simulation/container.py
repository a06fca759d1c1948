"""`python3 -m simulation.container hook|made|listed`, as root in a scope with `DevicePolicy=strict`.

It becomes an idle container with the first card. With `hook` the nodes are bound in, as NVIDIA's legacy hook does it,
and else they are made, as runc does it. Unless they are `listed` in the scope, the cgroup's filter is then lifted
behind systemd's back, where the real ones put another in its place.
"""

from __future__ import annotations

import ctypes
import os
import struct
import subprocess
import sys
from pathlib import Path

NODES = ("nvidia0", "nvidiactl", "nvidia-uvm")
_BPF, _DETACH, _DESCRIPTOR_OF, _QUERY, _DEVICE_FILTER = 321, 9, 13, 16, 6
_CLONE_NEWNS = 0x20000
_LIBC = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _bpf(command: int, attributes: bytes) -> int:
    return _checked(_LIBC.syscall(_BPF, command, ctypes.create_string_buffer(attributes, 128), 128))


def lift_filter() -> None:
    group = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    folder, ids = os.open(f"/sys/fs/cgroup{group}", os.O_RDONLY), (ctypes.c_uint32 * 8)()
    _bpf(_QUERY, struct.pack("IIIIQI", folder, _DEVICE_FILTER, 0, 0, ctypes.addressof(ids), len(ids)))
    for number in filter(None, ids):
        _bpf(_DETACH, struct.pack("III", folder, _bpf(_DESCRIPTOR_OF, struct.pack("I", number)), _DEVICE_FILTER))


def main(kind: str) -> None:
    if kind != "listed":
        lift_filter()
    _checked(_LIBC.unshare(_CLONE_NEWNS))
    script = ["mount --make-rprivate /", "mount -t tmpfs none /mnt", "cp -a /dev/null /mnt"]
    for node in NODES:
        script += [
            f"touch /mnt/{node}; mount --bind /dev/{node} /mnt/{node}" if kind == "hook" else f"cp -a /dev/{node} /mnt"
        ]
    if kind == "hook":
        script.append("mount -t tmpfs none /proc/driver/nvidia")
    subprocess.run(["sh", "-ec", "; ".join([*script, "mount --move /mnt /dev"])], check=True)
    os.execvp("sleep", ["sleep", "3600"])


if __name__ == "__main__":
    main(sys.argv[1])
