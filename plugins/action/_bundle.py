"""Adds to the bundle what one host's plan, or the saved plans, would download."""

from __future__ import annotations

import tarfile
import zipfile
from pathlib import Path

from ..module_utils._contract.bundle_index import BUNDLE_INDEX
from ..module_utils._system.urls import without_login
from ..plugin_utils._bundle.bundle import Bundle
from ..plugin_utils._bundle.collecting import BundleCollector
from ..plugin_utils._bundle.locking import our_turn
from ..plugin_utils._config.settings import Settings
from ..plugin_utils._report.document import read_saved_plan
from ..plugin_utils._run.action import Action, Result
from ..plugin_utils._types.downloads import Download
from ..plugin_utils._types.problems import BadInput, Refusal, gib

_SETTINGS = ("hf_token", "mirrors", "bundle", "bundle_weights", "bundle_plans")


class ActionModule(Action):
    _requires_connection = False

    def act(self, plan: str | None = None) -> Result:
        settings = self.settings(*_SETTINGS)
        if not settings.bundle:
            raise BadInput("`llm_bundle` is not set. Name a folder for the bundle, as in `-e llm_bundle=bundle`.")
        wanted = self._saved(settings) if plan is None else read_saved_plan(plan.encode())[0]
        if not settings.bundle_weights and any(download.kind == "weights" for download in wanted):
            self.say("Weights from the hub are left out. `llm_bundle_weights: true` takes them in.")
            wanted = [download for download in wanted if download.kind != "weights"]
        if self._task.check_mode:
            return {"changed": bool(wanted)}
        return {"changed": self._collect(wanted, Path(settings.bundle).expanduser().absolute(), settings)}

    def _collect(self, wanted: list[Download], folder: Path, settings: Settings) -> bool:
        changed, doing = False, f"write to {folder}"
        try:
            with our_turn(folder, "another host or run that adds to the bundle", self.say):
                bundle = Bundle.open(str(folder)) if (folder / BUNDLE_INDEX).exists() else Bundle(folder, [])
                bundle.save()
                collector = BundleCollector(bundle, settings, self.say)
                for download in wanted:
                    doing = f"collect {download.title}"
                    changed |= collector.collect(download)
                self.say(f"The bundle {folder} holds {gib(bundle.size())}.")
        except (OSError, tarfile.TarError, zipfile.BadZipFile) as failure:
            cause = without_login(str(failure)).rstrip(".")
            raise Refusal("host", f"Cannot {doing}: {cause}. What is collected stays for the next run.") from None
        return changed

    def _saved(self, settings: Settings) -> list[Download]:
        places = [Path(place).expanduser() for place in settings.bundle_plans]
        paths = [path for place in places for path in (sorted(place.glob("*.json")) if place.is_dir() else [place])]
        if not paths:
            raise BadInput(
                "`llm_bundle_plans` leads to no plan. Name the files that `llm_plan_dir` got, or that folder."
            )
        downloads: list[Download] = []
        for path in paths:
            try:
                entries, left_out = read_saved_plan(path.read_bytes())
                downloads += entries
            except (OSError, ValueError) as failure:
                cause = failure.strerror if isinstance(failure, OSError) else "it is not a plan of ours"
                raise BadInput(f"{path} cannot be read: {cause}. Correct `llm_bundle_plans`.") from None
            for name in left_out:
                self.say(f"Warning: {path} refuses model {name}, so nothing is collected for it.")
        return downloads
