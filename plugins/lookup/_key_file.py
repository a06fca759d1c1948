from __future__ import annotations

DOCUMENTATION = r"""
name: _key_file
short_description: Internal. The text of a model's key file
description: Not for use outside this collection. It keeps keys out of the plan.
author: The gpulab.llm maintainers
options:
  _terms:
    description: Names of models.
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils._planner.survey_request import key_file
from ..plugin_utils._run.variables import read_settings


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **_: Any) -> list[str]:
        assert self._templar
        settings = read_settings(self._templar, variables or {}, "api_key", "api_keys")
        return [key_file(key) for key in map(settings.key_of, terms) if key]
