"""vLLM as the planner sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ....module_utils._engines.vllm import GUARD_FOLDER
from ....module_utils._system.escaping import DashedValue
from ..._install.jobs import Check, Install, Job, Step
from ..._install.toolchain import Toolchain
from ..._model.model import Model
from ..._types.cards import Card, dotted
from ..._types.downloads import Collector, Download
from ..._types.flags import Flag, FlagTable
from ..._types.host import Host
from ..._types.problems import BadInput, Findings, did_you_mean, listed
from ..._types.spec import ModelSpec
from ..._types.variant import TURING, VOLTA, Capability, LockFile, Variant
from ..base.chat import Chat, media_of
from ..base.companions import Companions
from ..base.engine import Engine
from ..base.launch import Launch
from ..base.layout import PROCESS_CONTEXT, Fit
from ..base.setup import Setup
from .adopt import IDLE_VARIABLES, VllmAdopter
from .batch import check_batch
from .chat import with_named_parsers, with_parsers
from .command import vllm_environment, vllm_flags
from .companion_checks import check_draft, with_adapter_flags
from .companions import adapters_in, draft_in, with_paths
from .fork import fork_names
from .install import inspector, vllm_job
from .kernels import check_driver, with_checkpoints_cache, with_own_attention, with_usable_kernels
from .layout import LEAST_OVERHEAD, VllmLayout
from .model import as_loaded, stretching_overrides
from .needs import from_bundle, with_needs
from .options import OWNED_FLAGS, VllmOptions
from .parallel import card_counts, obstacle, parallel_sizes, tensor_size_of_a_stage
from .quantization import GGUF_INSTEAD
from .support import check_support, support_of
from .tasks import judges_relevance, task_of, with_task_flags
from .toolkit import own_libstdcxx, with_compilers
from .types import vllm_dtype, vllm_types
from .variant_keys import VARIANT_KEYS, with_own_keys
from .variants import VARIANTS, VllmVariant

if TYPE_CHECKING:
    from ....module_utils._contract.tuning import Use
    from ..base.candidates import Parameter

_NODE_FLAGS = ("--nnodes", "--node-rank", "--master-addr", "--master-port", "--headless", "--data-parallel-size")


class Vllm(Engine[VllmOptions, VllmLayout]):
    name, title = "vllm", "vLLM"
    variants = VARIANTS
    flags = FlagTable.load(Path(__file__).with_name("flags.json"), abbreviates=True)
    options_type, owned_flags = VllmOptions, OWNED_FLAGS
    variant_keys = VARIANT_KEYS
    installs_with_pip = spans_hosts = opens_side_ports = True
    least_claim = LEAST_OVERHEAD + PROCESS_CONTEXT
    adopter = VllmAdopter()

    without_code = f"Instead, {GGUF_INSTEAD}"
    on_unlike_cards = f"Give it like cards, or {GGUF_INSTEAD}"
    smaller_weights = "serve a quantized GGUF of it in llama.cpp"
    smaller_cache = "fp8"
    file_flags = ("--chat-template", "--tokenizer", "--config")
    chat_flags = ("--tool-call-parser", "--enable-auto-tool-choice", "--reasoning-parser", "--chat-template-kwargs")
    stretching_flags = ("--rope-scaling",)
    unfollowed_flags = ("--config",)
    repeatable_flags = ("--middleware",)

    def preference(self, model: Model, cards: Sequence[Card]) -> int:
        return int(model.format != "gguf" and any((card.capability or (0, 0)) >= VOLTA for card in cards)) * 2

    def with_own_keys(self, variant: VllmVariant, entries: Mapping[str, object]) -> Variant:
        # Another release may bring its kernels, or need to download them.
        is_ours = isinstance(variant.source, LockFile)
        return with_own_keys(replace(variant, downloads_kernels=variant.downloads_kernels and is_ours), entries)

    def from_bundle(
        self, variants: list[VllmVariant], toolchain: Toolchain, is_there: Callable[[Job], bool]
    ) -> list[Variant]:
        return [from_bundle(variant, toolchain, is_there) for variant in variants]

    def check_driver(
        self, options: VllmOptions, model: Model, capabilities: Sequence[Capability], driver: int, findings: Findings
    ) -> None:
        check_driver(options, model, capabilities, driver, findings)

    def check_spanning(self, options: VllmOptions) -> None:
        if options.pipeline_parallel or options.has(*_NODE_FLAGS):
            raise BadInput("With `hosts`, the plan sets the pipeline and the nodes' flags. Take those out of `args`.")

    def companions_in(self, flags: Sequence[Flag]) -> list[str]:
        return [*adapters_in(flags).values(), *filter(None, [draft_in(flags)])]

    def set_up(
        self,
        options: VllmOptions,
        model: Model,
        companions: Companions,
        capabilities: Sequence[Capability],
        findings: Findings,
    ) -> Setup[VllmOptions]:
        options, oldest = with_task_flags(options, model), min(capabilities, default=None)
        model = as_loaded(options, model, findings)
        is_sure = check_support(options, model, capabilities, findings)
        task = task_of(options, model, findings)
        check_draft(options, model, companions.draft, findings)
        dtype, why = vllm_dtype(options, model, oldest, findings)
        options = with_checkpoints_cache(
            with_adapter_flags(options, model, companions, findings), model, capabilities, dtype
        )
        types = vllm_types(options, model, dtype, why, oldest, findings)
        options = with_needs(options, model, task, capabilities)
        adjusted, reasons = with_usable_kernels(options, model, capabilities, findings)
        if task == "chat":
            adjusted, chat = with_parsers(adjusted, model, findings)
        else:
            adjusted, chat = (
                with_named_parsers(adjusted, options.spec.tool_parser, options.spec.reasoning_parser),
                Chat(),
            )
        media = [one for one in media_of(model) if options.takes(one.removesuffix("s"))]
        return Setup(
            with_own_attention(adjusted, model),
            model,
            types,
            task,
            reasons=tuple(reasons),
            unsure=not is_sure,
            judges_relevance=judges_relevance(options, model, task, findings),
            chat=chat,
            media=("audio",) if task == "transcription" else tuple(media),
        )

    def has_head(self, model: Model) -> bool:
        return bool(model.shape.draft_layers) and any(part.size for part in model.draft_parts())

    def card_counts(self, options: VllmOptions, most: int) -> list[int]:
        return card_counts(options, most)

    def needs_pipeline(self, options: VllmOptions, model: Model, count: int) -> bool:
        return bool(obstacle(options, model, max(count // options.data_parallel, 1)))

    def lay_out(self, setup: Setup[VllmOptions], cards: Sequence[Card], host: Host, findings: Findings) -> VllmLayout:
        layout = self._layout(setup, cards, host, findings)
        check_batch(layout, findings)
        return layout

    def _layout(self, setup: Setup[VllmOptions], cards: Sequence[Card], host: Host, findings: Findings) -> VllmLayout:
        options = setup.options
        if options.spec.spans:
            hosts, tensor = options.spec.hosts, tensor_size_of_a_stage(options, setup.model, len(cards), findings)
            return VllmLayout(setup, cards, tensor, len(hosts), hosts.index(host.name))
        if cards[0].is_cpu:
            return VllmLayout(setup, cards, options.tensor_parallel or 1, options.pipeline_parallel or 1)
        return VllmLayout(setup, cards, *parallel_sizes(options, setup.model, len(cards), findings))

    def review(self, setup: Setup[VllmOptions], findings: Findings) -> None:
        if not (setup.options.value("--tokenizer") or "/").startswith(("/", "~/", "$HOME/")):
            findings.warn("weights", "The engine runs offline, so `--tokenizer` needs a path on the host.")
        if overruled := [f"`{name}`" for name in setup.options.overruled]:
            findings.warn(
                "engine",
                f"Its workers meet on loopback, so the plan leaves out {listed(overruled)} in `env`. "
                "If they have to reach other hosts, name those in `systemd: {IPAddressAllow: ...}`.",
            )
        if not setup.options.variant.limits_media and setup.model.part("vision").size:
            findings.warn(
                "exposure",
                f"vLLM {setup.options.variant.version} fetches any URL that a request names and that its unit can "
                "reach. Use 0.11 or later, which keeps to `media_domains`.",
            )

    def knows_flag(self, variant: VllmVariant, name: str) -> bool:
        return name in names.flags if (names := fork_names(variant)) else super().knows_flag(variant, name)

    def review_long_context(self, setup: Setup[VllmOptions], facts: str, findings: Findings) -> None:
        options = setup.options
        is_unasked = options.has("--hf-overrides") and not support_of(options.variant)  # it may read them otherwise
        if dict(options.spec.env).get("VLLM_ALLOW_LONG_MAX_MODEL_LEN") == "1" or is_unasked:
            return
        overrides = stretching_overrides(setup.model, options.spec.context or 0)
        stretch = f", or stretch the model by YaRN with `hf-overrides: {overrides}` in `args`" if overrides else ""
        findings.refuse("engine", f"{facts} Lower it{stretch}.")

    def review_variable(self, name: str, variant: Variant, release: str, findings: Findings) -> None:
        known = self.flags.variables if variant.engine == self.name else []
        fork = fork_names(variant) if isinstance(variant, VllmVariant) else None
        if fork and name.startswith("VLLM_") and name not in (*fork.variables, *IDLE_VARIABLES):
            hint = did_you_mean(name, fork.variables, 0.85)
            findings.warn("engine", f"{release} is not known to read `{name}` in `env`.{hint}")
        elif name in IDLE_VARIABLES or (variant.flags_recorded and name.startswith("VLLM_") and name not in known):
            fix = IDLE_VARIABLES.get(name, did_you_mean(name, known, 0.85)) or " Take it out."
            findings.warn("engine", f"{release} ignores `{name}` in `env`.{fix}")
        elif name == "VLLM_USE_MODELSCOPE":
            findings.warn("engine", f"`{name}` in `env` does nothing: the engine gets a path on the host. Take it out.")

    def internal_ports(self, spec: ModelSpec) -> Mapping[int, str]:
        port = dict(spec.env).get("VLLM_PORT", "")
        return {int(port): "VLLM_PORT, which is for vLLM's own processes"} if port.isdecimal() else {}

    def install(self, variant: VllmVariant, capabilities: Sequence[Capability], toolchain: Toolchain) -> Install:
        return with_compilers(vllm_job(variant, capabilities, toolchain), variant, toolchain)

    def check(self, variant: VllmVariant, folder: str, capabilities: Sequence[str], toolchain: Toolchain) -> Check:
        needs = [inspector(toolchain)] if capabilities else []
        cards = [needs[0].folder, variant.cuda or "", *capabilities] if capabilities else []
        binaries = Step("binaries", toolchain.run(folder, "check_vllm", *cards), toolchain.places.user)
        return Check(folder, [binaries], needs, {"VLLM_NO_USAGE_STATS": "1", "LD_PRELOAD": own_libstdcxx(folder)})

    def compile_check(
        self, variant: VllmVariant, install: Install, card: Capability, toolchain: Toolchain
    ) -> list[str] | None:
        assert install.job
        calls_nvcc = variant.toolkit or (variant.cuda_home and (card >= TURING or variant.compiles_kernels))
        options = {"--nvcc": calls_nvcc, "--pinned": isinstance(variant.source, LockFile)}
        words = [dotted(card), *(word for word, applies in options.items() if applies)]
        return toolchain.run(install.job.folder, "compile_kernels", *words)

    def model_to_check(self, options: VllmOptions, model: Model) -> dict[str, Any]:
        name = next((name for name in ("config.json", "params.json") if name in model.files), None)
        # These read files that are not there yet.
        needs_more = options.has("--config", "--config-format", "--hf-config-path") or (
            options.has("--trust-remote-code") and "auto_map" in model.config
        )
        env = {key: value for key, value in options.env.items() if key.startswith("VLLM_ALLOW_")}
        return {"file": name, "config": model.config, "env": env} if name and not needs_more else {}

    def kept_tools(self, toolchain: Toolchain) -> Sequence[Job]:
        return [inspector(toolchain)]

    def collect(self, wanted: Download, collector: Collector) -> list[str] | None:
        from .collecting import collect_vllm

        return collect_vllm(wanted, collector)

    def own_flags(self, layout: VllmLayout, fit: Fit, launch: Launch) -> Iterable[Flag]:
        return vllm_flags(layout, fit, launch)

    def with_paths(self, flag: Flag, paths: Mapping[str, str]) -> Flag:
        return with_paths(flag, paths)

    def program_words(self, launch: Launch) -> list[str]:
        return [launch.program, "serve", launch.weights]

    def dashed_value(self, flag: str) -> DashedValue:
        return "joined"

    def environment(self, options: VllmOptions, launch: Launch) -> dict[str, str]:
        return vllm_environment(launch)

    def search_paths(self, launch: Launch) -> dict[str, str]:
        return {"PYTHONPATH": f"{launch.runtime}/gpulab_host/{GUARD_FOLDER}"} if launch.has_key else {}

    def may_turn_p2p_off(self, options: VllmOptions) -> bool:
        return not options.has("--no-disable-custom-all-reduce")

    def parameters(self, layout: VllmLayout, fit: Fit, cards: Sequence[Card], use: Use, host: Host) -> list[Parameter]:
        from .candidates import parameters

        return list(parameters(layout, fit, use, host.links_among(cards), has_head=self.has_head(layout.model)))
