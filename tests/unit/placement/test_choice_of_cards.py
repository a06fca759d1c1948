import pytest
from planning import Lab
from simulation.hardware import A100, GIB, P40, RTX3060, RTX3090, RTX4090, V100, V100_16, cards
from simulation.models import LLAMA_8B

M = "/srv/models/"
SMALL, MEDIUM, TWO_CARDS = M + "Qwen3-0.6B", M + "Qwen3-8B", M + "Llama-2-13B"
LARGE_GGUF = M + "Qwen3.6-27B-Q4_K_M.gguf"


@pytest.mark.parametrize(("model", "count"), [(MEDIUM, 1), (TWO_CARDS, 2), (M + "Qwen3.6-27B", 4)])
def test_the_fewest_cards_that_fit(model, count):
    plan = Lab(cards(*[RTX3090] * 8)).plan({"model": model, "context": 8192})
    assert len(plan.cards()) == count and plan.flag("--pipeline-parallel-size") is None


def test_a_pipeline_only_where_no_tensor_size_fits():
    lab = Lab(cards(*[RTX3090] * 3)).add_model("x", LLAMA_8B, 45 * GIB)
    assert lab.plan({"model": M + "x"}).flag("--pipeline-parallel-size") == "3"
    lab.cards = cards(*[RTX3090] * 4)
    assert lab.plan({"model": M + "x"}).flag("--tensor-parallel-size") == "4"


def test_another_card_before_a_short_context():
    spec = {"model": M + "DeepSeek-R1-Distill-Llama-8B"}
    alone = Lab(cards(RTX3090)).stranger(0, 4.6).plan(spec)
    assert 1024 <= alone["m"]["context"] < 8192 and "Only a context" in alone.warnings("memory")
    assert Lab(cards(RTX3090, RTX3090)).stranger(0, 4.6).stranger(1, 4.6).plan(spec).cards() == [0, 1]


def test_like_cards_go_together():
    assert Lab(cards(RTX4090, RTX3090, V100, RTX3090)).plan({"model": TWO_CARDS, "gpu_count": 2}).cards() == [1, 3]
    assert Lab(cards(RTX4090, V100_16, RTX3090)).plan({"model": TWO_CARDS}).cards() == [0, 2]


@pytest.mark.parametrize(
    ("links", "chosen"),
    [
        ({(1, 3): "nvlink", (0, 2): "switch"}, [1, 3]),
        ({(0, 3): "socket", (1, 2): "switch"}, [1, 2]),
        ({(2, 3): "socket"}, [2, 3]),
    ],
)
def test_the_best_link_wins(links, chosen):
    lab = Lab(cards(*[RTX3090] * 4))
    lab.links = lambda a, b: links.get((a, b), "system")
    assert lab.plan({"model": TWO_CARDS}).cards() == chosen


def test_a_large_host_finds_its_linked_islands():
    lab = Lab([card._replace(nvlink=1 + card.serial % 4) for card in cards(*[RTX3090] * 16)])
    plan = lab.plan([{"name": name, "model": M + "Qwen3.6-27B"} for name in "abcd"])
    assert sorted(plan.cards(name) for name in "abcd") == [list(range(start, 16, 4)) for start in range(4)]


def test_empty_cards_before_shared_ones():
    plan = Lab(cards(*[A100] * 3)).plan([{"name": name, "model": MEDIUM} for name in "abc"])
    assert sorted(plan.cards(name) for name in "abc") == [[0], [1], [2]]


@pytest.mark.parametrize("reserved", [[0], "0", "A100", ["03:00.0"]])
def test_reserved_cards_never(reserved):
    lab = Lab(cards(A100, RTX3060))
    assert lab.plan({"model": SMALL}, llm_reserved_gpus=reserved).cards() == [1]
    lab.plan({"model": MEDIUM}, llm_reserved_gpus=reserved).refusal("memory")
    assert "reserved" in lab.plan({"model": SMALL, "gpus": [0]}, llm_reserved_gpus=reserved).refusal("cards")


def test_the_smallest_card_limits_an_even_split():
    spec = {"model": M + "granite-4.1-8b", "gpus": [0, 1]}
    assert (
        Lab(cards(V100, V100_16)).plan(spec)["m"]["context"] == Lab(cards(V100_16, V100_16)).plan(spec)["m"]["context"]
    )


def test_llama_cpp_is_split_by_size():
    plan = Lab(cards(RTX3060, P40)).plan({"model": LARGE_GGUF, "gpus": [0, 1], "context": 8192})
    small, large = map(int, plan.flag("--tensor-split").split(","))
    assert small + large == 66 and 1.7 < large / small < 2.4
    assert plan.flag("--device") == "CUDA0,CUDA1"


def test_a_gguf_that_is_too_large_is_offered_a_partial_offload_that_fits():
    lab = Lab(cards(RTX3060))
    layers = int(lab.plan({"model": LARGE_GGUF, "context": 8192}).refusal("memory").partition("layers: ")[2][:2])
    assert not lab.plan({"model": LARGE_GGUF, "context": 8192, "args": {"ngl": layers}}).problems
    assert lab.plan({"model": LARGE_GGUF, "context": 8192, "args": {"ngl": layers + 1}}).problems


def test_one_placement_does_not_block_another():
    """Spreading the two large ones, as any one-at-a-time rule would, leaves room for only two of the three others."""
    sizes = {"a": 11, "b": 11, "c": 7, "d": 7, "e": 7}
    plan = Lab(cards(RTX3090, RTX3090)).plan([{"name": n, "model": SMALL, "memory": f"{s}G"} for n, s in sizes.items()])
    assert plan.ok and plan.cards("a") == plan.cards("b") != plan.cards("c")


def test_a_choosy_model_gets_the_card_that_it_needs():
    plan = Lab(cards(RTX3090, V100)).plan([{"name": "a", "model": MEDIUM}, {"name": "b", "model": M + "gpt-oss-20b"}])
    assert (plan.cards("a"), plan.cards("b")) == ([1], [0])


def test_a_host_without_cards_uses_its_cpu_and_ram():
    model = Lab().plan({"model": MEDIUM})["m"]
    assert (model["engine"], model["gpus"], model["cuda"]) == ("llama_cpp", [], None)
    assert "RAM" in Lab(ram=8 * GIB).plan({"model": MEDIUM}).refusal("host")
    assert "no code for the CPU" in Lab().plan({"model": MEDIUM, "engine": "vllm"}).refusal("engine")
    assert "no NVIDIA card" in Lab().plan({"model": MEDIUM, "gpus": [0]}).refusal("cards")


def test_the_table_shows_who_gets_how_much_and_what_will_change():
    text = (
        Lab(cards(RTX3090, P40)).stranger(0, 5.9).plan({"model": SMALL, "memory": "11.3G"}, llm_reserved_gpus=[1]).text
    )
    assert "[########aaaaaaaaaaaaaaaa........]  others 5.9, m 11.8" in text
    assert "reserved" in text and "bfloat16, the model's own type" in text and "- start m" in text
