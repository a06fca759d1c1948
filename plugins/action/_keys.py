"""Writes the models' key files. It reads the keys itself, so that they are in no record and in no task's arguments."""

from __future__ import annotations

from ..module_utils._contract.work import KeyWork
from ..plugin_utils._planner.survey_request import key_file
from ..plugin_utils._run.action import Action, Result


class ActionModule(Action):
    def act(self, files: list[KeyWork]) -> Result:
        settings = self.settings("api_key", "api_keys")
        written = [{**file, "text": key_file(key)} for file in files if (key := settings.key_of(file["model"]))]
        return self.call("apply.write_keys", files=written)
