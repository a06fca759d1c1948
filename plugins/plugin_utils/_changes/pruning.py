"""Installs that nothing uses go, except each engine's last good one."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence

from ...module_utils._contract.digest import digest
from ...module_utils._contract.paths import UNITS
from ...module_utils._contract.records import MARKER
from ...module_utils._contract.state import SavedModel, State
from .._config.settings import Settings
from .._install.jobs import Job
from .._types.host import Host
from .._types.problems import listed
from .difference import Changes
from .verification import RECORD

_OURS = re.compile(r".+-[0-9a-f]{12}")


def last_good(records: Mapping[str, SavedModel], host: Host) -> dict[str, list[str]]:
    """By engine, the installs that served and were left most recently, with all that those need."""
    in_use = {saved.installs[0] for saved in records.values() if saved.installs}
    kept, replaced = dict(host.state.last_good), set()
    for name, saved in sorted(host.state.models.items()):
        if not saved.installs or saved.installs[0] in in_use:
            continue
        if (good := host.state.pending.get(name, saved)) and good.installs:
            others = kept[good.engine] if good.engine in replaced else []
            kept[good.engine] = sorted({*others, *good.installs})
            replaced.add(good.engine)
        else:  # verified, and not seen to serve: better than none
            kept.setdefault(saved.engine, sorted(saved.installs))
    return kept


def add_pruning(
    changes: Changes, jobs: Sequence[Job], state: State, started: Sequence[str], settings: Settings, host: Host
) -> None:
    wanted = {
        folder for job in jobs for folder in (job.folder, job.build_folder, settings.places.upload_folder(job.folder))
    }
    # A started model's earlier unit is not needed again, since pruning comes after its answer.
    waiting = [good for name, good in state.pending.items() if good and name not in started]
    wanted.update(*state.last_good.values(), *(saved.installs for saved in [*state.models.values(), *waiting]))
    wanted.update(service["python"] for service in host.services.values())
    # A unit may name an install that no plan does: as the user's own program, say.
    texts = {f"{UNITS}/{name}": unit.text for name, unit in host.units.items()}
    texts |= {file["path"]: file["text"] for file in changes.files}
    units = "\n".join(text for path, text in texts.items() if path not in changes.remove)
    ours = [path for path in host.made if _OURS.fullmatch(path) and f"/{RECORD}" not in path[len(settings.prefix) :]]
    unused = [path for path in ours if path not in wanted and f"{path}/" not in units]
    to_do = {digest(job.folder) for job in changes.jobs}
    logs = [path for path in host.old_jobs if posixpath.basename(path) not in to_do]
    if any(host.old_jobs[path] for path in logs):  # another run's, which may need any of it
        return
    if logs:
        changes.prune += logs
        changes.summary.append("delete the logs of jobs that are no longer wanted")
    if not unused:
        return
    records = tuple(f"{settings.prefix}/installs/{RECORD}{path[-12:]}-" for path in unused)
    changes.prune += [
        *(f"{path}/{MARKER}" for path in unused),  # first, so that what is half deleted does not pass for finished
        *(path for path in host.made if path.startswith(records)),
        *unused,
        # Installs are hard links into the download caches, which would otherwise keep the room.
        *(f"{settings.prefix}/cache/{name}" for name in ("uv", "conda")),
    ]
    changes.summary.append(f"delete what nothing uses: {listed(map(posixpath.basename, unused))}")
