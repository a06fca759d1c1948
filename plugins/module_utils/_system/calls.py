"""A function of ours as a module. On a host that has this very code, the runtime calls it without one."""

from __future__ import annotations

import json
from typing import Any, Callable

from ansible.module_utils.basic import AnsibleModule


def run_as_module(function: Callable[..., dict[str, Any]]) -> None:
    """Its arguments come as JSON, as they may hold secrets, and keys that Ansible's encoding treats specially."""
    module = AnsibleModule({"arguments": {"type": "str", "required": True, "no_log": True}}, supports_check_mode=True)
    module.exit_json(**function(**json.loads(module.params["arguments"])))
