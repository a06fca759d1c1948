"""A field of a stored type can be renamed, and no file and no hash changes.

An editor's rename changes each use of a field, but not what reflection sees. So only that is changed here, and the
recordings are read again.
"""

import ast
import copy
import dataclasses
import runpy

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract import bundle_index, records, state
from ansible_collections.gpulab.llm.plugins.plugin_utils._types import downloads, flags, problems, spec, variant
from planning import ROOT

RECORDINGS = runpy.run_path(str(ROOT / "tests/unit/test_released.py"))
STORED = [
    cls
    for module in (bundle_index, records, state, downloads, flags, problems, spec, variant)
    for cls in vars(module).values()
    if dataclasses.is_dataclass(cls) and cls.__module__ == module.__name__
]


@pytest.fixture
def renamed(monkeypatch):
    for cls in STORED:
        fields = {}
        for name, field in cls.__dataclass_fields__.items():
            fields[f"{name}_renamed"] = renamed = copy.copy(field)
            renamed.name = f"{name}_renamed"
            monkeypatch.setattr(cls, renamed.name, property(lambda self, name=name: getattr(self, name)), raising=False)

        def init(self, *values, original=cls.__init__, **named):  # `replace` gives the new names, and then the changes
            by_age = sorted(named.items(), key=lambda pair: not pair[0].endswith("_renamed"))
            original(self, *values, **{name.removesuffix("_renamed"): value for name, value in by_age})

        monkeypatch.setattr(cls, "__dataclass_fields__", fields)
        monkeypatch.setattr(cls, "__init__", init)


def test_the_recordings_hold_with_every_field_renamed(renamed, tmp_path):
    assert "ref_renamed" in dataclasses.asdict(variant.Git("url", "ref"))
    for recorded in RECORDINGS["LABS"].values():
        RECORDINGS["test_each_state_opens_whole"](recorded)
        RECORDINGS["test_a_host_keeps_its_cards_ports_keys_and_installs"](recorded)
        RECORDINGS["test_the_plans_json_has_all_that_it_had"](recorded)
        RECORDINGS["test_the_bundle_of_a_saved_plan_is_still_enough"](recorded, tmp_path)
    for recorded in RECORDINGS["INSTALLS"].values():
        RECORDINGS["test_each_variant_installs_as_it_did_from_its_bundle"](recorded, tmp_path)
        RECORDINGS["test_no_variant_is_built_anew_and_only_the_fork_is_installed_anew"](recorded)
    for release in RECORDINGS["RELEASES"]:
        RECORDINGS["test_a_bundle_opens_and_gives_its_weights"](release)
        RECORDINGS["test_the_gateways_backends_open_whole"](RECORDINGS["HOSTS"][release.name])


def test_no_stored_type_is_made_from_the_keys_of_a_file():
    # The keys of these are the inventory's and those of our own flags.json.
    names = {cls.__name__ for cls in STORED} - {"ModelSpec", "Verify", "FlagTable"}
    calls = [
        f"{path.name}:{node.lineno}"
        for path in ROOT.glob("plugins/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", "") in names
        and any(not k.arg for k in node.keywords)
    ]
    assert len(names) > 15 and calls == []
