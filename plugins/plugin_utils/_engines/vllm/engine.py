"""vLLM as the planner sees it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ....module_utils._engines.vllm import GUARD_FOLDER
from ....module_utils._escaping import DashedValue
from ..._core.cards import Card
from ..._core.downloads import Collector, Download
from ..._core.engine import Engine
from ..._core.flags import Flag, FlagTable
from ..._core.host import Host
from ..._core.jobs import Check, Install, Job, Step
from ..._core.launch import Launch
from ..._core.layout import PROCESS_CONTEXT, Fit
from ..._core.model import Model
from ..._core.problems import BadInput, Findings, did_you_mean
from ..._core.setup import Setup, task_of
from ..._core.spec import ModelSpec
from ..._core.toolchain import Toolchain
from ..._core.variant import VOLTA, Capability, Variant
from .adopt import IDLE_VARIABLES, VllmAdopter
from .collecting import collect_vllm
from .command import vllm_environment, vllm_flags
from .install import cuda_toolkit, inspector, vllm_job
from .kernels import check_driver, with_own_attention, without_nvcc
from .layout import LEAST_OVERHEAD, VllmLayout
from .options import OWNED_FLAGS, VllmOptions
from .parallel import card_counts, obstacle, parallel_sizes, tensor_size_of_a_stage
from .types import GGUF_INSTEAD, vllm_types
from .variants import VARIANTS, VllmVariant

_NODE_FLAGS = ("--nnodes", "--node-rank", "--master-addr", "--master-port", "--headless", "--data-parallel-size")


class Vllm(Engine[VllmOptions, VllmLayout]):
    name, title = "vllm", "vLLM"
    variants = VARIANTS
    flags = FlagTable.load(Path(__file__).with_name("flags.json"), abbreviates=True)
    options_type, owned_flags = VllmOptions, OWNED_FLAGS
    installs_with_pip = spans_hosts = True
    least_claim = LEAST_OVERHEAD + PROCESS_CONTEXT
    adopter = VllmAdopter()

    without_code = f"Instead, {GGUF_INSTEAD}"
    on_unlike_cards = f"Give it like cards, or {GGUF_INSTEAD}"
    smaller_weights = "serve a quantized GGUF of it in llama.cpp"
    file_flags = ("--chat-template", "--tokenizer", "--config")
    chat_flags = ("--tool-call-parser", "--enable-auto-tool-choice", "--reasoning-parser", "--chat-template-kwargs")
    stretching_flags = ("--hf-overrides", "--rope-scaling")
    unfollowed_flags = ("--config",)
    repeatable_flags = ("--middleware",)

    def preference(self, model: Model, cards: Sequence[Card]) -> int:
        return int(model.format != "gguf" and any((card.capability or (0, 0)) >= VOLTA for card in cards)) * 2

    def check_driver(
        self, options: VllmOptions, model: Model, capabilities: Sequence[Capability], driver: int, findings: Findings
    ) -> None:
        check_driver(options, model, capabilities, driver, findings)

    def check_spanning(self, options: VllmOptions) -> None:
        if options.pipeline_parallel or options.has(*_NODE_FLAGS):
            raise BadInput("With `hosts`, the plan sets the pipeline and the nodes' flags. Take those out of `args`.")

    def set_up(
        self, options: VllmOptions, model: Model, capabilities: Sequence[Capability], findings: Findings
    ) -> Setup[VllmOptions]:
        types = vllm_types(options, model, min(capabilities, default=None), findings)
        adjusted = without_nvcc(options, model, capabilities, findings)
        runner, convert = options.value("--runner"), options.value("--convert")
        embeds = True if runner == "pooling" or convert == "embed" else False if runner == "generate" else None
        task = task_of(model, ranks=convert == "classify", embeds=embeds, has_template=options.has("--chat-template"))
        reasons = ("Triton's kernels, as FlashInfer's need nvcc",) * (adjusted is not options)
        return Setup(with_own_attention(adjusted, model), model, types, task, reasons=reasons)

    def card_counts(self, options: VllmOptions, most: int) -> list[int]:
        return card_counts(options, most)

    def needs_pipeline(self, options: VllmOptions, model: Model, count: int) -> bool:
        return bool(obstacle(options, model, max(count // options.data_parallel, 1)))

    def lay_out(self, setup: Setup[VllmOptions], cards: Sequence[Card], host: Host, findings: Findings) -> VllmLayout:
        options, totals = setup.options, tuple(card.total for card in cards)
        if options.spec.spans:
            hosts, tensor = options.spec.hosts, tensor_size_of_a_stage(options, setup.model, len(cards), findings)
            return VllmLayout(setup, totals, tensor, len(hosts), hosts.index(host.name))
        if cards[0].is_cpu:
            return VllmLayout(setup, totals, options.tensor_parallel or 1, options.pipeline_parallel or 1)
        return VllmLayout(setup, totals, *parallel_sizes(options, setup.model, len(cards), findings))

    def review(self, setup: Setup[VllmOptions], findings: Findings) -> None:
        if not (setup.options.value("--tokenizer") or "/").startswith(("/", "~/", "$HOME/")):
            findings.warn("weights", "The engine runs offline, so `--tokenizer` needs a path on the host.")

    def review_long_context(self, options: VllmOptions, facts: str, findings: Findings) -> None:
        if dict(options.spec.env).get("VLLM_ALLOW_LONG_MAX_MODEL_LEN") != "1":
            findings.refuse("engine", f"{facts} Lower it, or scale the model's RoPE with `hf-overrides` in `args`.")

    def review_variable(self, name: str, variant: Variant, release: str, findings: Findings) -> None:
        known = self.flags.variables if variant.engine == self.name else []
        if name in IDLE_VARIABLES or (variant.flags_recorded and name.startswith("VLLM_") and name not in known):
            fix = IDLE_VARIABLES.get(name, did_you_mean(name, known, 0.85)) or " Take it out."
            findings.warn("engine", f"{release} ignores `{name}` in `env`.{fix}")
        elif name == "VLLM_USE_MODELSCOPE":
            findings.warn("engine", f"`{name}` in `env` does nothing: the engine gets a path on the host. Take it out.")

    def internal_ports(self, spec: ModelSpec) -> Mapping[int, str]:
        port = dict(spec.env).get("VLLM_PORT", "")
        return {int(port): "VLLM_PORT, which is for vLLM's own processes"} if port.isdecimal() else {}

    def install(self, variant: VllmVariant, capabilities: Sequence[Capability], toolchain: Toolchain) -> Install:
        job = vllm_job(variant, capabilities, toolchain)
        toolkit = cuda_toolkit(variant, toolchain).folder if variant.compiles_kernels else None
        return Install(f"{job.folder}/bin/vllm", job, toolkit)

    def check(self, variant: VllmVariant, folder: str, capabilities: Sequence[str], toolchain: Toolchain) -> Check:
        needs = [inspector(toolchain)] if capabilities else []
        cards = [needs[0].folder, variant.cuda or "", *capabilities] if capabilities else []
        binaries = Step("binaries", toolchain.run(folder, "check_vllm", *cards), toolchain.places.user)
        return Check(folder, [binaries], needs, {"VLLM_NO_USAGE_STATS": "1"})

    def kept_tools(self, toolchain: Toolchain) -> Sequence[Job]:
        return [inspector(toolchain)]

    def collect(self, wanted: Download, collector: Collector) -> list[str] | None:
        return collect_vllm(wanted, collector)

    def own_flags(self, layout: VllmLayout, fit: Fit, launch: Launch) -> Iterable[Flag]:
        return vllm_flags(layout, fit, launch)

    def program_words(self, launch: Launch) -> list[str]:
        return [launch.program, "serve", launch.weights]

    def dashed_value(self, flag: str) -> DashedValue:
        return "joined"

    def environment(self, launch: Launch) -> dict[str, str]:
        return vllm_environment(launch)

    def search_paths(self, launch: Launch) -> dict[str, str]:
        return {"PYTHONPATH": f"{launch.runtime}/gpulab_host/{GUARD_FOLDER}"} if launch.has_key else {}

    def may_turn_p2p_off(self, options: VllmOptions) -> bool:
        return not options.has("--no-disable-custom-all-reduce")
