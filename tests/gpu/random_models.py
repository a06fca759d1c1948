"""GGUF files with the dimensions of published models, and random weights."""

import math
import random
import struct
from typing import NamedTuple

# Each type's number in GGUF, and the elements and bytes of one block.
TYPES = {"f32": (0, 1, 4), "f16": (1, 1, 2), "q4_k": (12, 256, 144), "q6_k": (14, 256, 210)}
STATE, GROUPS, VALUE_HEADS = 128, 16, 48  # of a linear layer


class Shape(NamedTuple):
    architecture: str
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    head: int
    vocabulary: int
    types: tuple = ("q4_k", "q6_k")  # of the layers, and of the embedding and the output
    tied: bool = False
    experts: int = 0
    context: int = 131072
    has_head: bool = False  # for speculation, as a further layer


SHAPES = {
    "tiny": Shape("llama", 2, 256, 256, 4, 2, 64, 1024),
    "llama-3b-f16": Shape("llama", 28, 3072, 8192, 24, 8, 128, 128256, types=("f16", "f16"), tied=True),
    "llama-8b": Shape("llama", 32, 4096, 14336, 32, 8, 128, 128256),
    "gemma3-12b": Shape("gemma3", 48, 3840, 15360, 16, 8, 256, 262208, tied=True),
    "qwen3.6-27b": Shape("qwen35", 64, 5120, 17408, 24, 4, 256, 248320),
    "qwen3-30b-a3b": Shape("qwen3moe", 48, 2048, 768, 32, 4, 128, 151936, experts=128),
}


def _metadata(shape):
    numbers = {
        "block_count": shape.layers, "context_length": shape.context, "embedding_length": shape.width,
        "feed_forward_length": shape.feed_forward, "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads, "attention.key_length": shape.head,
        "attention.value_length": shape.head, "attention.layer_norm_rms_epsilon": 1e-5,
    }  # fmt: skip
    own = {
        "llama": {"rope.dimension_count": shape.head},
        "gemma3": {"attention.sliding_window": 1024},
        "qwen3moe": {
            "expert_count": shape.experts, "expert_used_count": 8, "expert_feed_forward_length": shape.feed_forward,
            "feed_forward_length": 3 * shape.width,
        },
        "qwen35": {
            "ssm.conv_kernel": 4, "ssm.inner_size": STATE * VALUE_HEADS, "ssm.state_size": STATE,
            "ssm.time_step_rank": VALUE_HEADS, "ssm.group_count": GROUPS, "full_attention_interval": 4,
            "rope.dimension_count": 64, "rope.dimension_sections": [11, 11, 10, 0],
        },
    }[shape.architecture]  # fmt: skip
    if shape.has_head:
        own.update(block_count=shape.layers + 1, nextn_predict_layers=1)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    return {
        "general.architecture": shape.architecture,
        **{f"{shape.architecture}.{key}": value for key, value in {**numbers, **own}.items()},
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens + [f"w{number}" for number in range(len(tokens), shape.vocabulary)],
        "tokenizer.ggml.token_type": [2, 3, 3] + [1] * (shape.vocabulary - 3),  # no raw bytes, so all answers are text
    }


def _layer(shape, number):
    """The dimensions of each tensor, as llama.cpp lists them."""
    kind, width, inner = shape.architecture, shape.width, shape.feed_forward
    norms = {"gemma3": ["ffn_norm", "post_attention_norm", "post_ffw_norm"], "qwen35": ["post_attention_norm"]}
    found = {name: [width] for name in ["attn_norm", *norms.get(kind, ["ffn_norm"])]}
    for name, size in {"gate": [width, inner], "up": [width, inner], "down": [inner, width]}.items():
        found.update({f"ffn_{name}_exps": [*size, shape.experts]} if shape.experts else {f"ffn_{name}": size})
    if shape.experts:
        found["ffn_gate_inp"] = [width, shape.experts]
    unweighted = {}
    if number == shape.layers:
        found.update({"nextn.eh_proj": [2 * width, width], "nextn.enorm": [width], "nextn.hnorm": [width]})
    if kind == "qwen35" and (number + 1) % 4 and number < shape.layers:
        values, channels = STATE * VALUE_HEADS, STATE * (2 * GROUPS + VALUE_HEADS)
        found.update(attn_qkv=[width, channels], attn_gate=[width, values], ssm_out=[values, width], ssm_norm=[STATE])
        found.update(ssm_conv1d=[4, channels], ssm_beta=[width, VALUE_HEADS], ssm_alpha=[width, VALUE_HEADS])
        unweighted = {"ssm_dt.bias": [VALUE_HEADS], "ssm_a": [VALUE_HEADS]}
    else:
        queries, keys = shape.heads * shape.head, shape.kv_heads * shape.head
        found.update(attn_q=[width, queries * (2 if kind == "qwen35" else 1)], attn_output=[queries, width])
        found.update(attn_k=[width, keys], attn_v=[width, keys])
        if kind != "llama":
            found.update(attn_q_norm=[shape.head], attn_k_norm=[shape.head])
    return {**{f"{name}.weight": size for name, size in found.items()}, **unweighted}


def _tensors(shape):
    for name in ["token_embd"] if shape.tied else ["token_embd", "output"]:
        yield f"{name}.weight", [shape.width, shape.vocabulary], shape.types[1]
    yield "output_norm.weight", [shape.width], "f32"
    for number in range(shape.layers + shape.has_head):
        for name, size in _layer(shape, number).items():
            plain = len(size) == 1 or name.startswith(("ssm_conv1d", "ffn_gate_inp"))
            yield f"blk.{number}.{name}", size, "f32" if plain else shape.types[0]


def _projector(width):
    """Its metadata and tensors: Gemma 3's kind, with one narrow layer."""
    numbers = {"image_size": 32, "patch_size": 4, "embedding_length": 64, "feed_forward_length": 128, "block_count": 1}
    numbers.update({"projection_dim": width, "attention.head_count": 2, "attention.layer_norm_epsilon": 1e-6})
    numbers.update(image_mean=[0.5] * 3, image_std=[0.5] * 3)
    metadata = {"general.architecture": "clip", "clip.projector_type": "gemma3", "clip.has_vision_encoder": True}
    sizes = {"v.patch_embd": [4, 4, 3, 64], "v.position_embd": [64, 64], "mm.input_projection": [width, 64]}
    sizes.update({f"v.blk.0.attn_{part}": [64, 64] for part in ("q", "k", "v", "out")})
    sizes.update({"v.blk.0.ffn_up": [64, 128], "v.blk.0.ffn_down": [128, 64]})
    sizes.update({name: [64] for name in ("v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln", "mm.soft_emb_norm")})
    tensors = [(f"{name}.weight", size, "f32") for name, size in sizes.items()]
    return {**metadata, **{f"clip.vision.{key}": value for key, value in numbers.items()}}, tensors


def _noise(kind, chance):
    """A prime number of blocks, so that variants seldom repeat. The weights are about 0.02 around zero."""
    if kind in ("f32", "f16"):
        return struct.pack(f"<262139{'f' if kind == 'f32' else 'e'}", *(chance.gauss(0, 0.02) for _ in range(262139)))
    if kind == "q4_k":  # a scale and an offset, the same factors for all its parts, and the weights
        head = struct.pack("<ee", 0.004, 0.03) + bytes([1] * 8 + [0x11] * 4)
        return b"".join(head + chance.randbytes(128) for _ in range(65521))
    return b"".join(chance.randbytes(192) + bytes([1] * 16) + struct.pack("<e", 0.001) for _ in range(65521))


def _encoded(value):
    """Its type's number, and its bytes."""
    if isinstance(value, list):
        items = list(map(_encoded, value))
        return 9, struct.pack("<IQ", 5 if items[0][0] == 4 else items[0][0], len(items)) + b"".join(i[1] for i in items)
    if isinstance(value, bool):
        return 7, bytes([value])
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value)) + value.encode()
    return (6, struct.pack("<f", value)) if isinstance(value, float) else (4, struct.pack("<I", value))


def _length(size, kind):
    return math.prod(size) // TYPES[kind][1] * TYPES[kind][2]


def header(shape):
    """All that comes before the weights, and the size of the whole file."""
    return _header(_metadata(shape), list(_tensors(shape)))


def _header(metadata, tensors):
    offset = 0
    start = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
    for key, value in metadata.items():
        number, data = _encoded(value)
        start += _encoded(key)[1] + struct.pack("<I", number) + data
    entries = []
    for name, size, kind in tensors:
        offset += -offset % 32
        entries += [_encoded(name)[1], struct.pack(f"<I{len(size)}QIQ", len(size), *size, TYPES[kind][0], offset)]
        offset += _length(size, kind)
    start += b"".join(entries)
    return start, len(start) + -len(start) % 32 + offset


def write(path, shape, template=None):
    metadata = {**_metadata(shape), **({"tokenizer.chat_template": template} if template else {})}
    _write(path, metadata, list(_tensors(shape)), shape.types)


def write_projector(path, shape):
    _write(path, *_projector(shape.width), ())


def _write(path, metadata, tensors, types):
    chance = random.Random(0)
    noise = {kind: memoryview(_noise(kind, chance)) for kind in ("f32", *dict.fromkeys(types))}
    with open(path, "wb") as file:
        file.write(_header(metadata, tensors)[0])
        for name, size, kind in tensors:
            file.write(bytes(-file.tell() % 32))
            if len(size) == 1:  # ssm_a is a decay, and must be negative
                file.write(struct.pack("<f", -1 if name.endswith("ssm_a") else 1) * size[0])
                continue
            left, start = _length(size, kind), chance.randrange(65521) * TYPES[kind][2]
            while left:
                left, start = left - file.write(noise[kind][start : start + left]), 0
