"""Tells the host where the inventory had us put things."""

from __future__ import annotations

from ..plugin_utils._run.action import Action, Result
from ..plugin_utils._run.variables import read_settings


class ActionModule(Action):
    def act(self) -> Result:
        settings = read_settings(
            self._templar, self.variables, "prefix", "weights_dir", "metrics_dir", "user", "remove_weights"
        )
        places = settings.places
        return self.module(
            "_remove",
            prefix=settings.prefix,
            weights_dir=settings.weights_dir,
            metrics_dir=settings.metrics_dir,
            accounts=[settings.user, places.build_account, places.gateway_account, places.agent_account],
            with_weights=settings.remove_weights,
        )
