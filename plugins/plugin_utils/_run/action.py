"""What our action plugins share."""

from __future__ import annotations

import gc
import json
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ansible import constants
from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ...module_utils._cli.tables import wrapped
from ...module_utils._system.escaping import Unescapable, printable
from .._changes.runtime import runtime_command
from .._config.settings import Settings
from .._install.packages import MissingPackage
from .._types.problems import Refusal
from . import internals
from .record import RECORD, HostRun, new_run, run_in
from .variables import read_settings

Result = dict[str, Any]
T = TypeVar("T")
_RECONNECT_SECONDS = 600


class TaskFailed(Exception):
    def __init__(self, result: Result) -> None:
        super().__init__(result.get("msg") or f"Our code has crashed: {internals.cause_of(result)}")
        self.result = result


def show_errors(errors: Sequence[str]) -> None:
    if lines := [line for error in errors for line in wrapped(error, "Error: ")]:
        Display().display("\n".join(lines), color=constants.config.get_config_value("COLOR_ERROR"))


class Action(ActionBase):
    may_use_runtime = True

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        gc.freeze()  # this is a fork of Ansible, whose heap the collector would otherwise walk and copy
        self.variables = task_vars or {}
        self.host: str = self.variables["inventory_hostname"]
        self._said = ""
        arguments = {name: run_in(value) if name == "run" else value for name, value in self._task.args.items()}
        try:
            return {"changed": False, **self.act(**arguments)}
        except TaskFailed as failure:
            return {**failure.result, **self.fail([str(failure)], changed=bool(failure.result.get("changed")))}
        except (Refusal, MissingPackage, Unescapable) as refusal:
            return self.fail([str(refusal)])
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)  # type: ignore[no-untyped-call]

    def act(self, *arguments: Any, **named: Any) -> Mapping[str, Any]:
        raise NotImplementedError

    def settings(self, *names: str) -> Settings:
        return read_settings(self._templar, self.variables, *names)

    def record_of(self, host: str) -> HostRun:
        """An empty one for a host that is outside this run."""
        if host not in self.variables["hostvars"]:
            return new_run()
        held = self.variables if host == self.host else self.variables["hostvars"][host]
        return run_in(held.get(RECORD, {}))

    def module(self, name: str, **arguments: Any) -> Result:
        return self._unless_locked(lambda: self._execute(name, arguments))

    def call(self, name: str, *, for_module: Mapping[str, Any] | None = None, **arguments: Any) -> Result:
        """A function of `_entry/calls.py`. A host that has this very code needs no module, which is slow to pack."""

        def text(more: Mapping[str, Any]) -> str:
            return json.dumps({"name": name, "arguments": {**arguments, **more}, "check_mode": self._task.check_mode})

        return self._unless_locked(
            lambda: self._ask_runtime(name, text({})) or self._execute("_call", {"call": text(for_module or {})})
        )

    def _execute(self, name: str, arguments: Mapping[str, Any]) -> Result:
        result: Result = self._execute_module(f"gpulab.llm.{name}", dict(arguments), task_vars=self.variables)
        return result

    def _ask_runtime(self, name: str, call: str) -> Result | None:
        """The name is in the command only for sudo's log."""
        if not (self.may_use_runtime and self._is_pipelining_enabled("new")):
            return None
        environment = self._compute_environment_string()  # type: ignore[no-untyped-call]
        command = f"{environment} {shlex.join(runtime_command(self.settings('prefix').prefix, 'call', name))}"
        done = self._low_level_execute_command(command, in_data=call.encode())  # type: ignore[no-untyped-call]
        last_line = str(done["stdout"]).rstrip().rpartition("\n")[2]  # a login may print a banner
        return {"changed": False, **json.loads(last_line)} if done["rc"] == 0 and last_line.startswith("{") else None

    def _unless_locked(self, attempt: Callable[[], Result]) -> Result:
        while (result := attempt()).pop("locked", False):  # a module that finds a lock held has changed nothing
            self.say(f"{result['msg']} Waiting for it.")
        result.pop("invocation", None)
        if result.get("failed"):
            raise TaskFailed(result)
        return result

    def patient_call(self, name: str, **arguments: Any) -> Result:
        return self.patiently(lambda: self.call(name, **arguments))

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
        internals.hide_source(self._task)
        message = f"See the error{'s' if count > 1 else ''} of {of or self.host} above."
        return {"failed": True, "changed": changed, "msg": message}

    def say(self, line: str) -> None:
        if line != self._said:
            Display().display(printable(f"  [{self.host}] {line}"))
        self._said = line
