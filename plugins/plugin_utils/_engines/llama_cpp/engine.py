"""llama.cpp as the planner sees it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from ....module_utils._escaping import DashedValue
from ..._core.cards import Card
from ..._core.engine import Engine
from ..._core.flags import Flag, FlagTable
from ..._core.host import Host
from ..._core.jobs import Install, Job
from ..._core.launch import Launch
from ..._core.layout import Fit
from ..._core.model import Model
from ..._core.problems import GIB, BadInput, Findings
from ..._core.setup import Setup, task_of
from ..._core.toolchain import Toolchain
from ..._core.variant import Capability, Locked, Variant
from .adopt import LlamaCppAdopter
from .command import llama_cpp_flags
from .conversion import conversion_job
from .install import build_job
from .layout import LlamaCppLayout
from .options import OWNED_FLAGS, LlamaCppOptions
from .types import llama_cpp_types
from .variants import VARIANTS


class LlamaCpp(Engine[LlamaCppOptions, LlamaCppLayout]):
    name, title = "llama_cpp", "llama.cpp"
    spellings = ("llama.cpp", "llama-cpp", "llamacpp", "llama cpp", "llama-server")
    variants = VARIANTS
    flags = FlagTable.load(Path(__file__).with_name("flags.json"), abbreviates=False)
    options_type, owned_flags = LlamaCppOptions, OWNED_FLAGS
    splits_freely = True
    adopter = LlamaCppAdopter()

    file_flags = ("--chat-template", "--chat-template-file", "--mmproj", "--lora")
    chat_flags = ("--chat-template-kwargs",)
    stretching_flags = ("--rope-scaling", "--rope-scale", "--override-kv")
    unfollowed_flags = ("--override-tensor", "--models-preset")

    def preference(self, model: Model, cards: Sequence[Card]) -> int:
        return 1  # it runs anything anywhere, if need be after a conversion

    def ranked(self, variants: list[Variant], host: Host) -> list[Variant]:
        """One build for the whole host, where one will do."""
        capabilities = [card.capability for card in host.cards if card.capability]
        return sorted(variants, key=lambda variant: not all(map(variant.runs_on, capabilities)))

    def set_up(
        self, options: LlamaCppOptions, model: Model, capabilities: Sequence[Capability], findings: Findings
    ) -> Setup[LlamaCppOptions]:
        types = llama_cpp_types(options, model, min(capabilities, default=None), findings)
        has_template, embeds = options.has("--chat-template", "--chat-template-file"), options.has("--embeddings")
        task = task_of(model, ranks=options.has("--reranking"), embeds=embeds or None, has_template=has_template)
        return Setup(options, model, types, task)

    def card_counts(self, options: LlamaCppOptions, most: int) -> list[int]:
        if options.value("--split-mode") == "none":
            return [1]
        return [len(options.tensor_split)] if options.tensor_split else list(range(1, most + 1))

    def lay_out(
        self, setup: Setup[LlamaCppOptions], cards: Sequence[Card], host: Host, findings: Findings
    ) -> LlamaCppLayout:
        if len(split := setup.options.tensor_split or cards) != len(cards):
            raise BadInput(f"`tensor-split` has {len(split)} parts for {len(cards)} cards. Make them agree.")
        if len(cards) > 1 and setup.options.value("--split-mode") == "none":
            raise BadInput(f"`split-mode none` uses one card, and it has {len(cards)}. Take one of them out.")
        return LlamaCppLayout(setup, tuple(card.total for card in cards), host.cpu.total)

    def review_long_context(self, options: LlamaCppOptions, facts: str, findings: Findings) -> None:
        findings.warn("memory", f"{facts} llama.cpp takes the memory for all of it and uses only that much.")

    def review_variable(self, name: str, variant: Variant, release: str, findings: Findings) -> None:
        if name.startswith("LLAMA_ARG_"):
            findings.warn("memory", f"The plan does not read `{name}` in `env`. Put its flag in `args` instead.")

    def install(self, variant: Variant, capabilities: Sequence[Capability], toolchain: Toolchain) -> Install:
        if isinstance(variant.source, Locked):
            job = toolchain.from_conda(
                f"Install llama.cpp {variant.version}", variant.source.name, "llama-server", 2 * GIB
            )
        else:
            job = build_job(variant, capabilities, toolchain)
        return Install(f"{job.folder}/bin/llama-server", job)

    def conversion(self, setup: Setup[LlamaCppOptions], toolchain: Toolchain) -> Job | None:
        return None if setup.model.format == "gguf" else conversion_job(setup, toolchain)

    def own_flags(self, layout: LlamaCppLayout, fit: Fit, launch: Launch) -> Iterable[Flag]:
        return llama_cpp_flags(layout, fit, launch)

    def dashed_value(self, flag: str) -> DashedValue:
        """It has no `=`, and takes whatever follows a flag that wants a value."""
        return "unknown" if self.flags.takes.get(flag, "nothing") == "nothing" else "verbatim"
