"""Power limits, which the driver forgets at a reboot."""

from __future__ import annotations

from .._gpu import nvml


def set_limits(limits: dict[str, int], *, reset: bool) -> int:
    """`limits` holds watts by UUID. A card that is gone is passed over."""
    try:
        with nvml.session(nvml.load_bindings()) as session:
            cards = [card for card in session.cards() if card["uuid"] in limits and card["state"] != "lost"]
            failed = [c["uuid"] for c in cards if not session.limit_power(c, None if reset else limits[c["uuid"]])]
    except nvml.Unavailable as failure:
        print(f"error: the NVIDIA driver does not answer: {failure}")
        return 0 if reset else 1
    if failed:
        print(f"error: the driver refuses the power limit of {', '.join(failed)}")
    return int(bool(failed) and not reset)
