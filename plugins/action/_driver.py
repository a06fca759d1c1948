"""Hands the module what the inventory wants of the driver, and prints its plan."""

from __future__ import annotations

from functools import partial

from ansible.utils.display import Display

from ..module_utils._cli.tables import wrapped
from ..plugin_utils._config.settings import Settings, parse_settings
from ..plugin_utils._install.packages import nvml_source
from ..plugin_utils._report.table import sentence
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.hosts import HostAction


class ActionModule(HostAction):
    def act(self, step: str, version: str | None = None) -> Result:
        settings, problems, usable = parse_settings(self.our_variables(self.variables, "site"), self.host)
        if not usable:
            return self.fail([sentence(problem) for problem in problems if problem.severity == "error"])
        attempt = partial(
            self.module,
            "_driver",
            step=step,
            version=version,
            requirements=_requirements(settings),
            mirror=settings.mirrors.get("nvidia"),
            may_reboot=settings.driver_reboot,
            _nvml_source=nvml_source(),
        )
        result = self.patiently(attempt)
        if step == "plan":
            first, *others = result["lines"]
            Display().display(
                "\n".join([*wrapped(f"{self.host}: {first}"), *(row for one in others for row in wrapped(one, "  "))])
            )
        is_shown = step == ("plan" if self._task.check_mode else "install")
        changed = is_shown and (result["installs"] or result["reboots"])
        has_work = step == "plan" and (result["installs"] or result["waits"]) and not self._task.check_mode
        return {
            **result,
            "has_work": bool(has_work),
            "changed": changed,
            "diff": result.get("diff", []) if is_shown else [],
        }


def _requirements(settings: Settings) -> dict[str, object]:
    variants = {variant.name: variant.least_driver for variant in settings.engines if variant.cuda}
    needs = {"even the oldest engine variant": min(variants.values())} if variants else {}
    for spec in settings.present_models:
        if spec.variant in variants:
            needs[f"the model {spec.name} on variant {spec.variant}"] = variants[spec.variant]
    return {"branch": settings.driver_branch, "source": settings.driver_source, "needs": needs, "variants": variants}
