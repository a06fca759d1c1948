"""Takes off a host what the inventory had us put there, and its models off the list for Prometheus."""

from __future__ import annotations

from ..plugin_utils._run.action import Action, Result
from ..plugin_utils._run.file_sd import write_targets


class ActionModule(Action):
    may_use_runtime = False  # it goes too

    def act(self) -> Result:
        settings = self.settings("prefix", "weights_dir", "metrics_dir", "user", "remove_weights")
        places = settings.places
        result = self.call(
            "apply.remove",
            prefix=settings.prefix,
            weights_dir=settings.weights_dir,
            metrics_dir=settings.metrics_dir,
            accounts=[settings.user, places.build_account, places.gateway_account, places.agent_account],
            with_weights=settings.remove_weights,
        )
        return {**result, "changed": write_targets(self, [], check_mode=self._task.check_mode) or result["changed"]}
