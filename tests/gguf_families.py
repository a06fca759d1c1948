"""Headers of GGUF files with the dimensions of published models. A tensor's dimensions are as llama.cpp lists them."""

import gguf
import numpy
from gpu import random_models


def _attention(width, heads, kv_heads, head):
    keys = [width, kv_heads * head]
    return {"attn_q": [width, heads * head], "attn_k": keys, "attn_v": keys, "attn_output": [heads * head, width]}


def _feed_forward(width, inner, suffix="", *experts):
    sizes = {"gate": [width, inner], "up": [width, inner], "down": [inner, width]}
    return {f"ffn_{name}{suffix}": [*size, *experts] for name, size in sizes.items()}


def _norms(width, *names):
    return {name: [width] for name in names}


def _with_biases(tensors):
    return tensors | {f"{name}.bias": size[1:] or size for name, size in tensors.items()}


def _keys(layers, width, inner, heads, kv_heads, vocabulary, **more):
    return {
        "block_count": layers, "context_length": 32768, "embedding_length": width, "feed_forward_length": inner,
        "attention.head_count": heads, "attention.head_count_kv": kv_heads, "vocab_size": vocabulary,
        "attention.layer_norm_rms_epsilon": 1e-5, "attention.layer_norm_epsilon": 1e-5,
        **{key.replace("__", "."): value for key, value in more.items()},
    }  # fmt: skip


def _ends(width, vocabulary, *names):
    return {"output_norm": [width], **{name: [width, vocabulary] for name in ("token_embd", *names)}}


def _qwen2():
    layer = _attention(3584, 28, 4, 128) | _feed_forward(3584, 18944) | _norms(3584, "attn_norm", "ffn_norm")
    return _keys(28, 3584, 18944, 28, 4, 152064), _ends(3584, 152064, "output"), lambda _: layer


def _gemma2():
    norms = _norms(3584, "attn_norm", "ffn_norm", "post_attention_norm", "post_ffw_norm")
    keys = _keys(42, 3584, 14336, 16, 8, 256000, attention__key_length=256, attention__value_length=256)
    return keys, _ends(3584, 256000), lambda _: _attention(3584, 16, 8, 256) | _feed_forward(3584, 14336) | norms


def _gpt_oss():
    keys = _keys(24, 2880, 2880, 64, 8, 201088, attention__key_length=64, attention__value_length=64)
    keys |= {"attention.sliding_window": 128, "expert_count": 32, "expert_used_count": 4}
    layer = _attention(2880, 64, 8, 64) | _feed_forward(2880, 2880, "_exps", 32) | {"ffn_gate_inp": [2880, 32]}
    layer = _with_biases(layer) | _norms(2880, "attn_norm", "post_attention_norm") | {"attn_sinks": [64]}
    return keys | {"expert_feed_forward_length": 2880}, _ends(2880, 201088, "output"), lambda _: layer


def _deepseek2():
    keys = _keys(27, 2048, 10944, 16, 1, 102400, attention__key_length=576, attention__value_length=512)
    keys |= {"attention.key_length_mla": 192, "attention.value_length_mla": 128, "attention.kv_lora_rank": 512}
    keys |= {"rope.dimension_count": 64, "leading_dense_block_count": 1, "expert_feed_forward_length": 1408}
    keys |= {"expert_count": 64, "expert_used_count": 6, "expert_shared_count": 2, "expert_weights_scale": 1.0}
    latent = {"attn_q": [2048, 16 * 192], "attn_kv_a_mqa": [2048, 576], "attn_kv_a_norm": [512]}
    latent |= {"attn_k_b": [128, 512, 16], "attn_v_b": [512, 128, 16], "attn_output": [2048, 2048]}
    latent |= _norms(2048, "attn_norm", "ffn_norm")
    experts = (
        _feed_forward(2048, 1408, "_exps", 64) | _feed_forward(2048, 2816, "_shexp") | {"ffn_gate_inp": [2048, 64]}
    )
    return keys, _ends(2048, 102400, "output"), lambda n: latent | (experts if n else _feed_forward(2048, 10944))


def _mamba2():
    keys = _keys(64, 4096, 0, 128, 0, 32768, ssm__conv_kernel=4, ssm__inner_size=8192, ssm__state_size=128)
    layer = {"attn_norm": [4096], "ssm_in": [4096, 18560], "ssm_conv1d": [4, 10240], "ssm_conv1d.bias": [10240]}
    layer |= {
        "ssm_dt.bias": [128],
        "ssm_a.": [1, 128],
        "ssm_d.": [1, 128],
        "ssm_norm": [1024, 8],
        "ssm_out": [8192, 4096],
    }
    return keys | {"ssm.time_step_rank": 128, "ssm.group_count": 8}, _ends(4096, 32768, "output"), lambda _: layer


def _bert():
    keys = _keys(24, 1024, 4096, 16, 16, 250002, context_length=8192, attention__causal=False, pooling_type=2)
    layer = _attention(1024, 16, 16, 64) | {"ffn_up": [1024, 4096], "ffn_down": [4096, 1024]}
    layer = _with_biases(layer | _norms(1024, "attn_output_norm", "layer_output_norm"))
    ends = {"token_embd": [1024, 250002], "position_embd": [1024, 8192], **_with_biases({"token_embd_norm": [1024]})}
    return keys, ends, lambda _: layer


_OTHERS = {
    "qwen2": _qwen2,
    "gemma2": _gemma2,
    "gpt-oss": _gpt_oss,
    "deepseek2": _deepseek2,
    "mamba2": _mamba2,
    "bert": _bert,
}
FAMILIES = [*(name for name in random_models.SHAPES if name != "tiny"), *_OTHERS]


def write(path, family):
    """A sparse file."""
    if family in random_models.SHAPES:
        start, size = random_models.header(random_models.SHAPES[family])
        path.write_bytes(start)
    else:
        size = _write_header(path, family, *_OTHERS[family]())
    with open(path, "ab") as file:
        file.truncate(size)


def _write_header(path, family, keys, ends, layer):
    writer, total = gguf.GGUFWriter(path, family), 0
    for key, value in keys.items():
        {int: writer.add_uint32, float: writer.add_float32, bool: writer.add_bool}[type(value)](
            f"{family}.{key}", value
        )
    writer.add_tokenizer_model("none")
    writer.add_token_type_count(1)
    layers = {f"blk.{n}.{name}": size for n in range(keys["block_count"]) for name, size in layer(n).items()}
    for name, size in (ends | layers).items():
        whole = name if name.endswith(".bias") else name.removesuffix(".") if name.endswith(".") else f"{name}.weight"
        plain = len(size) == 1 or any(part in name for part in ("bias", "norm", "conv", "ssm_a", "ssm_d", "gate_inp"))
        kind = numpy.dtype("float32" if plain else "float16")
        length = int(numpy.prod(size)) * kind.itemsize
        writer.add_tensor_info(whole, size[::-1], kind, length)
        total += length + -length % 32
    for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_ti_data_to_file, writer.close):
        step()
    return path.stat().st_size + -path.stat().st_size % 32 + total
