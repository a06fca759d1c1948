"""The state of fixed size that a config describes, by the keys of each kind of recurrent layer."""

from __future__ import annotations

from .shape import LinearState, Numbers, section


def config_state(number: Numbers, hidden: int, heads: int, head_width: int) -> LinearState:
    config = number.config
    float32 = "float32" in (config.get("mamba_ssm_dtype"), config.get("mamba_ssm_cache_dtype"))
    if value_heads := number("linear_num_value_heads"):  # the gated delta rule
        key_heads, key_width = number("linear_num_key_heads"), number("linear_key_head_dim")
        inner = value_heads * number("linear_value_head_dim")
        channels, kernel = 2 * key_heads * key_width + inner, number("linear_conv_kernel_dim") or 4
        return LinearState(channels, kernel, inner * key_width, float32, (value_heads, key_heads or 1), delta_rule=True)
    delta = Numbers(section(config, "linear_attn_config"))
    if count := delta("num_heads") or number("linear_num_heads"):  # Kimi's delta attention
        width = delta("head_dim") or number("linear_head_dim")
        kernel = delta("short_conv_kernel_size") or number("linear_conv_kernel_dim") or 4
        return LinearState(3 * count * width, kernel, count * width**2, True, (count,), delta_rule=True)
    if size := number("mamba_d_state", "ssm_state_size", "state_size"):
        return _mamba(number, hidden, size, float32=float32)
    if kernel := number("conv_L_cache"):
        return LinearState(number("conv_dim") or hidden, kernel)
    if number("linear_attn_alpha_factor", "layernorm_linear_attention_alpha", "layer_group_size"):  # lightning
        return LinearState(0, 1, heads * head_width**2, float32, (heads,))
    return LinearState()


def _mamba(number: Numbers, hidden: int, size: int, *, float32: bool) -> LinearState:
    heads = number("mamba_num_heads", "mamba_n_heads", "n_mamba_heads", "num_heads")
    inner = number("mamba_d_ssm") or number("mamba_num_heads") * number("mamba_head_dim", "hidden_size_per_head")
    inner = inner or number("mamba_expand", "expand") * hidden
    groups, kernel = number("mamba_n_groups", "mamba_ngroups", "n_groups"), number("mamba_d_conv", "conv_kernel") or 4
    divided = (heads,) if heads else ()
    return LinearState(inner + 2 * groups * size, kernel, inner * size, float32, divided, groups, 2 * size)
