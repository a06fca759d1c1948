"""What systemd is told about a model. The scenarios show that systemd then does it."""

import io
import re
import shlex
import zipfile

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.unit_files import settings_named
from ansible_collections.gpulab.llm.plugins.module_utils._entry.options import parser
from ansible_collections.gpulab.llm.plugins.plugin_utils._changes.runtime import runtime_archive
from planning import Lab
from simulation.hardware import RTX3090, cards

VLLM = {"model": "/srv/models/Qwen3-0.6B"}
LLAMA_CPP = {"model": "/srv/models/Llama-8B-Q4_K_M.gguf"}
both_engines = pytest.mark.parametrize("spec", [VLLM, LLAMA_CPP], ids=["vllm", "llama_cpp"])


def planned(spec=VLLM, mounts=(), **variables):
    lab = Lab(cards(RTX3090))
    lab.found["mounts"] = list(mounts)
    return lab.plan(spec, **variables)["m"]


def values(model, name):
    return [word for line in settings_named(model["unit"], name) for word in line.split()]


def launcher_options(model):
    [command] = settings_named(model["unit"], "ExecStart")
    words = shlex.split(command)
    return parser().parse_args(words[words.index("launch") :])


@both_engines
def test_a_model_runs_as_its_account_and_never_as_root(spec):
    assert values(planned(spec), "User") == ["gpulab"]
    assert values(planned(spec, llm_user="models"), "User") == ["models"]


def test_a_list_of_clients_shuts_out_everyone_else():
    spec = {**VLLM, "listen": "0.0.0.0"}
    model = planned(spec, llm_api_key="k", llm_allow_from=["10.1.0.0/16"])
    assert values(model, "IPAddressDeny") == ["any"]
    assert set(values(model, "IPAddressAllow")) == {"localhost", "10.1.0.0/16"}
    assert not values(planned(spec, llm_api_key="k"), "IPAddressDeny")


@pytest.mark.parametrize("theirs", [{}, {"args": {"middleware": "audit.Log"}, "env": {"PYTHONPATH": "/srv/audit"}}])
def test_with_a_key_vllm_gets_the_guard_for_all_its_routes(theirs):
    model = planned({**VLLM, **theirs}, llm_api_key="k")
    assert "gpulab_guard.RequireKey" in re.findall(r"--middleware[ =](\S+)", " ".join(launcher_options(model).engine))
    folder = model["env"]["PYTHONPATH"].split(":")[0].partition("/gpulab_host/")[2]
    assert b"class RequireKey" in zipfile.ZipFile(io.BytesIO(runtime_archive())).read(
        f"gpulab_host/{folder}/gpulab_guard.py"
    )


def test_without_a_key_vllm_gets_no_guard_to_fail_on():
    assert "--middleware" not in planned()["argv"]


def test_vllms_workers_listen_only_on_loopback_whatever_the_model_does():
    env = planned({**VLLM, "listen": "0.0.0.0"}, llm_api_key="k")["env"]
    assert (env.get("VLLM_HOST_IP"), env.get("GLOO_SOCKET_IFNAME")) == ("127.0.0.1", "lo")


def test_systemd_finds_no_variable_to_expand_in_a_command():
    model = planned({**VLLM, "verify": {"prompt": "Is ${HOME} worth $5?", "expect": "no"}})
    as_systemd_expands = re.sub(r"\$(\$|\{\w+\})", lambda found: "$" * (found[1] == "$"), model["unit"])
    assert launcher_options({"unit": as_systemd_expands}).prompt == "Is ${HOME} worth $5?"


@both_engines
def test_a_stop_asks_the_launcher_alone_and_then_kills_all_that_is_left(spec):
    assert values(planned(spec), "KillMode") == ["mixed"]


@both_engines
def test_a_model_is_started_again_however_and_however_often_it_ends(spec):
    model = planned(spec)
    assert values(model, "Restart") == ["always"] and values(model, "StartLimitIntervalSec") == ["0"]


@both_engines
def test_a_hung_engine_is_looked_for_unless_the_user_says_not_to(spec):
    assert launcher_options(planned(spec)).hang_timeout > 0
    for seconds in (45, 0):
        assert launcher_options(planned({**spec, "hang_timeout": seconds})).hang_timeout == seconds


@both_engines
def test_a_model_starts_after_the_mount_of_its_weights_and_no_other(spec):
    model = planned(spec, mounts=["/srv/models", "/srv/model", "/mnt/backup"])
    for relation in ("Wants", "After"):
        assert [name for name in values(model, relation) if name.endswith(".mount")] == ["srv-models.mount"]
    assert not values(model, "Requires") and not values(model, "RequiresMountsFor")  # the mount may fail at first


@pytest.mark.parametrize(
    ("spec", "file"), [(VLLM, f"{VLLM['model']}/config.json"), (LLAMA_CPP, LLAMA_CPP["model"])], ids=["folder", "file"]
)
def test_the_launcher_is_given_a_file_that_an_empty_mount_point_lacks(spec, file):
    assert launcher_options(planned(spec)).weights == file
