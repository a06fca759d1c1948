"""What a model can reach, and what of it can be reached. The scenario `mixed` shows that the kernel agrees."""

import json

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.unit_files import settings_named
from planning import Lab
from simulation.hardware import A6000, RTX3090, V100, cards

VLLM = {"model": "/srv/models/Qwen3-0.6B"}
LLAMA_CPP = {"model": "/srv/models/Llama-8B-Q4_K_M.gguf"}
OPEN = {"listen": "0.0.0.0"}
DOMAINS = "--allowed-media-domains"


def planned(spec, card=RTX3090, systemd=252, **variables):
    return Lab(cards(card), systemd=systemd).plan(spec, llm_api_key="k", **variables)


def domains(plan):
    argv = plan["m"]["argv"]
    assert argv.count(DOMAINS) == 1
    return " ".join(argv[argv.index(DOMAINS) + 1 :]).partition(" --")[0].split()


def admitted(plan):
    """None for everyone."""
    unit = plan["m"]["unit"]
    allowed = " ".join(settings_named(unit, "IPAddressAllow")).split()
    return allowed if settings_named(unit, "IPAddressDeny") == ["any"] else None


@pytest.mark.parametrize(("variant", "card"), [("stock", RTX3090), ("stock-cu12", RTX3090), ("sm70", V100)])
def test_by_default_vllm_admits_no_host_and_follows_no_redirect(variant, card):
    plan = planned({**VLLM, "variant": variant}, card)
    [only] = domains(plan)  # to vLLM, an empty list means all
    assert "/" in only, "no URL has such a host"
    assert plan["m"]["env"]["VLLM_MEDIA_URL_ALLOW_REDIRECTS"] == "0"


@pytest.mark.parametrize(
    "typed",
    [["img.example.org", "192.0.2.7"], "IMG.example.org, 192.0.2.7", "https://img.example.org/ http://192.0.2.7"],
)
def test_the_hosts_of_the_key_reach_vllm(typed):
    plan = planned({**VLLM, "media_domains": typed})
    assert domains(plan) == ["img.example.org", "192.0.2.7"]
    assert plan["m"]["env"]["VLLM_MEDIA_URL_ALLOW_REDIRECTS"] == "0"


def test_each_engine_gets_an_ipv6_address_as_it_compares_it():
    assert domains(planned({**VLLM, "media_domains": "2001:DB8::7"})) == ["[2001:db8::7]"]
    assert planned({**LLAMA_CPP, "media_domains": "[2001:db8::7]"})["m"]["env"]["NO_PROXY"] == "2001:db8::7"


@pytest.mark.parametrize("nothing", [[], "none", None, False])
def test_the_key_at_its_default_changes_nothing(nothing):
    lab = Lab(cards(RTX3090))
    lab.apply(VLLM)
    again = lab.plan({**VLLM, "media_domains": nothing})
    assert again.ok and not again.changes.summary


def test_the_key_is_part_of_what_is_saved():
    lab = Lab(cards(RTX3090))
    wishes = set()
    for spec in (VLLM, {**VLLM, "media_domains": "img.example.org"}):
        lab.apply(spec)
        wishes.add(json.loads(lab.found["state"])["models"]["m"]["wish"])
    assert len(wishes) == 2


@pytest.mark.parametrize(
    "typed", ["*", "*.example.org", "a.org/pictures", "a.org:8080", "https://u:hunter2@a.org", True]
)
def test_what_is_no_host_is_refused_and_not_shown(typed):
    message = planned({**VLLM, "media_domains": typed}).refusal("input")
    assert "`media_domains`" in message and "as in images.example.org" in message and "hunter2" not in message


def test_the_flag_in_args_counts_as_the_key():
    args = {"allowed-media-domains": ["a.example.org", "b.example.org"]}
    plan = planned({**VLLM, "args": args})
    assert domains(plan) == ["a.example.org", "b.example.org"] and admitted(plan) is None
    assert "clashes" in planned({**VLLM, "args": args, "media_domains": "c.example.org"}).refusal("input")
    assert "names no host" in planned({**VLLM, "args": DOMAINS}).refusal("input")


def test_a_release_of_vllm_from_before_the_flag_still_starts():
    old = [{"name": "old", "based_on": "stock-cu12", "source": {"pip": "vllm==0.9.2"}}]
    plan = planned({"model": "/srv/models/Qwen3.6-27B-AWQ", "variant": "old"}, A6000, llm_engines=old)
    assert DOMAINS not in plan["m"]["argv"] and "fetches any URL" in plan.warnings("exposure")


@pytest.mark.parametrize(("keys", "direct"), [({}, ""), ({"media_domains": ["a.org", "b.org"]}, "a.org,b.org")])
def test_llama_cpp_gets_past_its_proxy_only_to_the_hosts_of_the_key(keys, direct):
    env = planned({**LLAMA_CPP, **OPEN, **keys})["m"]["env"]
    assert (env["HTTP_PROXY"], env["HTTPS_PROXY"], env["NO_PROXY"]) == (*["http://127.0.0.1:0"] * 2, direct)


def test_a_proxy_of_the_users_own_is_named():
    plan = planned({**LLAMA_CPP, "env": {"HTTPS_PROXY": "http://proxy.example.org:3128"}})
    assert "`HTTPS_PROXY` in `env`" in plan.warnings("exposure")


def test_the_packaged_llama_cpp_cannot_be_kept_from_fetching_and_the_plan_says_so():
    spec = {**LLAMA_CPP, "gpus": "cpu", "args": {"mmproj": "/srv/models/mmproj.gguf"}}
    assert "fetches any URL" in planned({**spec, "variant": "cpu"}).warnings("exposure")
    assert not planned(spec).warnings("exposure")


@pytest.mark.parametrize("systemd", [245, 257])
@pytest.mark.parametrize("spec", [VLLM, LLAMA_CPP])
def test_each_model_has_shared_memory_of_its_own_and_as_much_as_the_host(spec, systemd):
    mounts = settings_named(planned(spec, systemd=systemd)["m"]["unit"], "TemporaryFileSystem")
    assert "/dev/shm:mode=1777,nosuid,size=50%" in mounts


def test_weights_in_the_hosts_shared_memory_are_bound_in():
    lab = Lab(cards(RTX3090))
    lab.named = {"/dev/shm/chat.jinja": 1}
    unit = lab.plan({**VLLM, "args": {"chat-template": "/dev/shm/chat.jinja"}})["m"]["unit"]
    assert settings_named(unit, "BindReadOnlyPaths") == ["-/dev/shm/chat.jinja"]


@pytest.mark.parametrize("clients", [{}, {"llm_allow_from": "10.0.0.0/8"}])
@pytest.mark.parametrize("keys", [{}, {"listen": "::1"}, {"state": "on_demand"}, {**OPEN, "state": "on_demand"}])
@pytest.mark.parametrize("spec", [VLLM, LLAMA_CPP])
def test_an_engine_on_loopback_is_cut_off_from_the_network(spec, keys, clients):
    assert admitted(planned({**spec, **keys}, **clients)) == ["localhost"]


def test_the_port_of_an_on_demand_model_stays_open_to_its_clients():
    files = planned({**VLLM, **OPEN, "state": "on_demand"}).changes.files
    [socket] = [file["text"] for file in files if file["path"].endswith("llm-m.socket")]
    assert "IPAddressDeny" not in socket


@pytest.mark.parametrize(
    ("hosts", "through"),
    [(["localhost"], ["localhost"]), (["192.0.2.7"], ["localhost", "192.0.2.7"]), (["192.0.2.7", "a.org"], None)],
)
def test_the_filter_lets_a_model_on_loopback_fetch_from_its_hosts(hosts, through):
    assert admitted(planned({**VLLM, "media_domains": hosts})) == through


@pytest.mark.parametrize(("host", "warned"), [("a.org", True), ("192.0.2.7", True), ("10.1.1.1", False)])
def test_the_key_never_widens_the_list_of_clients(host, warned):
    plan = planned({**VLLM, **OPEN, "media_domains": host}, llm_allow_from="10.0.0.0/8")
    assert admitted(plan) == ["localhost", "10.0.0.0/8"]
    assert (f"keep it from fetching from {host}" in plan.warnings("exposure")) == warned


def test_workers_meet_on_loopback_whatever_env_says_unless_peers_are_admitted():
    spec = {**VLLM, "env": {"NCCL_SOCKET_IFNAME": "eth0", "VLLM_HOST_IP": "10.0.0.5"}}
    alone, with_peers = planned(spec), planned({**spec, "systemd": {"IPAddressAllow": "10.0.0.0/24"}})
    assert [alone["m"]["env"][name] for name in spec["env"]] == ["lo", "127.0.0.1"]
    assert "`NCCL_SOCKET_IFNAME` and `VLLM_HOST_IP` in `env`" in alone.warnings("engine")
    assert [with_peers["m"]["env"][name] for name in spec["env"]] == ["eth0", "10.0.0.5"]
    assert admitted(with_peers) == ["localhost", "10.0.0.0/24"]


@pytest.mark.parametrize(
    ("spec", "systemd", "hides"),
    [
        ({**VLLM, **OPEN}, 252, True),
        ({**VLLM, "media_domains": "a.org", "state": "on_demand"}, 252, True),
        (VLLM, 252, False),
        ({**VLLM, **OPEN}, 245, False),
        ({**VLLM, **OPEN, "systemd": {"IPAddressAllow": "10.0.0.2"}}, 252, False),
    ],
)
def test_the_launcher_hides_the_side_ports_that_the_filter_leaves_open(spec, systemd, hides):
    unit = planned(spec, systemd=systemd)["m"]["unit"]
    assert ("--hide-side-ports" in unit and "SystemCallFilter=pidfd_getfd" in unit) == hides


def test_the_plan_says_where_neither_can():
    spec = {**VLLM, "media_domains": "a.org"}
    assert "ports of its workers" in planned(spec, systemd=245).warnings("exposure")
    assert not planned(spec).warnings("exposure") and not planned(VLLM, systemd=245).warnings("exposure")
