"""Plans against a simulated survey, from inventory written as YAML text."""

import copy
import functools
import itertools
from pathlib import Path

import yaml
from ansible_collections.gpulab.llm.plugins.module_utils._contract.bundle_index import BundlePart
from ansible_collections.gpulab.llm.plugins.module_utils._contract.paths import unit_name
from ansible_collections.gpulab.llm.plugins.module_utils._contract.survey import ANY_UNIT
from ansible_collections.gpulab.llm.plugins.module_utils._models.describe import describe, quantizations
from ansible_collections.gpulab.llm.plugins.module_utils._models.source import ModelError, ModelFiles
from ansible_collections.gpulab.llm.plugins.plugin_utils._bundle.bundle import Bundle
from ansible_collections.gpulab.llm.plugins.plugin_utils._changes.rollback import commit_or_roll_back
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.steps import plan_host
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.survey_request import key_digests, survey_request
from ansible_collections.gpulab.llm.plugins.plugin_utils._report.document import document
from ansible_collections.gpulab.llm.plugins.plugin_utils._report.table import render
from simulation import models
from simulation.hardware import GIB, MIB, R580

ROOT = Path(__file__).parents[1]
UNITS = "/etc/systemd/system/"
STATE = "/var/lib/gpulab/state.json"


def source_of(files, location="model"):
    def read(name, offset, length):
        end = min(offset + length, files[name].size)
        return files[name].start[offset:end].ljust(max(end - offset, 0), b"\0")

    return ModelFiles(location, {name: file.size for name, file in files.items()}, read)


def described(files, folder):
    return {**describe(source_of(files)), "folder": folder, "identity": "same", "binds": []}


@functools.cache
def known_model(path):
    name = path.removeprefix("/srv/models/")
    if name not in (*models.SAFETENSORS, *models.GGUF):
        return {"error": f"{path} does not exist on the host."}
    return described(models.files_of(name), "/srv/models" if name in models.GGUF else path)


def example(name):
    return yaml.safe_load((ROOT / f"examples/{name}.yml").read_text())["all"]["hosts"].popitem()[1]


def bundle_holding(folder, keys):
    """Its parts have no files, which is enough for a plan."""
    Bundle(folder, [BundlePart(key, "it", {}) for key in keys]).save()
    return str(folder)


class Result:
    def __init__(self, plan):
        self.plan, self.changes = plan, plan.changes
        self.json = document("lab", plan)
        self.ok, self.problems = self.json["ok"], self.json["problems"]
        self.models = {model["name"]: model for model in self.json["models"]}

    def __getitem__(self, name):
        assert name in self.models, self.problems
        return self.models[name]

    @property
    def text(self):
        return render("lab", self.plan)

    def cards(self, name="m"):
        """By their serial numbers, which start out as their indices."""
        return [int(uuid[4:12], 16) for uuid in self[name]["gpus"]]

    def flag(self, flag, name="m"):
        argv = self[name]["argv"]
        assert argv.count(flag) <= 1
        return argv[argv.index(flag) + 1] if flag in argv else None

    def refusal(self, check):
        """The message of the one and only error."""
        errors = [problem for problem in self.problems if problem["severity"] == "error"]
        assert [error["check"] for error in errors] == [check], self.problems
        assert not self.ok and not self.changes.summary
        return errors[0]["message"]

    def warnings(self, check):
        return " ".join(p["message"] for p in self.problems if p["severity"] == "warning" and p["check"] == check)


class Lab:
    """A host that remembers what `apply` did to it."""

    def __init__(self, cards=(), driver=R580, **machine):
        self.name, self.cards = "lab", list(cards)
        self.driver = {"state": "ok" if cards else "absent", "version": driver if cards else None}
        self.machine = {
            "os": "Debian", "architecture": "x86_64", "glibc": "2.39", "systemd": 252, "apt": True,
            "python": "python3.11", "root": True, "ram": 128 * GIB, "fabric_manager": None, "user_namespaces": True,
            "cpu_features": ["sse4_2", "avx", "avx2", "bmi2", "fma", "f16c"], **machine,
        }  # fmt: skip
        self.processes = []  # each a card's serial number, a pid, a name, a unit and bytes
        self.links = None  # a function of two cards, in place of what their fields say
        self.paths, self.named, self.hub, self.keys = {}, {}, {}, {}
        self.found = {
            "ports": [], "disks": {place: {"device": 1, "free": 900 * GIB} for place in ("prefix", "weights")},
            "missing_packages": [], "accounts": [], "folders": [], "runtime": None, "state": "", "units": {},
            "finished": [], "made": [], "old_jobs": {}, "addresses": {}, "command": None, "has_metrics_dir": True,
            "mounts": [], "prefix_owner": None, "closed_stores": {},
        }  # fmt: skip
        self.stored, self.read_from_hub, self.templates, self.projectors = {}, [], {}, {}

    def stranger(self, serial, gib, name="python3", pid=4242):
        self.processes.append((serial, pid, name, None, int(gib * GIB)))
        return self

    def add_model(self, name, config, size, **options):
        path = f"/srv/models/{name}"
        self.paths[path] = described(models.safetensors_model(config, size, **options), path)
        return self

    def add_files(self, name, files):
        """A GGUF's name is that of its file."""
        path = f"/srv/models/{name}"
        self.paths[path] = described(files, "/srv/models" if name.endswith(".gguf") else path)
        return self

    def add_adapter(self, name, hidden, **options):
        return self.add_files(name, models.adapter(hidden, **options))

    def _card(self, index, card):
        on_it = [process for process in self.processes if process[0] == card.serial]
        free = card.total - card.unlisted - sum(process[4] for process in on_it)
        return {
            "index": index, "uuid": card.uuid, "name": card.kind.name, "pci_address": f"0000:{card.bus:02x}:00.0",
            "minor": card.minor, "compute_capability": card.kind.capability, "state": card.state,
            "watts": [100, 350],
            "memory": {"total": card.kind.total_mib * MIB, "reserved": card.kind.reserved_mib * MIB, "free": free},
            "processes": [{"pid": p, "name": n, "unit": u, "container": None, "memory": m} for _, p, n, u, m in on_it],
        }  # fmt: skip

    def _link(self, a, b):
        path = self.links(a.serial, b.serial) if self.links else "socket" if a.socket == b.socket else "system"
        linked = path == "nvlink" or bool(a.nvlink and a.nvlink == b.nvlink)
        p2p = linked or (a.kind == b.kind and "GeForce" not in a.kind.name)
        return {"cards": [a.uuid, b.uuid], "kind": "nvlink" if linked else "pcie", "p2p": p2p, "pcie_path": path}

    def survey(self, settings):
        request, wanted_keys = survey_request(settings), key_digests(settings)
        cards = [self._card(index, card) for index, card in enumerate(self.cards)]
        links = list(itertools.starmap(self._link, itertools.combinations(self.cards, 2)))
        stores = [*request["stores"], *(one for one in self.stored if one.startswith(tuple(request["open_stores"])))]
        return {
            **copy.deepcopy(self.found),
            "machine": self.machine,
            "gpu": {"driver": self.driver, "cards": cards, "links": links},
            "programs": [path for path in request["programs"] if "missing" not in path],
            "paths": {path: self.paths.get(path) or known_model(path) for path in request["paths"]},
            "named": {path: size for path, size in self.named.items() if path in request["named"]},
            "templates": {path: text for path, text in self.templates.items() if path in request["templates"]},
            "projectors": {path: facts for path, facts in self.projectors.items() if path in request["named"]},
            "keys": {
                unit: digest == wanted_keys.get(unit, wanted_keys.get(ANY_UNIT)) for unit, digest in self.keys.items()
            },
            "stored": {store: self.stored.get(store, {}) for store in stores},
            "partial": {store: {} for store in stores},
        }

    def _on_hub(self, repo, revision):
        """A commit, and the files of a simulated model, which `hub` gives by name or as they are."""
        found = [one for (name, at), one in self.hub.items() if name == repo and revision in (at, one[0])]
        if not found:
            raise ModelError(f"The hub does not have {repo} at {revision}.")
        commit, files = found[0]
        return commit, source_of(models.files_of(files) if isinstance(files, str) else files, repo)

    def describe(self, model, revision):
        self.read_from_hub.append(str(model))
        commit, source = self._on_hub(model.repo, revision)
        return commit, describe(source, quantization=model.quantization)

    def quantizations(self, repo, revision):
        return quantizations(self._on_hub(repo, revision)[1])

    def plan(self, inventory, *, applying=False, peers=None, **variables):
        """`inventory` is a host's variables, a list of models, or one model; as YAML text or as data."""
        data = yaml.safe_load(inventory) if isinstance(inventory, str) else inventory
        if isinstance(data, dict) and not data.keys() & {"llm_models", "llm_lab_models"}:
            data = [{"name": "m", **data}]
        options = {key: variables.pop(key) for key in ("held_back", "renewed", "gateways", "share") if key in variables}
        data = {**(data if isinstance(data, dict) else {"llm_models": data}), **variables}
        self.settings, plan = plan_host(
            self.name,
            data,
            self.survey,
            lambda _: self,
            Bundle.open,
            "v1",
            applying=applying,
            peers=peers,
            **options,
        )
        return Result(plan)

    def apply(self, inventory, *, failing=(), **variables):
        """The models named in `failing` do not start with their new units."""
        result = self.plan(inventory, **variables)
        assert result.ok, result.problems
        changes, found = result.changes, self.found
        found["accounts"] += changes.accounts
        found.update(runtime="v1", folders=found["folders"] + [f["path"] for f in changes.folders])
        found["finished"] += [job.folder for job in changes.jobs]
        found["made"] += [job.folder for job in changes.jobs if not job.for_weights]
        if agent := changes.agent:
            code, running = agent["code"], {"state": "running", "reload_pending": False, "ours": True}
            found["units"] |= {
                name: {"text": text, "enabled": name.endswith(".service"), **running}
                for name, text in code["units"].items()
            }
            links = {"python": code["python"], "runtime": code["runtime"]}
            found["services"] = {"agent": {**links, "settings": agent["files"]["settings.json"], "is_loaded": True}}
        self._change_units(changes)
        failed = [unit_name(name) for name in failing]
        for model in result.plan.models:
            self._load(model, model.spec.unit in changes.start and model.spec.unit not in failed)
        for unit in failed:
            found["units"][unit]["state"] = "failed"
        result.rollback = commit_or_roll_back(found["state"], result.plan.awaited, dict.fromkeys(failed, "It failed."))
        self._change_units(result.rollback)
        pruned = [] if failed else changes.prune
        found |= {key: [path for path in found[key] if path not in pruned] for key in ("finished", "made")}
        self.keys = {unit: key for unit, key in self.keys.items() if f"/etc/gpulab/keys/{unit}" not in pruned}
        return result

    def _change_units(self, changes):
        units = self.found["units"]
        self.found["state"] = changes.state["text"] if changes.state else self.found["state"]
        for unit in changes.stop:
            units[unit]["state"] = "stopped"
            self.processes = [process for process in self.processes if process[3] != unit]
        for path in changes.remove:
            if ".wants/" in path:
                units[Path(path).name]["enabled"] = False
            elif path.startswith(UNITS):
                del units[Path(path).name]
        self.keys |= {unit: key_digests(self.settings)[unit] for unit in (Path(k["path"]).name for k in changes.keys)}
        for file in changes.files:
            fresh = {"enabled": False, "state": "stopped", "reload_pending": False, "ours": True}
            if file["path"].startswith(UNITS):
                units.setdefault(Path(file["path"]).name, fresh)["text"] = file["text"]
            else:
                self.found["command"] = file["text"]
        for link in changes.links:
            units[Path(link["unit"]).name]["enabled"] = True
        for unit in changes.queue:
            units[unit]["state"] = "starting"
        for unit in changes.start:
            units[unit]["state"] = "running"

    def _load(self, model, started):
        weights = model.placement.layout.model
        if weights.commit and weights.to_fetch is not None:
            _, source = self._on_hub(model.spec.model.repo, weights.commit)
            store = self.stored.setdefault(str(Path(weights.folder).parent), {})
            store[weights.commit] = {
                **describe(source, quantization=model.spec.model.quantization),
                "folder": weights.folder,
            }
        for card, claim in zip(model.placement.cards, model.placement.fit.claims, strict=True):
            if started and not card.is_cpu:
                self.processes.append(
                    (int(card.uuid[4:12], 16), 7000 + model.launch.port, "engine", model.spec.unit, claim)
                )
