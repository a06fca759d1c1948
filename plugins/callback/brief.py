from __future__ import annotations

DOCUMENTATION = r"""
name: brief
type: stdout
short_description: Ansible's usual output, without skipped and included tasks
description:
  - Unlike with C(display_skipped_hosts), each task's header comes above its progress.
author: The gpulab.llm maintainers
extends_documentation_fragment: [default_callback, result_format_callback]
"""

from typing import Any

from ansible.playbook.task_include import TaskInclude
from ansible.plugins.callback.default import CallbackModule as Default


class CallbackModule(Default):
    CALLBACK_NAME = "gpulab.llm.brief"

    def set_options(self, *arguments: Any, **named: Any) -> None:
        super().set_options(*arguments, **named)  # type: ignore[no-untyped-call]
        self.set_option("display_skipped_hosts", False)  # type: ignore[no-untyped-call]

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        super().v2_playbook_on_task_start(task, is_conditional)  # type: ignore[no-untyped-call]
        if task.action.endswith(".meta"):
            return
        sure_to_run = not (task.when or task.loop or isinstance(task, TaskInclude))
        if sure_to_run and self._last_task_banner != task._uuid:
            self._print_task_banner(task)  # type: ignore[no-untyped-call]

    def v2_runner_on_ok(self, result: Any) -> None:
        if not isinstance(result.task, TaskInclude):
            super().v2_runner_on_ok(result)

    def v2_playbook_on_include(self, included_file: Any) -> None:
        """The included tasks have headers of their own."""

    def _handle_exception(self, result: Any, use_stderr: bool = False) -> None:
        if str(result.get("msg")).startswith("See the error"):  # our actions have printed it
            result.pop("exception", None)
        super()._handle_exception(result, use_stderr)
