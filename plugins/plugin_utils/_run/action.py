"""What our action plugins share."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ansible import constants
from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ...module_utils._cli.tables import wrapped
from ...module_utils._system.escaping import Unescapable, printable
from .._install.packages import MissingPackage
from .._types.problems import Refusal

Result = dict[str, Any]
T = TypeVar("T")
_RECONNECT_SECONDS = 600


class TaskFailed(Exception):
    def __init__(self, result: Result) -> None:
        super().__init__(result.get("msg"))
        self.result = result


def show_errors(errors: Sequence[str]) -> None:
    if lines := [line for error in errors for line in wrapped(error, "Error: ")]:
        Display().display("\n".join(lines), color=constants.config.get_config_value("COLOR_ERROR"))


class Action(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        gc.freeze()  # this is a fork of Ansible, whose heap the collector would otherwise walk and copy
        self.variables = task_vars or {}
        self.host: str = self.variables["inventory_hostname"]
        self._said = ""
        try:
            return self.act(**self._task.args)
        except TaskFailed as failure:
            return {**failure.result, **self.fail([str(failure)], changed=bool(failure.result.get("changed")))}
        except (Refusal, MissingPackage, Unescapable) as refusal:
            return self.fail([str(refusal)])
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)  # type: ignore[no-untyped-call]

    def act(self, *arguments: Any, **named: Any) -> Result:
        raise NotImplementedError

    def module(self, name: str, **arguments: Any) -> Result:
        while True:
            result: Result = self._execute_module(f"gpulab.llm.{name}", dict(arguments), task_vars=self.variables)
            if not result.get("locked"):  # a module that finds a lock held has changed nothing
                break
            self.say(f"{result['msg']} Waiting for it.")
        result.pop("invocation", None)
        if result.get("failed"):
            raise TaskFailed(result)
        return result

    def patient_module(self, name: str, **arguments: Any) -> Result:
        return self.patiently(lambda: self.module(name, **arguments))

    def patiently(self, attempt: Callable[[], T]) -> T:
        """For work that goes on without us, or can be done again."""
        deadline = time.monotonic() + _RECONNECT_SECONDS
        while True:
            try:
                return attempt()
            except AnsibleConnectionFailure:
                if time.monotonic() > deadline:
                    raise
                self.say("The connection dropped. The work goes on; reconnecting.")
                time.sleep(3)

    def fail(self, errors: Sequence[str], *, changed: bool = False) -> Result:
        """Prints them itself, since Ansible would print `msg` twice and unwrapped."""
        show_errors([f"{self.host}: {error}" for error in errors])
        return self.failed_above(len(errors), changed=changed)

    def failed_above(self, count: int, *, changed: bool = False, of: str = "") -> Result:
        vars(self._task)["_ds"] = None  # or Ansible quotes our task, as if the mistake were there
        message = f"See the error{'s' if count > 1 else ''} of {of or self.host} above."
        return {"failed": True, "changed": changed, "msg": message}

    def say(self, line: str) -> None:
        if line != self._said:
            Display().display(printable(f"  [{self.host}] {line}"))
        self._said = line
