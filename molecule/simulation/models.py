"""Real models' dimensions and sizes, over sparse files: true headers, and holes where the weights would be."""

from __future__ import annotations

import json
import struct
from pathlib import Path
from typing import NamedTuple


class File(NamedTuple):
    start: bytes
    size: int


def dense(family, architecture, layers, hidden, intermediate, heads, kv_heads, vocabulary, longest, **more):
    return {
        "model_type": family, "architectures": [architecture], "num_hidden_layers": layers, "hidden_size": hidden,
        "intermediate_size": intermediate, "num_attention_heads": heads, "num_key_value_heads": kv_heads,
        "vocab_size": vocabulary, "max_position_embeddings": longest, "torch_dtype": "bfloat16", **more,
    }  # fmt: skip


def quantized(config, method, **more):
    return {**config, "quantization_config": {"quant_method": method, **more}}


def int4(config, group=128):
    weights = {"num_bits": 4, "type": "int", "group_size": group}
    return quantized(config, "compressed-tensors", config_groups={"group_0": {"weights": weights}})


def hybrid(architecture, layers, hidden, heads, kv_heads, value_heads, **more):
    text = {
        "model_type": "qwen3_5_text", "dtype": "bfloat16", "num_hidden_layers": layers, "hidden_size": hidden,
        "num_attention_heads": heads, "num_key_value_heads": kv_heads, "head_dim": 256, "vocab_size": 248320,
        "max_position_embeddings": 262144, "mtp_num_hidden_layers": 1, "mamba_ssm_dtype": "float32",
        "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * (layers // 4), "linear_conv_kernel_dim": 4,
        "linear_num_key_heads": 16, "linear_key_head_dim": 128, "linear_num_value_heads": value_heads,
        "linear_value_head_dim": 128, **more,
    }  # fmt: skip
    return {"model_type": "qwen3_5", "architectures": [architecture], "text_config": text, "vision_config": {}}


LLAMA_8B = dense("llama", "LlamaForCausalLM", 32, 4096, 14336, 32, 8, 128256, 131072)
QWEN3_8B = dense("qwen3", "Qwen3ForCausalLM", 36, 4096, 12288, 32, 8, 151936, 40960, head_dim=128)
QWEN3_SMALL = dense("qwen3", "Qwen3ForCausalLM", 28, 1024, 3072, 16, 8, 151936, 40960, head_dim=128)
QWEN25_32B = dense("qwen2", "Qwen2ForCausalLM", 64, 5120, 27648, 40, 8, 152064, 32768, torch_dtype="float16")
QWEN25_32B.update(sliding_window=131072, use_sliding_window=False)
QWEN36 = hybrid("Qwen3_5ForConditionalGeneration", 64, 5120, 24, 4, 48, intermediate_size=17408)
QWEN36_MOE = hybrid("Qwen3_5MoeForConditionalGeneration", 40, 2048, 16, 2, 32, moe_intermediate_size=512)
GRANITE = dense("granite", "GraniteForCausalLM", 40, 4096, 12800, 32, 8, 100352, 131072)
GEMMA_1B = dense("gemma3_text", "Gemma3ForCausalLM", 26, 1152, 6912, 4, 1, 262144, 32768, sliding_window=512)
GEMMA_27B = {
    "model_type": "gemma3", "architectures": ["Gemma3ForConditionalGeneration"], "torch_dtype": "bfloat16",
    "text_config": {
        "model_type": "gemma3_text", "num_hidden_layers": 62, "hidden_size": 5376, "intermediate_size": 21504,
        "num_attention_heads": 32, "num_key_value_heads": 16, "head_dim": 128, "sliding_window": 1024,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
}  # fmt: skip
GPT_OSS = dense("gpt_oss", "GptOssForCausalLM", 24, 2880, 2880, 64, 8, 201088, 131072, head_dim=64, torch_dtype=None)
GPT_OSS.update(num_local_experts=32, sliding_window=128, layer_types=["sliding_attention", "full_attention"] * 12)
DEEPSEEK = dense("deepseek_v2", "DeepseekV2ForCausalLM", 27, 2048, 10944, 16, 16, 102400, 163840)
DEEPSEEK.update(kv_lora_rank=512, qk_rope_head_dim=64, moe_intermediate_size=1408)
AWQ = {"method": "awq", "bits": 4, "group_size": 128}

# By name: the config, and the bytes of all weights.
SAFETENSORS = {
    "DeepSeek-R1-Distill-Llama-8B": (LLAMA_8B, 16060522496),
    "DeepSeek-V2-Lite": (DEEPSEEK, 31412968448),
    "Llama-2-13B": (dense("llama", "LlamaForCausalLM", 40, 5120, 13824, 40, 40, 32000, 4096), 26031728640),
    "Qwen2.5-32B-AWQ": (quantized(QWEN25_32B, **AWQ), 19328804864),
    "Qwen3-0.6B": ({**QWEN3_SMALL, "tie_word_embeddings": True}, 1192099840),
    "Qwen3-8B": (QWEN3_8B, 16381470720),
    "Qwen3-8B-FP8": (quantized(QWEN3_8B, "fp8", weight_block_size=[128, 128]), 9436551168),
    "Qwen3.6-27B": (QWEN36, 55562855904),
    "Qwen3.6-27B-AWQ": (quantized(QWEN36, **AWQ), 21852837344),
    "Qwen3.6-35B-A3B": (QWEN36_MOE, 71903645408),
    "gemma-3-1b-it": (GEMMA_1B, 1999771904),
    "gemma-3-27b-it": (GEMMA_27B, 54864813280),
    "gpt-oss-20b": (quantized(GPT_OSS, "mxfp4"), 13761264768),
    "granite-4.1-8b": (GRANITE, 17583185920),
    "granite-4.1-8b-4bit": (int4(GRANITE), int(6.74 * 2**30)),
}  # fmt: skip

QWEN36_GGUF = {
    "block_count": 65, "nextn_predict_layers": 1, "context_length": 262144, "embedding_length": 5120,
    "feed_forward_length": 17408, "attention.head_count": 24, "attention.head_count_kv": 4, "vocab_size": 248320,
    "attention.key_length": 256, "attention.value_length": 256, "full_attention_interval": 4, "ssm.conv_kernel": 4,
    "ssm.state_size": 128, "ssm.group_count": 16, "ssm.inner_size": 6144,
}  # fmt: skip
LLAMA_GGUF = {
    "block_count": 32, "context_length": 131072, "embedding_length": 4096, "feed_forward_length": 14336,
    "attention.head_count": 32, "attention.head_count_kv": 8, "vocab_size": 128256,
}  # fmt: skip
# The sizes of these are the parameters at 4.85 bits each, not those of any published file.
GGUF = {
    "Qwen3.6-27B-Q4_K_M.gguf": ("qwen35", QWEN36_GGUF, int(27.3e9 * 4.85 / 8)),
    "Llama-8B-Q4_K_M.gguf": ("llama", LLAMA_GGUF, int(8.03e9 * 4.85 / 8)),
}


def small(content) -> File:
    data = json.dumps(content).encode()
    return File(data, len(data))


def safetensors_file(tensors: dict[str, tuple[str, int]]) -> File:
    header, offset = {}, 0
    for name, (dtype, size) in tensors.items():
        header[name] = {
            "dtype": dtype,
            "shape": [size // (2 if dtype == "BF16" else 1)],
            "data_offsets": [offset, offset + size],
        }
        offset += size
    text = json.dumps(header).encode()
    return File(struct.pack("<Q", len(text)) + text, 8 + len(text) + offset)


def safetensors_model(config: dict, size: int, *, template: bool = True) -> dict[str, File]:
    """The embedding and the output have their true sizes, and the layers share the rest evenly."""
    text = config.get("text_config", config)
    table = text.get("vocab_size", 262208) * text["hidden_size"] * 2
    tensors = {"model.embed_tokens.weight": ("BF16", table)}
    if not text.get("tie_word_embeddings", "gemma" in text["model_type"]):
        tensors["lm_head.weight"] = ("BF16", table)
    if "text_config" in config:
        tensors["model.visual.blocks.0.weight"] = ("BF16", 880_000_000)
    if text.get("mtp_num_hidden_layers"):
        tensors["mtp.layers.0.weight"] = ("BF16", 600_000_000)
    each = (size - sum(size for _, size in tensors.values())) // text["num_hidden_layers"] // 2 * 2
    dtype = "U8" if "quantization_config" in config else "BF16"
    layers = {f"model.layers.{n}.mlp.weight": (dtype, each) for n in range(text["num_hidden_layers"])}
    shards = {"model-00001-of-00002.safetensors": tensors, "model-00002-of-00002.safetensors": layers}
    return {
        "config.json": small(config),
        "tokenizer_config.json": small({"chat_template": "{{ messages }}"} if template else {}),
        "model.safetensors.index.json": small({"weight_map": {t: name for name in shards for t in shards[name]}}),
        **{name: safetensors_file(content) for name, content in shards.items()},
    }


def adapter(hidden: int, *, rank: int = 8, layers: int = 2, **config) -> dict[str, File]:
    names = [f"base_model.model.model.layers.{n}.self_attn.q_proj.lora_A.weight" for n in range(layers)]
    weights = safetensors_file(dict.fromkeys(names, ("BF16", 2 * hidden)))
    return {"adapter_config.json": small({"r": rank, **config}), "adapter_model.safetensors": weights}


def gguf_file(architecture: str, metadata: dict[str, int], size: int, template: str = "{{ messages }}") -> File:
    table = metadata["vocab_size"] * metadata["embedding_length"] * 5 // 8 // 32 * 32
    each = (size - 2 * table) // metadata["block_count"] // 32 * 32
    tensors = {"token_embd.weight": table, "output.weight": table}
    tensors.update({f"blk.{n}.ffn_up.weight": each for n in range(metadata["block_count"])})
    return gguf_of(architecture, metadata, tensors, {"tokenizer.chat_template": template})


def gguf_of(architecture: str, metadata: dict[str, int], tensors: dict[str, int], strings: dict[str, str]) -> File:
    def text(value: str) -> bytes:
        return struct.pack("<Q", len(value)) + value.encode()

    strings = {"general.architecture": architecture, **strings}
    data = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata) + len(strings))
    data += b"".join(text(key) + struct.pack("<I", 8) + text(value) for key, value in strings.items())
    data += b"".join(text(f"{architecture}.{key}") + struct.pack("<II", 4, value) for key, value in metadata.items())
    offset = 0
    for name, length in tensors.items():
        data += text(name) + struct.pack("<IQIQ", 1, length, 24, offset)  # one dimension, of bytes
        offset += length
    return File(data, len(data) + -len(data) % 32 + offset)


def files_of(name: str) -> dict[str, File]:
    return {name: gguf_file(*GGUF[name])} if name in GGUF else safetensors_model(*SAFETENSORS[name])


def write(folder: Path, files: dict[str, File]) -> Path:
    for name, file in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with open(folder / name, "wb") as output:
            output.write(file.start)
            output.truncate(file.size)
    return folder


def write_all(folder: Path) -> None:
    for name in (*SAFETENSORS, *GGUF):
        write(folder if name in GGUF else folder / name, files_of(name))
