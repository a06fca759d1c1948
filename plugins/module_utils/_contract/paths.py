"""Places and names that the controller and the host agree on."""

from __future__ import annotations

import hashlib

STATE_FILE = "/var/lib/gpulab/state.json"
DAMAGED_STATE = "/var/lib/gpulab/state.json.damaged"
KNOWN_CARDS = "/var/lib/gpulab/cards.json"  # the name and slot of each card that was ever seen
DRIVER_FOLDER = "/var/lib/gpulab/driver"  # while a change of driver is unfinished
JOBS = "/var/lib/gpulab/jobs"
RECORDS = "/var/lib/gpulab/models"  # a folder for each unit, which it writes itself
START_RECORD = "start.json"
LOAD_RECORD = "loads.json"
LOANS = "/var/lib/gpulab/loans"
LENDING_TERMS = "/var/lib/gpulab/lending.json"
RUN_FOLDERS = "/run/gpulab/models"  # likewise, until it is stopped
TUNINGS = "/run/gpulab/tunings"
FAILURE_COUNT = "failures"
HOMES = "/var/cache/gpulab"
KEYS = "/etc/gpulab/keys"
UNITS = "/etc/systemd/system"
CARD_LINKS = "/dev/gpulab"
CARD_LOCKS = "/run/gpulab/locks"
CARD_HOLDERS = "/run/gpulab/holders.json"
CARD_PEOPLE = "/run/gpulab/people.json"  # for each process on a lendable card, whether models make way for it
GATEWAY_RUN = "/run/gpulab-gateway"
GATEWAY_BODIES = "/var/cache/gpulab-gateway"
USAGE_FOLDER = "/var/log/gpulab-gateway"
GATEWAY_MEMORY = "/var/lib/gpulab-gateway/models.json"  # what its hosts last reported
NEEDRESTART = "/etc/needrestart/conf.d/gpulab.conf"
COMMAND = "/usr/local/bin/gpulab"
PYTHON = "/usr/bin/python3"

TARGET = "llm.target"
CARDS_UNIT = "gpulab-cards.service"
POWER_UNIT = "gpulab-power.service"
LENDING_UNIT = "gpulab-lending.service"
METRICS_UNIT = "gpulab-metrics"
GATEWAY_UNIT = "gpulab-gateway.service"
PRUNE_UNIT = "gpulab-gateway-prune"
FABRIC_MANAGER = "nvidia-fabricmanager.service"
ACCOUNT_COMMENT = "gpulab.llm"  # of the accounts that we made
# A unit file that does not begin with this is someone else's.
UNIT_HEADER = "# Managed by gpulab.llm. Edit the inventory: the next run overwrites this file."
NOTE_PREFIX = "# Noted by gpulab.llm: "  # in a unit, before JSON
KEY_VARIABLE = "GPULAB_API_KEY"
NO_P2P_VARIABLE = "NCCL_P2P_DISABLE"
STAGING = "staging"  # in a job's folder of uploads
SHARED_BUILD = "build.tar.gz"

# Our units see an empty folder in each of these places, but for what is bound into it.
_HIDDEN = ("/home/", "/root/", "/run/user/", "/tmp/", "/var/tmp/", "/dev/shm/", f"{HOMES}/")


def unit_name(model: str) -> str:
    return f"llm-{model.replace('/', '--')}.service"


def is_model_unit(unit: str) -> bool:
    return unit.startswith("llm-") and unit.endswith(".service")


def is_gateway_unit(unit: str) -> bool:
    return unit.startswith(("gpulab-gateway.", "gpulab-gateway-"))


def proxy_name(model_unit: str) -> str:
    """Of the two units that take the clients of a model that spans hosts."""
    return f"gpulab-front-{model_unit[len('llm-') : -len('.service')]}"


def socket_name(model_unit: str) -> str:
    """Of the unit that listens for an on-demand model."""
    return f"{model_unit[: -len('.service')]}.socket"


def wanted_by(unit: str) -> str:
    return TARGET if unit.startswith(("llm-", "gpulab-front-")) else "multi-user.target"


def staged_name(upload: str) -> str:
    """Plain, whatever sftp or scp would make of the real one."""
    return hashlib.sha256(upload.encode()).hexdigest()


def is_hidden(path: str) -> bool:
    return f"{path}/".startswith(_HIDDEN)


def with_port(address: str, port: int | None) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
