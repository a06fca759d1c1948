"""Waits until each unit that was started has answered or failed."""

from __future__ import annotations

from ..plugin_utils._run.action import Action
from ..plugin_utils._run.record import HostRun
from ..plugin_utils._run.starts import failures_of


class ActionModule(Action):
    def act(self, run: HostRun) -> HostRun:
        return {**run, "failures": failures_of(self, run["units"]["start"], run["began"])} if run["began"] else run
