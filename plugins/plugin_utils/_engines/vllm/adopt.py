"""How people launch vLLM, for `adopt`."""

from __future__ import annotations

import re

from ..._types.flags import FlagTable
from ..base.adopter import Adopter, Cards, CommandLine, LaunchFlags, OfficialImage, whole_number

IDLE_VARIABLES = {
    "VLLM_ATTENTION_BACKEND": " Put `attention-backend` in `args`.",
    "VLLM_USE_V1": "",
    "VLLM_USE_CUSTOM_KERNELS": "",
    "FLASH_ATTENTION_FORCE_TRITON": "",
    "CUDA_AUTO_BOOST": "",
}

_KEY_BY_FLAG = {
    "--max-model-len": "context",
    "--max-num-seqs": "concurrency",
    "--revision": "revision",
    "--dtype": "dtype",
    "--kv-cache-dtype": "kv_cache_dtype",
}


class VllmAdopter(Adopter):
    title, command = "vLLM", ("vllm", "serve")
    default_host, default_port = "0.0.0.0", "8000"

    hint_patterns = python_packages = ("vllm",)
    mention_patterns = (r"\bvllm[\"',\s]+serve", r"vllm\.entrypoints", "vllm-openai")
    question_flags = ("--help=all",)
    telling_flags = ("--model", "--max-model-len", "--tensor-parallel-size", "--served-model-name")
    typical_flags = ("--max-model-len", "--tensor-parallel-size", "--gpu-memory-utilization")

    image_patterns = (r"vllm(?![\w.-]*(router|proxy|ui|exporter|client|gateway|bench))",)
    sure_image_patterns = ("vllm",)
    bare_image_patterns = ("vllm-openai",)

    key_by_flag = _KEY_BY_FLAG
    config_flag = "--config"
    # Its table does not tell these from flags with one value, after which the model may follow.
    list_flag_pattern = r"--(served-model-name|api-key|.*-(modules|patterns|processors|domains|traces|params))"
    file_flag_patterns = (r"--ssl-\w+-?file",)
    adding_flag_patterns = ("--middleware", r"--lora\S*")
    route_flags = ("--root-path",)

    model_is_positional = takes_hub_ids = answers_to_its_model = True
    flags_defaulting_to_model = ("--tokenizer",)

    variable_prefixes = ("VLLM_",)
    setting_prefixes = ("VLLM_", "PYTORCH_")
    idle_variables = IDLE_VARIABLES
    replaced_variables = ("VLLM_USE_MODELSCOPE", "VLLM_CACHE_ROOT")

    def flags_begin(self, call: CommandLine) -> int | None:
        is_named = re.fullmatch(r"vllm(@[\w.]+|==[\w.]+|\.entrypoints\.cli\.main)?", call.program)
        if (is_named or call.is_unknown) and "serve" in call.arguments[:1]:
            return 1
        return 0 if re.fullmatch(r"vllm\.entrypoints(\.openai)?\.api_server", call.program) else None

    def official_image(self, name: str, first_argument: str) -> OfficialImage | None:
        return OfficialImage("/vllm-workspace") if "vllm/vllm-openai" in name else None

    def variable_hazard(self, name: str, table: FlagTable) -> str | None:
        if name.startswith("VLLM_") and name not in table.variables:
            return f"Stock vLLM does not read `{name}`. It is kept, for a fork."
        return None

    def served_names(self, launch: LaunchFlags) -> list[str]:
        names = {flag.name: flag.values for flag in launch.flags()}.get("--served-model-name", ())
        launch.take("--served-model-name")
        return list(names)

    def cards(self, launch: LaunchFlags, visible: list[str] | None) -> Cards:
        cards = [] if launch.text("--device") == "cpu" else visible
        sizes = {f.name: f.values[0] for f in launch.flags() if f.name.endswith("-parallel-size") and f.values}
        count = 1
        for name in ("tensor", "pipeline", "data"):
            count *= min(whole_number(sizes.get(f"--{name}-parallel-size", "")) or 1, 1024)
        if list(sizes) == ["--tensor-parallel-size"] and len(cards or [""] * count) >= count:
            launch.take("--tensor-parallel-size")
        if cards and len(cards) > count and not any("-parallel-" in name for name in launch.unknown_flags):
            launch.remark("hazard", f"It is given {len(cards)} cards, and its flags use {count}.")
            cards = cards[:count]
        return Cards(cards, count)
