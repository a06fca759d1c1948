"""What a release has stored still opens, and what it has offered is still there. See tests/released/record.py."""

import json
import re
import shlex

import pytest
import yaml
from ansible_collections.gpulab.llm.plugins.module_utils._contract.migrations import models_in_backends, users_in_table
from ansible_collections.gpulab.llm.plugins.module_utils._contract.records import finished_work
from ansible_collections.gpulab.llm.plugins.module_utils._contract.state_file import read_state, write_state
from ansible_collections.gpulab.llm.plugins.module_utils._contract.users import user_changes
from ansible_collections.gpulab.llm.plugins.module_utils._entry.options import parser
from ansible_collections.gpulab.llm.plugins.module_utils._launcher import cards as unit_cards
from ansible_collections.gpulab.llm.plugins.plugin_utils._bundle.bundle import Bundle
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import parse_settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.gateway import users_of
from ansible_collections.gpulab.llm.plugins.plugin_utils._report.document import read_saved_plan
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.downloads import Download
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.spec import HubId
from fake_host import RUNNING, STOPPED
from planning import ROOT, UNITS, Lab, bundle_holding
from simulation import hardware
from testlab.release import inventory_of, lost

RELEASES = [ROOT / "tests/released" / commit for commit in ("eda666f", "de3ff43")]
LABS = {
    f"{release.name} {path.stem}": json.loads(path.read_text())
    for release in RELEASES
    for path in sorted(release.glob("labs/*.json"))
}
INSTALLS = {
    f"{release.name} {name}": recorded
    for release in RELEASES
    for name, recorded in json.loads((release / "installs.json").read_text()).items()
}
HOSTS = {release.name: json.loads((release / "host.json").read_text()) for release in RELEASES}
each_host = pytest.mark.parametrize("released", HOSTS.values(), ids=HOSTS)
each_lab = pytest.mark.parametrize("recorded", LABS.values(), ids=LABS)


def released_lab(recorded):
    lab, host = Lab(hardware.LABS[recorded["cards"]]), json.loads(json.dumps(recorded["host"]))
    lab.machine.update(host["machine"])
    lab.found.update(host["found"])
    lab.keys, lab.processes = host["keys"], host["processes"]
    lab.hub["org/repo", "main"] = lab.hub["org/repo", "1" * 40] = ("1" * 40, "Qwen3-0.6B")
    return lab


@each_lab
def test_each_state_opens_whole(recorded):
    for text in (recorded["host"]["found"]["state"], *recorded["states_mid_run"]):
        assert lost(json.loads(text), json.loads(write_state(read_state(text))), values=True) == []


def what_it_had(model, released):
    """Its command and environment, without what starts have gained since: a toolkit, and limits on cache and URLs."""
    env = {name: model["env"].get(name) for name in released["env"] if name not in ("CUDA_HOME", "CUDA_INC_PATH")}
    flags = r', "--cache-ram", "\d+"|, "--allowed-media-domains", "none.invalid/"'
    if released["variant"] == "sm70" and "--disable-custom-all-reduce" not in released["argv"]:
        flags += '|, "--disable-custom-all-reduce"'  # which hangs V100s without NVLink
    text = re.sub(rf'{flags}|[^:"]*/(cuda-home|toolkit-cuda12)-\w+/bin:', "", json.dumps([[*model["argv"], "--"], env]))
    return sorted(re.sub(r"vllm-1.5.3-\w+", "the fork, whose dependencies are now pinned", text).split(', "--'))


@each_lab
def test_a_host_keeps_its_cards_ports_keys_and_installs(recorded):
    lab = released_lab(recorded)
    plan = lab.apply(recorded["variables"])
    stopped = [model["name"] for model in recorded["variables"]["llm_models"] if model.get("state") == "stopped"]
    for model in recorded["plan"]["models"]:
        kept = ("gpus", "port", "variant", "context", "unit_name")
        if model["name"] in stopped:  # it holds no memory, and is sized when it starts
            assert plan[model["name"]]["port"] == model["port"]
            continue
        assert [plan[model["name"]][key] for key in kept] == [model[key] for key in kept]
        assert what_it_had(plan[model["name"]], model) == what_it_had(model, model)
    before, after = (json.loads(text)["models"] for text in (recorded["host"]["found"]["state"], lab.found["state"]))
    for name, old in before.items():
        changed = lost(old["seat"], after[name]["seat"], values=True)
        # Both releases misjudged the buffers of llama.cpp's speculative head.
        is_corrected = "draft-mtp" in " ".join(plan[name]["argv"])
        corrected = {"budget", "claims"} if is_corrected else set()
        assert after[name]["wish"] == old["wish"] and {place.split("/")[1] for place in changed} == corrected
    installs = installed(job.folder for job in plan.changes.jobs if not job.for_weights)
    assert not plan.changes.keys and not [folder for folder in installs if not re.search("/(jit-|vllm-1.5.3)", folder)]
    assert not lab.plan(recorded["variables"]).changes.summary


@each_lab
def test_the_plans_json_has_all_that_it_had(recorded):
    old, new = recorded["plan"], released_lab(recorded).plan(recorded["variables"]).json
    # A plan may need more downloads than it did, so their places may differ.
    assert lost({**old, "downloads": []}, new, values=False) == []
    assert all(any(not lost(one, other, values=False) for other in new["downloads"]) for one in old["downloads"])


@each_lab
def test_the_bundle_of_a_saved_plan_is_still_enough(recorded, tmp_path):
    keys = [download.key for download in read_saved_plan(json.dumps(recorded["plan"]).encode())[0]]
    lab = released_lab(recorded)
    lab.found["finished"] = [folder for folder in lab.found["finished"] if "/installs/" not in folder]
    local = [model for model in recorded["variables"]["llm_models"] if model["model"].startswith("/")]
    assert lab.plan({**recorded["variables"], "llm_models": local}, llm_bundle=bundle_holding(tmp_path, keys)).ok


def installed(folders):
    """Neither a verification nor the links of CUDA_HOME install anything."""
    return [folder for folder in folders if not re.search("/(verified|cuda-home)-", folder)]


@pytest.mark.parametrize("recorded", INSTALLS.values(), ids=INSTALLS)
def test_each_variant_installs_as_it_did_from_its_bundle(recorded, tmp_path):
    lab = Lab(hardware.cards(getattr(hardware, recorded["card"])), glibc=recorded["glibc"])
    plan = lab.plan(recorded["variables"], llm_bundle=bundle_holding(tmp_path, recorded["bundle_keys"]))
    assert plan.ok and sorted(installed(job.folder for job in plan.changes.jobs)) == sorted(
        installed(recorded["folders"])
    )
    lacks = {
        download["title"]
        for download in lab.plan(recorded["variables"]).json["downloads"]
        if Download(**download).key not in recorded["bundle_keys"]
    }
    assert bool(lacks) == ("The bundle lacks" in plan.warnings("host"))


@pytest.mark.parametrize("recorded", INSTALLS.values(), ids=INSTALLS)
def test_no_variant_is_built_anew_and_only_the_fork_is_installed_anew(recorded):
    lab = Lab(hardware.cards(getattr(hardware, recorded["card"])), glibc=recorded["glibc"])
    planned = [job.folder for job in lab.plan(recorded["variables"]).changes.jobs]
    gone = [folder for folder in installed(recorded["folders"]) if folder not in planned]
    assert [folder for folder in gone if "/vllm-1.5.3-" not in folder] == [], "on purpose? Then the changelog says so"


def test_the_runtime_takes_the_command_line_of_each_deployed_unit():
    units = [unit["text"] for recorded in LABS.values() for unit in recorded["host"]["found"]["units"].values()]
    text = "\n".join([*units, *(text for host in HOSTS.values() for text in host["files"].values())]).replace(
        "\\\n", ""
    )
    lines = [shlex.split(line) for line in re.findall(r"(?m)^Exec\w+=\S+ -I \S+/runtime/current (?!cli)(.*)", text)]
    assert {words[0] for words in lines} == {"launch", "cards", "power", "report-host", "report-lab", "prune-usage"}
    # A run replaces the units of the reports by the agent and the gateway. The scenario `upgrade` tests that.
    for words in (words for words in lines if not words[0].startswith("report-")):
        options = parser().parse_args(words)
        if words[0] == "launch":
            assert options.engine == words[words.index("--") + 1 :] and f"--port={options.port}" in words
            assert options.cards == [word[7:] for word in words if word.startswith("--card=")]


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_bundle_opens_and_gives_its_weights(release):
    bundle = Bundle.open(str(release / "bundle"))
    commit, found = bundle.describe(HubId("org/tiny", None), "main")
    download = Download("it", "weights", {"model": "org/tiny", "commit": commit})
    assert [upload.size for upload in bundle.uploads(download)] == list(found["files"].values())


@each_host
def test_the_gateways_backends_open_whole(released):
    text = released["files"]["/etc/gpulab/gateway/backends.json"]
    found = [[host, model] for host, models in models_in_backends(text).items() for model in models]
    assert len(found) == 3 and found == [[one["host"], one["model"]] for one in json.loads(text)["backends"]]


def test_the_users_of_an_nginx_gateway_are_those_of_its_inventory():
    variables = yaml.safe_load(inventory_of("de3ff43").read_text())["all"]["hosts"]["upgrade2"]
    stored = users_in_table(HOSTS["de3ff43"]["files"]["/etc/gpulab/gateway/table.js"])
    wanted = json.loads(json.dumps(users_of(parse_settings(variables)[0])))
    assert len(stored) == 4 and not any(user_changes(stored, wanted).values())


@pytest.fixture
def host(fake_host, released):
    lab = Lab(hardware.LABS["mixed"])
    lab.plan([])
    fake_host.deploy(lab)
    for path, text in released["files"].items():
        fake_host.write(path, text)
        if path.startswith(UNITS):
            fake_host.units[path.removeprefix(UNITS)] = (
                STOPPED if re.search("coder|spare|sleepy.service", path) else RUNNING
            )
    return fake_host


@pytest.mark.parametrize("command", ["status", "doctor", "command chat"])
@each_host
def test_the_json_of_gpulab_has_all_that_it_had(host, command, released):
    assert lost(json.loads(released["gpulab"][f"{command} --json"]), host.json(*command.split()), values=False) == []


@each_host
def test_gpulab_reads_the_state_and_the_records_of_starts(host, released):
    old, new = json.loads(released["gpulab"]["status --json"])["models"], host.json("status")["models"]
    keys = ("name", "state", "url", "engine", "variant", "cache_tokens", "ready_seconds", "tokens_per_second")
    assert [[model[key] for key in keys] for model in new] == [[model[key] for key in keys] for model in old]
    assert new[0]["gpus"][0]["at_start"] == old[0]["gpus"][0]["at_start"] > 0
    assert host.json("command", "chat") == json.loads(released["gpulab"]["command chat --json"])


@each_host
def test_each_metric_is_still_there(host, released):
    samples = {line for line in released["gpulab"]["metrics"].splitlines() if not line.startswith("# HELP")}
    assert samples <= set(host.gpulab("metrics")[1].splitlines())


@each_host
def test_a_card_that_was_seen_is_still_known(host):
    assert "(Tesla V100-SXM2-32GB, slot 0000:03:00.0)" in unit_cards._with_slot(hardware.LABS["mixed"][0].uuid)


@each_host
def test_each_install_still_counts_as_finished(host, released):
    markers = [host.path(path) for path in released["files"] if path.endswith("/gpulab.json")]
    for marker in markers:
        for name in json.loads(marker.read_text())["files"]:
            host.write(f"/{marker.parent.relative_to(host.root)}/{name}", "")
    assert len(markers) >= 2 and all(finished_work(marker.parent) for marker in markers)
