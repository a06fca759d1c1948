"""Reads a roster on the controller, and writes the users and their new keys."""

from __future__ import annotations

from pathlib import Path

from ansible.utils.display import Display

from ..module_utils._system.escaping import printable
from ..plugin_utils._roster.keys import make_keys
from ..plugin_utils._run.action import Action, Result
from ..plugin_utils._types.problems import BadInput


class ActionModule(Action):
    _requires_connection = False

    def act(self) -> Result:
        settings = self.settings("keys_from", "keys_to", "keys_out")
        named = [Path(one).expanduser() for one in (settings.keys_from, settings.keys_to, settings.keys_out) if one]
        if len(named) < 3:
            raise BadInput(
                "Name all three files, as in `-e llm_keys_from=class.csv -e llm_keys_to=group_vars/all/users.yml "
                "-e llm_keys_out=keys.csv`."
            )
        made = make_keys(*named, check_mode=bool(self._task.check_mode))
        Display().display("\n".join(map(printable, made.lines)))
        return {"changed": made.has_changed}
