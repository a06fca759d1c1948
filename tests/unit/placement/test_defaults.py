"""A model that is merely listed uses the hardware that it can use, and no more."""

import pytest
from big_models import PRO_6000, RTX5070TI, mixture
from labs import Hosts, entry
from planning import Lab
from simulation import models
from simulation.hardware import A100, A6000, GIB, RTX3090, RTX4090, V100, cards

SMOL = models.dense("llama", "LlamaForCausalLM", 30, 576, 1536, 9, 3, 49152, 8192, tie_word_embeddings=True)
OSS = {"model": "/srv/models/oss.gguf"}
DENSE, LLAMA = {"model": "/srv/models/Qwen3.6-27B-Q4_K_M.gguf"}, {"model": "/srv/models/Llama-8B-Q4_K_M.gguf"}
FOUR_BITS = {"name": "m", "model": "/srv/models/27B"}


def with_27b(*kinds):
    return Lab(cards(*kinds)).add_model("27B", models.int4(models.QWEN36), int(17.4 * GIB))


def with_mixture(*kinds, gib=59.0, **machine):
    return Lab(cards(*kinds), **machine).add_files("oss.gguf", {"oss.gguf": mixture(gib)})


def reasons(plan, name="m"):
    return " ".join(plan[name]["reasons"])


def test_a_chat_model_takes_a_further_idle_card_for_its_context_and_no_third():
    plan = with_27b(*[RTX3090] * 4).plan([FOUR_BITS])
    assert len(plan.cards()) == 2 and plan["m"]["context"] >= 65536 and "idle" in reasons(plan)


def test_but_only_once_all_others_have_their_places():
    plan = with_27b(RTX3090, RTX3090).plan([FOUR_BITS, entry("other", "Qwen3-8B")])
    assert sorted(plan.cards() + plan.cards("other")) == [0, 1]


@pytest.mark.parametrize("keys", [{"context": 8192}, {"gpu_count": 1}, {"gpus": [0]}, {"task": "completion"}])
def test_nor_against_the_users_word(keys):
    assert len(with_27b(RTX3090, RTX3090).plan([{**FOUR_BITS, **keys}]).cards()) == 1


def test_nor_a_card_that_is_reserved_or_in_use():
    assert with_27b(RTX3090, RTX3090).plan([FOUR_BITS], llm_reserved_gpus=[1]).cards() == [0]
    assert with_27b(RTX3090, RTX3090).stranger(1, 5).plan([FOUR_BITS]).cards() == [0]


def test_a_model_that_reaches_the_aim_on_one_card_stays_on_one():
    assert len(with_27b(A6000, A6000).plan([FOUR_BITS]).cards()) == 1


def test_a_deployed_model_takes_a_new_card_only_when_it_is_refreshed():
    lab = with_27b(RTX3090)
    assert "with a further card" in reasons(lab.apply([FOUR_BITS]))
    lab.cards = list(cards(RTX3090, RTX3090))
    assert not lab.plan([FOUR_BITS]).changes.summary
    assert lab.apply([FOUR_BITS], llm_refresh="m").cards() == [0, 1] and not lab.plan([FOUR_BITS]).changes.summary


def test_the_plan_says_truly_what_a_further_card_or_a_smaller_cache_would_give():
    line = next(one for one in with_27b(RTX4090).plan([FOUR_BITS])["m"]["reasons"] if "could be" in one)
    two = with_27b(RTX4090, RTX4090).plan([{**FOUR_BITS, "gpu_count": 2}])["m"]["context"]
    fp8 = with_27b(RTX4090).plan([{**FOUR_BITS, "kv_cache_dtype": "fp8"}])["m"]["context"]
    assert line == f"its context could be {two} with a further card or {fp8} with `kv_cache_dtype: fp8`"


@pytest.mark.parametrize("concurrency", [2, 16])
def test_no_model_takes_more_than_twice_the_cache_that_its_requests_can_fill(concurrency):
    lab = Lab(cards(RTX3090)).add_model("smol", SMOL, 269_060_552)
    model = lab.plan({"model": "/srv/models/smol", "context": 4096, "concurrency": concurrency})["m"]
    assert concurrency < model["capacity"]["cache_tokens"] / 4096 <= 2 * concurrency


@pytest.mark.parametrize("name", ["smol", "Qwen3-0.6B", "gemma-3-1b-it"])
def test_small_models_are_packed_so_that_whole_cards_stay_free(name):
    plan = Lab(cards(*[RTX3090] * 4)).add_model("smol", SMOL, 269_060_552).plan([entry(one, name) for one in "abc"])
    assert plan.cards("a") == plan.cards("b") == plan.cards("c")


def test_they_keep_off_a_large_ones_card_and_replicas_keep_apart():
    plan = Lab(cards(*[A100] * 3)).plan([entry("big", "Qwen3-8B"), *(entry(one, "Qwen3-0.6B") for one in "ab")])
    assert plan.cards("a") == plan.cards("b") != plan.cards("big")
    plan = Lab(cards(A100, A100)).plan([entry(one, "Qwen3-0.6B", served_names=["chat"]) for one in "ab"])
    assert plan.cards("a") != plan.cards("b")


@pytest.mark.parametrize(("kind", "slots"), [(RTX3090, 2), (V100, 3), (A6000, 4), (A100, 4)])
def test_llama_cpp_gets_slots_with_whole_contexts_before_the_context_grows(kind, slots):
    plan = Lab(cards(kind)).plan(LLAMA)
    context = plan["m"]["context"]
    assert (
        context >= 65536 and plan.flag("--parallel") == str(slots) and plan.flag("--ctx-size") == str(slots * context)
    )
    assert (context > 100_000) == (kind is A100) and "--kv-unified" not in plan["m"]["argv"]


@pytest.mark.parametrize("keys", [{"concurrency": 1}, {"args": "-c 8192"}, {"args": "-ngl 20"}, {"task": "embedding"}])
def test_but_not_where_the_user_has_chosen_or_slots_would_not_help(keys):
    assert Lab(cards(A100)).plan({**LLAMA, **keys}).flag("--parallel") == "1"


def test_slots_are_kept_also_through_a_lost_state_and_given_up_for_a_newcomer():
    lab, first = Lab(cards(A6000)), {"name": "m", **LLAMA}
    assert lab.apply([first]).flag("--parallel") == "4" and not lab.plan([first]).changes.summary
    state, lab.found["state"] = lab.found["state"], ""
    assert not lab.plan([first]).changes.start
    lab.found["state"] = state
    plan = lab.plan([first, entry("other", "Qwen3-8B")])
    assert plan.ok and "number of slots goes from 4 to" in plan.warnings("memory")


def test_a_mixture_on_a_large_card_gets_several_slots():
    plan = with_mixture(PRO_6000).plan(OSS)
    assert plan.flag("--parallel") == "4" and plan.flag("--n-cpu-moe") is None


def test_a_mixture_larger_than_the_card_keeps_as_few_experts_in_ram_as_it_must():
    lab = with_mixture(RTX3090, ram=64 * GIB)
    plan = lab.apply(OSS)
    layers, context = int(plan.flag("--n-cpu-moe")), plan["m"]["context"]
    assert plan.flag("--ubatch-size") == "2048" and plan.flag("--n-gpu-layers") == "999" and context == 65536
    assert f"the experts of {layers} of its 36 layers stay in RAM" in reasons(plan) and plan["m"]["ram"] > 35 * GIB
    assert not plan.problems and not lab.plan(OSS).changes.summary
    fewer = {**OSS, "context": context, "args": f"--n-cpu-moe {layers - 1} -ub 2048"}
    assert with_mixture(RTX3090).plan(fewer).problems


@pytest.mark.parametrize(("args", "batch"), [("-b 4096", "2048"), ("-b 1024", "1024"), ("-ub 256", "256")])
def test_its_batch_is_as_large_as_the_users_flags_allow(args, batch):
    assert with_mixture(RTX3090).plan({**OSS, "args": args}).flag("--ubatch-size") == batch


def test_a_fit_that_leaves_anyone_a_useless_context_is_no_whole_fit():
    assert with_mixture(RTX3090, gib=22.9).plan(OSS)["m"]["context"] == 65536
    lab, other = with_mixture(A100), entry("other", "Qwen3-8B")
    lab.apply([other])
    plan = lab.plan([other, {"name": "m", **OSS}])
    assert plan.flag("--n-cpu-moe") and min(plan[name]["context"] for name in ("m", "other")) >= 8192


def test_it_is_refused_where_the_ram_is_too_small_too():
    assert "of RAM" in with_mixture(RTX3090, ram=32 * GIB).plan(OSS).refusal("host")


@pytest.mark.parametrize("args", ["", "--fit on"])
def test_it_takes_all_the_cards_that_help(args):
    plan = with_mixture(RTX4090, RTX5070TI, gib=70).plan({**OSS, "args": args})
    assert plan.cards() == [0, 1] and plan["m"]["ram"] < 48 * GIB


def test_it_leaves_its_neighbour_a_card():
    plan = with_mixture(RTX3090, RTX3090).plan([{"name": "m", **OSS}, entry("other", "Qwen3-8B")])
    assert sorted(plan.cards() + plan.cards("other")) == [0, 1] and plan.flag("--n-cpu-moe")


@pytest.mark.parametrize("args", ["", "--fit on"])
def test_a_whole_fit_wins_on_a_host(args):
    plan = with_mixture(*[RTX3090] * 4).plan({**OSS, "args": args})
    assert len(plan.cards()) >= 3 and plan.flag("--n-cpu-moe") is None and plan["m"]["ram"] < GIB


@pytest.mark.parametrize(("kinds", "tag", "spills"), [([RTX3090] * 2, "Q2_K", False), ([RTX3090], "Q4_K_M", True)])
def test_and_among_quantizations(kinds, tag, spills):
    lab = Lab(cards(*kinds), ram=256 * GIB)
    files = {f"m-{name}.gguf": mixture(gib) for name, gib in {"Q2_K": 38, "Q4_K_M": 60, "Q8_0": 110}.items()}
    lab.hub["org/repo", "main"] = ("a" * 40, files)
    plan = lab.plan({"model": "org/repo:auto"})
    assert plan.flag("--model").endswith(f"m-{tag}.gguf") and bool(plan.flag("--n-cpu-moe")) == spills


def test_and_across_the_lab():
    lab = Hosts(**{f"a{number}": [RTX3090] for number in range(5)}, z=[A6000, RTX3090])
    lab.hub["org/repo", "main"] = ("a" * 40, {"m.gguf": mixture()})
    assert lab.plan([entry("m", "org/repo")]).where == {"m": "z"}


def test_a_dense_model_with_one_slot_speculates_with_its_head():
    lab = Lab(cards(RTX3090))
    plan = lab.apply(DENSE)
    assert (plan.flag("--spec-type"), plan.flag("--parallel")) == ("draft-mtp", "1") and plan["m"]["context"] >= 65536
    assert not lab.plan(DENSE).changes.summary
    assert lab.plan({**DENSE, "speculation": "none"}).flag("--spec-type") is None


@pytest.mark.parametrize(
    ("kinds", "keys"), [([A100], DENSE), ([], DENSE), ([A100], {"model": "/srv/models/Qwen3.6-27B-AWQ"})]
)
def test_with_several_slots_on_the_cpu_and_in_vllm_the_head_lies_idle_and_the_plan_says_so(kinds, keys):
    plan = Lab(cards(*kinds)).plan(keys)
    assert "mtp" not in " ".join(plan["m"]["argv"]) and "`speculation: mtp` uses it" in reasons(plan)


@pytest.mark.parametrize(
    ("keys", "flag", "value"),
    [
        ({**DENSE, "speculation": "mtp"}, "--spec-type", "draft-mtp"),
        ({**LLAMA, "speculation": "N-gram"}, "--spec-type", "ngram-mod"),
        ({"model": "/srv/models/Qwen3.6-27B-AWQ", "speculation": "mtp"}, "--speculative-config", '"method": "mtp"'),
        ({"model": "/srv/models/Qwen3-8B", "speculation": "ngram"}, "--speculative-config", '"method": "ngram"'),
    ],
)
def test_the_key_turns_it_on_and_its_memory_is_planned(keys, flag, value):
    sized = {"context": 8192, "concurrency": 1}
    on, off = (Lab(cards(A100)).plan({**keys, **sized, **more}) for more in ({}, {"speculation": False}))
    needs = [sum(plan["m"]["memory"][part] for part in ("weights", "kv_cache", "overhead")) for plan in (on, off)]
    assert value in on.flag(flag) and off.flag(flag) is None and (needs[0] > needs[1]) == ("mtp" in value)


@pytest.mark.parametrize(
    ("keys", "check", "words"),
    [
        ({**LLAMA, "speculation": "mtp"}, "weights", "no such head"),
        ({**DENSE, "speculation": "none", "args": "--spec-type draft-mtp"}, "input", "clashes with a flag"),
        ({**DENSE, "speculation": "ngram", "draft": LLAMA["model"]}, "input", "clashes with `draft`"),
        ({**DENSE, "speculation": True}, "input", "needs a kind"),
    ],
)
def test_speculation_that_cannot_be(keys, check, words):
    assert words in Lab(cards(A100)).plan(keys).refusal(check)
