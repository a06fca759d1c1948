"""Sparse files in the shapes of large GGUF models, and cards that only some tests need."""

from simulation import models
from simulation.hardware import GIB, Kind

# Their memory is rounded.
PRO_6000 = Kind("NVIDIA RTX PRO 6000 Blackwell", "12.0", 97887, 640)
RTX5070TI = Kind("NVIDIA GeForce RTX 5070 Ti", "12.0", 16303, 400)
A4000 = Kind("NVIDIA RTX A4000", "8.6", 16376, 400)
H200 = Kind("NVIDIA H200", "9.0", 143771, 620)
GPT_OSS_120B = {
    "block_count": 36, "context_length": 131072, "embedding_length": 2880, "feed_forward_length": 2880,
    "expert_feed_forward_length": 2880, "attention.head_count": 64, "attention.head_count_kv": 8, "vocab_size": 201088,
    "attention.key_length": 64, "attention.value_length": 64, "attention.sliding_window": 128, "expert_count": 128,
    "expert_used_count": 4,
}  # fmt: skip


def mixture(gib=59.0):
    """gpt-oss-120b, which has 2 GiB outside its experts."""
    tensors = {"token_embd.weight": 587 * 2**20, "output.weight": 587 * 2**20}
    for layer in range(36):
        tensors[f"blk.{layer}.attn_q.weight"] = 27 * 2**20
        each = int((gib - 2.1) * GIB) // 108 // 32 * 32
        tensors |= {f"blk.{layer}.ffn_{part}_exps.weight": each for part in ("up", "gate", "down")}
    return models.gguf_of("gpt-oss", GPT_OSS_120B, tensors, {"tokenizer.chat_template": "{{ messages }}"})


def projector(width, size=2**20, kind="vision"):
    metadata = {f"{kind}.projection_dim": width, f"has_{kind}_encoder": 1}
    return models.gguf_of("clip", metadata, {"mm.0.weight": size}, {})
