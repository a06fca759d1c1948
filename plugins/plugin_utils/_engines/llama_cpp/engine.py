"""llama.cpp as the planner sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ....module_utils._system.escaping import DashedValue
from ..._install.jobs import Install, Job
from ..._install.toolchain import Toolchain
from ..._model.model import Model
from ..._types.cards import Card
from ..._types.flags import Flag, FlagTable
from ..._types.host import Host
from ..._types.problems import BadInput, Findings, Refusal
from ..._types.variant import Capability, LockFile, Variant
from ..base.chat import Chat
from ..base.companions import Companions
from ..base.engine import Engine
from ..base.launch import Launch
from ..base.layout import Fit
from ..base.setup import Setup
from .adopt import LlamaCppAdopter
from .chat import with_parsers
from .command import llama_cpp_flags
from .companions import adapters_in, check_companions, draft_in, with_paths
from .conversion import conversion_job, projector_job
from .install import build_job, package_job
from .layout import LlamaCppLayout
from .media import proxy_environment, review_fetching
from .options import OWNED_FLAGS, LlamaCppOptions
from .projector import check_projector, is_to_convert, media_with
from .speculation import has_head
from .splitting import check_split_mode
from .support import architecture_of, as_loaded, check_support
from .tasks import judges_relevance, task_of, with_pooling
from .tuning import TunedLayout
from .types import llama_cpp_types
from .variants import NATIVE, PACKAGED, VARIANTS, LlamaCppVariant

if TYPE_CHECKING:
    from ....module_utils._contract.tuning import Use
    from ..base.candidates import Parameter

_SLOW = f"this build uses no AVX; `variant: {NATIVE.name}` builds one that is several times as fast"
_OPTIONAL = ("--offline", "--metrics", "--device", "--alias", "--flash-attn", "--spec-type", "--spec-draft-device")


class LlamaCpp(Engine[LlamaCppOptions, LlamaCppLayout]):
    name, title = "llama_cpp", "llama.cpp"
    spellings = ("llama.cpp", "llama-cpp", "llamacpp", "llama cpp", "llama-server")
    variants = VARIANTS
    flags = FlagTable.load(Path(__file__).with_name("flags.json"), abbreviates=False)
    options_type, owned_flags = LlamaCppOptions, OWNED_FLAGS
    splits_freely = True
    adopter = LlamaCppAdopter()

    smaller_cache = "q8_0"
    file_flags = ("--chat-template", "--chat-template-file", "--mmproj")
    sleep_flags = ("--sleep-idle-seconds",)
    chat_flags = ("--chat-template-kwargs",)
    stretching_flags = ("--rope-scaling", "--rope-scale", "--override-kv")
    unfollowed_flags = ("--models-preset",)

    def with_own_keys(self, variant: LlamaCppVariant, entries: Mapping[str, object]) -> Variant:
        is_ours = any(variant.source == ours.source for ours in VARIANTS)  # of another release, we know neither
        return replace(variant, limits_prompt_cache=is_ours, support_recorded=is_ours)

    def preference(self, model: Model, cards: Sequence[Card]) -> int:
        return 1  # it runs anything anywhere, if need be after a conversion

    def ranked(self, variants: list[Variant], host: Host) -> list[Variant]:
        """One build for the whole host, where one will do. A `cpu` that the user has changed stays the default."""
        capabilities = [card.capability for card in host.cards if card.capability]
        ranked = sorted(variants, key=lambda variant: variant.name != PACKAGED.name or variant is PACKAGED)
        return sorted(ranked, key=lambda variant: not all(map(variant.runs_on, capabilities)))

    def from_bundle(
        self, variants: list[LlamaCppVariant], toolchain: Toolchain, is_there: Callable[[Job], bool]
    ) -> list[Variant]:
        build, package = build_job(NATIVE, (), toolchain), package_job(PACKAGED, toolchain)
        if is_there(build) or not is_there(package):
            return [*variants]
        wanted = [] if package.folder in toolchain.finished else [*build.runs_from, build]  # told only the first time
        lacks = tuple(download for job in wanted for download in job.downloads)
        return [replace(variant, lacks=lacks) if variant is PACKAGED else variant for variant in variants]

    def companions_in(self, flags: Sequence[Flag]) -> list[str]:
        return [*adapters_in(flags), *filter(None, [draft_in(flags)])]

    def set_up(
        self,
        options: LlamaCppOptions,
        model: Model,
        companions: Companions,
        capabilities: Sequence[Capability],
        findings: Findings,
    ) -> Setup[LlamaCppOptions]:
        if options.spec.variant and options.variant.lacks:
            options = replace(options, variant=replace(options.variant, lacks=()))
        check_support(options.variant, model, "The model", findings)
        if companions.draft:
            check_support(options.variant, companions.draft, "The draft", findings)
        check_projector(options, model, findings)
        model = as_loaded(model)
        task = task_of(options, model, findings)
        check_companions(options.spec, model, companions, findings)
        types = llama_cpp_types(options, model, min(capabilities, default=None), findings)
        options, chat = with_parsers(options, model)
        return Setup(
            with_pooling(options, model, task),
            model,
            types,
            task,
            reasons=(_SLOW,) if options.variant.source == PACKAGED.source else (),
            judges_relevance=judges_relevance(model, task),
            chat=chat if task == "chat" else Chat(),
            media=media_with(options, model),
        )

    def has_head(self, model: Model) -> bool:
        return has_head(model)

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
        if beyond := [one.card for one in setup.options.overrides if (one.card or 0) >= len(cards)]:
            raise Refusal(
                "cards", f"`override-tensor` names CUDA{beyond[0]}, and it has {len(cards)} cards. Make them agree."
            )
        check_split_mode(setup, findings)
        return TunedLayout(setup, tuple(card.total for card in cards), host.cpu.total)

    def review(self, setup: Setup[LlamaCppOptions], findings: Findings) -> None:
        options, model = setup.options, setup.model
        review_fetching(setup, findings)
        if options.has("--mmproj-url"):
            findings.refuse(
                "weights", "The engine runs offline. Download the file of `mmproj-url`, and name it as `mmproj`."
            )
        elif model.idle_projector and not options.has("--mmproj", "--no-mmproj"):
            path = f"{model.folder}/{model.idle_projector}"
            findings.warn(
                "weights",
                f"A projector lies unused beside it. To read images, put `mmproj: {path}` in `args`. "
                "To do without, put `no-mmproj: true` there.",
            )
        if options.fits_itself and options.variant.cuda:
            findings.warn(
                "memory",
                "With `fit: on`, llama.cpp fills what is free on its cards when it starts, and leaves the rest of the "
                "model in RAM. Give it cards that no other model uses.",
            )

    def review_long_context(self, setup: Setup[LlamaCppOptions], facts: str, findings: Findings) -> None:
        findings.warn("memory", f"{facts} llama.cpp takes the memory for all of it and uses only that much.")

    def review_variable(self, name: str, variant: Variant, release: str, findings: Findings) -> None:
        if name.startswith("LLAMA_ARG_"):
            findings.warn("memory", f"The plan does not read `{name}` in `env`. Put its flag in `args` instead.")

    def install(self, variant: LlamaCppVariant, capabilities: Sequence[Capability], toolchain: Toolchain) -> Install:
        is_packaged = isinstance(variant.source, LockFile)
        job = package_job(variant, toolchain) if is_packaged else build_job(variant, capabilities, toolchain)
        return Install(f"{job.folder}/bin/llama-server", job)

    def conversion(self, setup: Setup[LlamaCppOptions], source: str, model: Model, toolchain: Toolchain) -> Job | None:
        as_it_is = model.format == "gguf" or (model is not setup.model and not model.files)
        return None if as_it_is else conversion_job(setup, source, model, toolchain)

    def projector(self, setup: Setup[LlamaCppOptions], source: str, toolchain: Toolchain) -> Job | None:
        return projector_job(setup, source, toolchain) if is_to_convert(setup.options, setup.model) else None

    def model_to_check(self, options: LlamaCppOptions, model: Model) -> dict[str, Any]:
        return {"architecture": name} if (name := architecture_of(model)) else {}

    def optional_flags(self, options: LlamaCppOptions) -> Sequence[str]:
        return [] if options.variant.support_recorded else [flag for flag in _OPTIONAL if not options.has(flag)]

    def with_paths(self, flag: Flag, paths: Mapping[str, str]) -> Flag:
        return with_paths(flag, paths)

    def own_flags(self, layout: LlamaCppLayout, fit: Fit, launch: Launch) -> Iterable[Flag]:
        return llama_cpp_flags(layout, fit, launch)

    def environment(self, options: LlamaCppOptions, launch: Launch) -> dict[str, str]:
        return super().environment(options, launch) | proxy_environment(options)

    def dashed_value(self, flag: str) -> DashedValue:
        """It has no `=`, and takes whatever follows a flag that wants a value."""
        return "unknown" if self.flags.takes.get(flag, "nothing") == "nothing" else "verbatim"

    def parameters(
        self, layout: LlamaCppLayout, fit: Fit, cards: Sequence[Card], use: Use, host: Host
    ) -> list[Parameter]:
        from .candidates import parameters

        return list(parameters(layout, fit, use, host))
