"""`org/repo:auto`, on one host and in a lab."""

import pytest
from labs import Hosts, entry
from planning import Lab
from simulation import models
from simulation.hardware import A100, RTX2080TI, RTX3060, RTX3090, cards

BITS = {"Q2_K": 3.0, "Q3_K_M": 3.9, "Q4_K_M": 4.85, "Q5_K_M": 5.7, "Q6_K": 6.6, "Q8_0": 8.5, "F16": 16, "F32": 32}
FILES = {f"m-{tag}.gguf": models.gguf_file("llama", models.LLAMA_GGUF, int(8.03e9 * n / 8)) for tag, n in BITS.items()}
HUB = {("org/repo", "main"): ("a" * 40, FILES)}
AUTO = entry("m", "org/repo:auto", context=8192)


def host(*kinds):
    lab = Lab(cards(*kinds))
    lab.hub = HUB
    return lab


def chosen(plan, name="m"):
    return plan.flag("--model", name).rpartition("/m-")[2].removesuffix(".gguf")


@pytest.mark.parametrize("kind", [RTX2080TI, RTX3060, RTX3090])
@pytest.mark.parametrize("context", [2048, 32768, 49152])
def test_it_is_the_last_that_would_fit_if_it_were_named(kind, context):
    model = {**AUTO, "context": context}
    plans = {tag: host(kind).plan([{**model, "model": f"org/repo:{tag}"}]) for tag in BITS if tag != "F32"}
    fitting = [tag for tag, plan in plans.items() if not plan.problems]
    assert chosen(host(kind).plan([model])) == fitting[-1]


def test_it_reads_two_headers_and_says_why():
    lab = host(RTX3060)
    plan = lab.plan([AUTO])
    assert lab.read_from_hub == ["org/repo:F16", "org/repo:Q8_0"]
    assert any("Q8_0" in reason and "F16" in reason for reason in plan["m"]["reasons"])


def test_the_choice_is_kept_without_the_hub_until_a_refresh():
    lab = host(RTX3090).stranger(0, 12)
    assert chosen(lab.apply([AUTO])) == "Q8_0"
    lab.processes, lab.hub = lab.processes[1:], {}
    assert not lab.plan([AUTO]).changes.summary and lab.plan([AUTO]).ok
    lab.hub = HUB
    assert chosen(lab.plan([AUTO], llm_refresh="m")) == "F16"


def test_two_share_a_card_evenly():
    plan = host(RTX3090).plan([AUTO, {**AUTO, "name": "n"}])
    assert (chosen(plan), chosen(plan, "n")) == ("Q8_0", "Q8_0")


def test_where_none_fits_or_none_is_there_the_plan_says_so():
    assert host(RTX3060).stranger(0, 10).plan([AUTO]).refusal("memory")
    lab = host(RTX3090)
    lab.hub = {("org/repo", "main"): ("a" * 40, "Qwen3-8B")}
    assert "take `:auto` off" in lab.plan([AUTO]).refusal("weights")


def test_in_a_lab_it_is_the_most_exact_that_fits_on_enough_hosts_and_replicas_agree():
    hosts = Hosts(a=[RTX3060], b=[A100])
    hosts.hub |= HUB
    assert chosen(hosts.plan([AUTO]).hosts["b"]) == "F16"
    placed = hosts.apply([{**AUTO, "replicas": 2}])
    assert [chosen(plan) for plan in placed.hosts.values()] == ["Q8_0", "Q8_0"]
    hosts.add("c", [A100])
    placed = hosts.plan([{**AUTO, "replicas": 3}])
    assert chosen(placed.hosts["c"]) == "Q8_0" and not placed.hosts["a"].changes.stop
