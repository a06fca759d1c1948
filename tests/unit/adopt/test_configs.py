import pytest
from launches.adopting import part, read

SWAP = """
startPort: 7000
apiKeys: [SECRET]
macros:
  size: 512
  server: >
    /opt/llama-server --port ${PORT} -c ${size}
models:
  "Zed:7b":
    macros: {size: 1024}
    aliases: [gpt-4, {id: other}]
    useModelName: inner
    env: [CUDA_VISIBLE_DEVICES=3]
    cmd: |
      # -m /old.gguf, it's ${gone}
      ${server} \\
      -m "/m/${MODEL_ID}.gguf" --alias inner
  fixed:
    cmd: llama-server --port 9999 -m ${env.DIR}/f.gguf
  boxed:
    cmd: docker run --name x --gpus device=1 -p ${PORT}:8000 vllm/vllm-openai org/b
  speech:
    cmd: whisper-server -m /w.bin
"""


def test_llama_swap_by_its_example_config():
    (zed, fixed, boxed), notes = read(SWAP)
    assert part(zed, "name", "served_names", "model") == ("zed-7b", ["Zed:7b", "gpt-4", "other"], "/m/Zed:7b.gguf")
    assert part(zed, "context", "gpus", "port", "args") == (1024, [3], 7000, {"ctx-size": 1024, "kv-unified": True})
    assert part(fixed, "port", "gpus") == (9999, None) and "`model` depends on $DIR" in notes
    assert part(boxed, "name", "served_names", "gpus", "port") == ("boxed", None, [1], 7001)
    assert "`speech` is left out" in notes and "use the gateway" in notes and "SECRET" not in notes


@pytest.mark.parametrize(
    ("top", "own", "seconds"),
    [("", "", 0), ("", "ttl: 60", 60), ("globalTTL: 300", "", 300), ("globalTTL: 300", "ttl: -1", 300),
     ("globalTTL: 300", "ttl: 0", 0)],
)  # fmt: skip
def test_llama_swaps_models_are_on_demand_with_its_ttl(top, own, seconds):
    (model,), _ = read(f"{top}\nmodels:\n  a:\n    cmd: llama-server -m /a.gguf --port ${{PORT}}\n    {own}")
    assert part(model, "state", "idle_timeout") == ("on_demand", seconds)


def test_one_model_of_llama_swap_and_the_command_that_names_its_config():
    assert read("  one:\n    cmd: llama-server -m /a.gguf --port ${PORT}")[0][0]["name"] == "one"
    assert len(read("llama-swap -config /etc/s.yaml", s_yaml=SWAP)[0]) == 3


def test_vllms_config_alone():
    text = "model: org/m\nserved_model_name: [a, b]\ntensor-parallel-size: 2\nseed:\nhf-overrides: {x: 1}"
    (model,), _ = read(text)
    assert part(model, "model", "served_names", "gpu_count") == ("org/m", ["a", "b"], 2)
    assert model["args"] == {"hf-overrides": {"x": 1}}


def test_the_command_line_wins_over_vllms_config():
    config = "model: /old\nseed: 1\nenable-prefix-caching: true"
    (model,), _ = read("vllm serve /new --no-enable-prefix-caching --config c.yaml", c_yaml=config)
    assert part(model, "model", "args") == ("/new", {"seed": 1, "no-enable-prefix-caching": True})


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("-hf o/tiny-IQ4_XS-GGUF", "o/tiny-IQ4_XS-GGUF:IQ4_XS"),
        ("-hf o/Qwen3-GGUF", "o/Qwen3-GGUF:Q4_K_M"),
        ("-hf o/r:Q8_0 -m r-Q5_0.gguf", "o/r:Q8_0"),
        ("-hf o/r -m r-Q5_0.gguf", "o/r:Q5_0"),
        ("-mu https://huggingface.co/o/r/resolve/main/r.Q6_K.gguf", "o/r:Q6_K"),
    ],
)
def test_the_quantization_comes_from_where_it_is_named(flags, model):
    assert part(read(f"llama-server {flags}")[0][0], "model", "args") == (model, None)


def test_llama_servers_router_is_noted():
    assert "a router for several models" in read("llama-server --models-dir /m")[1]
