"""How people launch llama.cpp, for `adopt`."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..._types.flags import Flag, FlagTable
from ..base.adopter import Adopter, Cards, CommandLine, GgufFlags, LaunchFlags, OfficialImage, whole_number
from .tuning import SLOTS

_KEY_BY_FLAG = {"--parallel": "concurrency"}
# Its variables that are not named after their flags.
_FLAG_NAMES = {
    "batch": "batch-size", "ubatch": "ubatch-size", "dio": "direct-io", "rope_scaling_type": "rope-scaling",
    "static_path": "path", "endpoint_metrics": "metrics", "endpoint_props": "props", "endpoint_slots": "slots",
    "think": "reasoning-format", "think_budget": "reasoning-budget", "think_budget_message": "reasoning-budget-message",
    "spec_draft_cache_type_k": "spec-draft-type-k", "spec_draft_cache_type_v": "spec-draft-type-v",
    "spec_draft_hf_repo": "spec-draft-hf", "checkpoint_every_nt": "checkpoint-every-n-tokens",
}  # fmt: skip


class LlamaCppAdopter(Adopter):
    title, command = "llama-server", ("llama-server",)
    default_host, default_port = "127.0.0.1", "8080"

    hint_patterns = ("llama",)
    mention_patterns = ("llama-server", r"llama\.cpp:")
    python_packages = ("llama_cpp",)
    question_flags = ("--list-devices",)
    telling_flags = ("--model", "-m", "-hf", "--hf-repo")
    typical_flags = ("--ctx-size", "-ngl")
    weights_suffixes = (".gguf",)

    image_patterns = (r"llama[._-]?(cpp(?![._-]?python)|server)",)
    sure_image_patterns = ("cpp-server",)
    bare_image_patterns = (r"/llama\.cpp(?=:)",)

    key_by_flag = _KEY_BY_FLAG
    file_flag_patterns = (r"--(mmproj|model-draft|lora|chat-template-file|grammar-file|slot-save-path|ssl-\w+-?file)",)
    adding_flag_patterns = (r"--(override-(kv|tensor)\S*|lora\S*|logit-bias|dry-sequence-breaker|control-vector\S*)",)
    route_flags = ("--api-prefix",)

    gguf_flags = GgufFlags(url="--model-url", repository="--hf-repo", file="--hf-file", default_quantization="Q4_K_M")
    router_flags = ("--models-dir", "--models-preset")

    variable_prefixes = ("GGML_", "LLAMA_")
    setting_prefixes = ("GGML_", "LLAMA_A")  # scripts have names of their own, such as LLAMA_DIR
    flag_prefixes = ("LLAMA_ARG_",)

    def flags_begin(self, call: CommandLine) -> int | None:
        return 0 if re.fullmatch(r"llama-server(\.exe)?", call.program) and not call.may_be_a_value else None

    def may_start(self, call: CommandLine) -> bool:
        """Under its old name, or behind a variable."""
        has_flags = any(word.startswith("-") for word in call.arguments[:1])
        return call.program == "server" or (call.program.startswith("$") and has_flags)

    def official_image(self, name: str, first_argument: str) -> OfficialImage | None:
        if not (found := re.search(r"(?:ggml-org|ggerganov)/llama\.cpp:(server|full|light)(-[a-z]{3,})?", name)):
            return None
        kind, backend = found.groups()
        if kind == "server":
            return OfficialImage("/app", {"LLAMA_ARG_HOST": "0.0.0.0"}, cpu_only=not backend)
        serves = kind == "full" and self.selects_server(name, first_argument)
        return OfficialImage("/app", cpu_only=not backend, serves=serves)

    def selects_server(self, image: str, first_argument: str) -> bool:
        return first_argument == "--server" or (first_argument == "-s" and "full" in image)  # else `-s` is the seed

    def flag_of_variable(self, name: str, value: str, table: FlagTable) -> Flag | None:
        stem = name.removeprefix("LLAMA_ARG_").lower()
        for flag in map(table.long_name, (_FLAG_NAMES.get(stem, stem), stem.removeprefix("n_"))):
            if flag in table.takes:
                # Its being there says no, whatever its value.
                return Flag(flag, () if stem.startswith("no_") and flag != "--no-host" else (value,))
        return None

    def served_names(self, launch: LaunchFlags) -> list[str]:
        aliases = [value for flag in launch.flags() if flag.name == "--alias" for value in flag.values]
        launch.take("--alias")
        return re.split(r"\s*,\s*", ",".join(aliases)) if aliases else []

    def cards(self, launch: LaunchFlags, visible: list[str] | None) -> Cards:
        cards = visible
        if (devices := launch.text("--device")) is not None:
            numbers = list(map(int, re.findall(r"CUDA([0-9]{1,3})", devices)))
            if numbers or devices == "none":
                cards = [visible[n] if visible and n < len(visible) else str(n) for n in numbers]
            launch.remark("hazard", "`--device` counts as CUDA does, and `gpus` as nvidia-smi does. Check it.")
        return Cards(_in_bus_order(launch, cards))

    def derived_keys(self, launch: LaunchFlags, keys: Mapping[str, object]) -> dict[str, object]:
        derived: dict[str, object] = {}
        given, slots = {flag.name: flag.values for flag in launch.flags()}, keys.get("concurrency")
        total = whole_number("".join(given.get("--ctx-size", "")))
        if slots in (None, "auto", "-1", -1) and "--parallel" not in launch.unknown_flags:
            derived["concurrency"] = SLOTS
            launch.take("--no-kv-unified")  # which the server overrides then
            if total:
                derived["context"] = total
                launch.add_switch("--kv-unified")
                launch.remark("changed", "Without `--parallel`, it had four slots that share one cache. They are kept.")
            elif total == 0:
                launch.take("--ctx-size")
        elif "--kv-unified" not in given and total is not None:
            launch.take("--ctx-size")
            derived["context"] = total // (slots if isinstance(slots, int) and slots else 1) or None
            if slots not in (None, 1):
                launch.remark("changed", "`context` is for one request, and `-c` was for all slots together.")
        if given.get("--cache-type-k") == given.get("--cache-type-v"):
            derived["kv_cache_dtype"] = launch.text("--cache-type-k")
            launch.take("--cache-type-v")
        return derived


def _in_bus_order(launch: LaunchFlags, cards: list[str] | None) -> list[str] | None:
    """Our units count cards in bus order, and llama.cpp's flags go by their place in the list."""
    given = {flag.name: flag.values[0] for flag in launch.flags() if flag.values}
    if cards != [] and given.get("--split-mode") == "none":
        main = launch.text("--main-gpu") or "0"
        if not cards:
            launch.remark("hazard", "Its one card was counted as CUDA does, fastest first. Check `gpus`.")
        return [cards[at] if cards and (at := whole_number(main)) is not None and at < len(cards) else main]
    if not cards or None in map(whole_number, cards) or cards == (ordered := sorted(cards, key=int)):
        return cards
    if (split := given.get("--tensor-split")) and len(parts := re.split("[,/]", split)) == len(cards):
        launch.set_text("--tensor-split", ",".join(parts[cards.index(card)] for card in ordered))
    launch.remark("changed", "The cards, and a split, are put in bus order. Check flags that name one.")
    return ordered
