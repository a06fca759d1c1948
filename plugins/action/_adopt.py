"""Reads a file or a folder of launch commands on the controller, and writes `llm_models`."""

from __future__ import annotations

from pathlib import Path

from ansible.utils.display import Display

from ..module_utils._system.escaping import printable
from ..plugin_utils._adopt.adoption import adopt
from ..plugin_utils._run.action import Action, Result
from ..plugin_utils._types.problems import BadInput, listed


class ActionModule(Action):
    _requires_connection = False

    def act(self) -> Result:
        settings = self.settings("adopt_from", "adopt_to", "adopt_overwrite")
        if not settings.adopt_from or not settings.adopt_to:
            raise BadInput("Name both files, as in `-e llm_adopt_from=start.sh -e llm_adopt_to=host_vars/lab1.yml`.")
        source, target = Path(settings.adopt_from).expanduser(), Path(settings.adopt_to).expanduser()

        adoption = adopt(source, target)
        Display().display("\n".join(map(printable, [*adoption.notes, f"{target} gets {listed(adoption.names)}."])))
        try:
            before = target.read_text(encoding="utf-8", errors="replace") if target.exists() else None
            if before is not None and target.samefile(source):
                raise BadInput("`llm_adopt_to` is the file that is read. Name another.")
            if before not in (None, adoption.text) and not settings.adopt_overwrite:
                raise BadInput(f"{target} is there already. Name another file, or add `-e llm_adopt_overwrite=true`.")
            if before != adoption.text and not self._task.check_mode:
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(adoption.text, encoding="utf-8")
        except OSError as failure:
            raise BadInput(f"Cannot write {target}: {failure.strerror}. Correct `llm_adopt_to`.") from None
        # Not what was there, which may hold a key.
        return {"changed": before != adoption.text, "diff": {"before": "", "after": adoption.text}}
