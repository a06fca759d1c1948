"""Cards and their links, read through nvidia-ml-py. Any single call may be unsupported."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import sys
import types
from typing import Any, Iterator

NO_PERMISSION = 4
DRIVER_NOT_LOADED = 9
LIBRARY_NOT_FOUND = 12
GPU_IS_LOST = 15
RESET_REQUIRED = 16
VERSION_MISMATCH = 18
UNKNOWN_ERROR = 999

_P2P_READ = 0  # the bindings' own constant is a tuple by mistake
_NVLINK_TO_SWITCH = 2
_CORE_SENSOR = 0
_PCIE_PATHS = {0: "switch", 10: "switch", 20: "switch", 30: "socket", 40: "socket", 50: "system"}


class Unavailable(Exception):
    """NVML did not start."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code = code


def load_bindings(source: str | None = None) -> Any:
    """The bindings from the text of pynvml.py, which the controller sends along, or else the host's own."""
    if not source:
        return importlib.import_module("pynvml")
    # Registered first, because pynvml looks itself up while it loads.
    module = sys.modules["pynvml"] = types.ModuleType("pynvml")
    exec(compile(source, "pynvml.py", "exec"), module.__dict__)
    return module


@contextlib.contextmanager
def session(bindings: Any) -> Iterator[Nvml]:
    try:
        bindings.nvmlInit()
    except bindings.NVMLError as error:
        known = bindings.NVMLError._errcode_to_string  # asking a library that did not start for the text can fail
        raise Unavailable(error.value, known.get(error.value, f"NVML error {error.value}")) from None
    nvml = Nvml(bindings)
    try:
        yield nvml
    finally:
        nvml.ask("nvmlShutdown")


def readings(bindings: Any) -> dict[int, dict[str, float | None]]:
    """Each card's load, temperature and power, by its index."""
    with contextlib.suppress(Unavailable), session(bindings) as nvml:
        return {index: nvml.reading(index) for index in range(nvml.ask("nvmlDeviceGetCount") or 0)}
    return {}


def pci_address(info: Any) -> str | None:
    return None if info is None else f"{info.domain:04x}:{info.bus:02x}:{info.device:02x}.0"


class Nvml:
    def __init__(self, bindings: Any) -> None:
        self._bindings = bindings
        self._handles: dict[int, Any] = {}

    def _call(self, function: str, *arguments: Any) -> tuple[Any, int]:
        try:
            return getattr(self._bindings, function)(*arguments), 0
        except self._bindings.NVMLError as error:
            return None, error.value
        except (AttributeError, UnicodeDecodeError):  # older bindings; a name that is not text
            return None, -1

    def ask(self, function: str, *arguments: Any) -> Any:
        """The call's result, or None where it fails."""
        return self._call(function, *arguments)[0]

    def cuda_version(self) -> str | None:
        number = self.ask("nvmlSystemGetCudaDriverVersion")
        return f"{number // 1000}.{number % 1000 // 10}" if number else None

    def cards(self) -> list[dict[str, Any]]:
        cards = []
        for index in range(self.ask("nvmlDeviceGetCount") or 0):
            handle, code = self._call("nvmlDeviceGetHandleByIndex", index)
            if code == NO_PERMISSION:  # behind a device filter: not ours to see
                continue
            if handle is None:
                cards.append({**unknown_card(), "index": index})
            else:
                self._handles[index] = handle
                cards.append(self._card(index, handle))
        return cards

    def _card(self, index: int, handle: Any) -> dict[str, Any]:
        memory, code = self._call("nvmlDeviceGetMemoryInfo", handle, getattr(self._bindings, "nvmlMemory_v2", None))
        if memory is None:
            memory, code = self._call("nvmlDeviceGetMemoryInfo", handle)
        capability = self.ask("nvmlDeviceGetCudaComputeCapability", handle)
        mig_now = (self.ask("nvmlDeviceGetMigMode", handle) or [0])[0]
        return {
            "index": index,
            "uuid": self.ask("nvmlDeviceGetUUID", handle),
            "name": self.ask("nvmlDeviceGetName", handle),
            "pci_address": pci_address(self.ask("nvmlDeviceGetPciInfo", handle)),
            "minor": self.ask("nvmlDeviceGetMinorNumber", handle),
            "compute_capability": capability and f"{capability[0]}.{capability[1]}",
            "state": "lost" if code in (GPU_IS_LOST, RESET_REQUIRED, UNKNOWN_ERROR) else "mig" if mig_now else "ok",
            "memory": {
                "total": getattr(memory, "total", None),
                "reserved": getattr(memory, "reserved", None),
                "free": getattr(memory, "free", None),
            },
            "processes": self._processes(handle),
        }

    def _processes(self, handle: Any) -> list[dict[str, Any]]:
        memory: dict[int, int | None] = {}
        for process in self._running(handle, "Compute", "Graphics", "MPSCompute"):
            # A process that both computes and draws is listed twice, with the same memory.
            memory[process.pid] = memory.get(process.pid) or process.usedGpuMemory
        return [{"pid": pid, "memory": memory[pid]} for pid in sorted(memory)]

    def _running(self, handle: Any, *kinds: str) -> Iterator[Any]:
        for kind in kinds:
            found = self.ask(f"nvmlDeviceGet{kind}RunningProcesses_v3", handle)
            yield from (self.ask(f"nvmlDeviceGet{kind}RunningProcesses_v2", handle) or ()) if found is None else found

    def computing(self, card: dict[str, Any]) -> list[int]:
        """The pids of its processes, but for those that only draw. Call `cards` first."""
        handle = self._handles.get(card["index"])
        return [] if handle is None else sorted({one.pid for one in self._running(handle, "Compute", "MPSCompute")})

    def reading(self, index: int) -> dict[str, float | None]:
        if (handle := self.ask("nvmlDeviceGetHandleByIndex", index)) is None:
            return {}
        use, milliwatts = (self.ask(f"nvmlDeviceGet{name}", handle) for name in ("UtilizationRates", "PowerUsage"))
        return {
            "load": None if use is None else use.gpu / 100,
            "temperature": self.ask("nvmlDeviceGetTemperature", handle, _CORE_SENSOR),
            "power": None if milliwatts is None else milliwatts / 1000,
        }

    def power_range(self, card: dict[str, Any]) -> list[int] | None:
        """In watts. Call `cards` first."""
        milliwatts = self.ask("nvmlDeviceGetPowerManagementLimitConstraints", self._handles[card["index"]])
        return [-(-milliwatts[0] // 1000), milliwatts[1] // 1000] if milliwatts else None

    def limit_power(self, card: dict[str, Any], watts: int | None) -> bool:
        """None is the card's default. Without persistence mode, the driver drops a limit with its last client."""
        handle = self._handles[card["index"]]
        limit = watts * 1000 if watts else self.ask("nvmlDeviceGetPowerManagementDefaultLimit", handle)
        self.ask("nvmlDeviceSetPersistenceMode", handle, 1)
        return bool(limit) and not self._call("nvmlDeviceSetPowerManagementLimit", handle, limit)[1]

    def links(self, cards: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """One entry for each pair of working cards. Call `cards` first."""
        working = [card for card in cards if card["state"] != "lost" and card["uuid"]]
        addresses = {card["pci_address"] for card in cards}
        peers = {card["index"]: self._nvlink_peers(self._handles[card["index"]], addresses) for card in working}
        links = []
        for first, second in itertools.combinations(working, 2):
            handles = self._handles[first["index"]], self._handles[second["index"]]
            ours, theirs = peers[first["index"]], peers[second["index"]]
            p2p_status = self.ask("nvmlDeviceGetP2PStatus", *handles, _P2P_READ)
            links.append(
                {
                    "cards": [first["uuid"], second["uuid"]],
                    "kind": "nvlink" if second["pci_address"] in ours or "switch" in ours & theirs else "pcie",
                    "p2p": None if p2p_status is None else p2p_status == 0,
                    "pcie_path": _PCIE_PATHS.get(self.ask("nvmlDeviceGetTopologyCommonAncestor", *handles)),
                }
            )
        return links

    def _nvlink_peers(self, handle: Any, card_addresses: set[str | None]) -> set[str]:
        """The PCI addresses at the far end of a card's live links, and `switch` for an NVSwitch."""
        peers = set()
        for link in range(self._bindings.NVML_NVLINK_MAX_LINKS):
            if not self.ask("nvmlDeviceGetNvLinkState", handle, link):
                continue
            kind = self.ask("nvmlDeviceGetNvLinkRemoteDeviceType", handle, link)
            address = pci_address(self.ask("nvmlDeviceGetNvLinkRemotePciInfo", handle, link))
            # Older drivers do not tell the kind; there, a peer that is no card is a switch.
            if kind == _NVLINK_TO_SWITCH or (kind is None and address and address not in card_addresses):
                peers.add("switch")
            elif address:
                peers.add(address)
        return peers


def unknown_card() -> dict[str, Any]:
    """A card that is known to exist and does not answer."""
    return {
        **dict.fromkeys(("index", "uuid", "name", "pci_address", "minor", "compute_capability")),
        "state": "lost",
        "memory": dict.fromkeys(("total", "reserved", "free")),
        "processes": [],
    }
