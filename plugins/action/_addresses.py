"""The addresses that a gateway may come from, and its machine. The task is delegated to it."""

from __future__ import annotations

from ..plugin_utils._run.action import Result
from ..plugin_utils._run.hosts import HostAction


class ActionModule(HostAction):
    def act(self, gateway: str) -> Result:
        if planned := self.record_of(gateway)["gateway"]:
            return {"addresses": planned["facts"]["addresses"], "machine": planned["facts"]["machine"]}
        is_needless = len(self.all_hosts) == 1 or "llm_assume_gpus" in self.variables
        return {} if is_needless or self.record_of(self.host)["purpose"] == "bundle" else self.module("_addresses")
