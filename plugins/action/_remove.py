"""Tells the host where the inventory had us put things."""

from __future__ import annotations

from ..plugin_utils._actions import Action, Result
from ..plugin_utils._changes.jobs import build_account, gateway_account
from ..plugin_utils._variables import read_settings


class ActionModule(Action):
    def act(self) -> Result:
        settings = read_settings(
            self._templar, self.variables, "prefix", "weights_dir", "metrics_dir", "user", "remove_weights"
        )
        return self.module(
            "_remove",
            prefix=settings.prefix,
            weights_dir=settings.weights_dir,
            metrics_dir=settings.metrics_dir,
            accounts=[settings.user, build_account(settings), gateway_account(settings)],
            with_weights=settings.remove_weights,
        )
