"""What is wrong or idle among a model's flags and variables, wherever it runs."""

from __future__ import annotations

import re

from .._problems import Findings, did_you_mean
from .._wishes.request import Request
from .._wishes.wish import ENGINES
from .choice import Setup
from .spelling import SPELLINGS

IDLE_VARIABLES = {
    "VLLM_ATTENTION_BACKEND": " Put `attention-backend` in `args`.",
    "VLLM_USE_V1": "",
    "VLLM_USE_CUSTOM_KERNELS": "",
    "FLASH_ATTENTION_FORCE_TRITON": "",
    "CUDA_AUTO_BOOST": "",
}
_FILE_FLAGS = ("--chat-template", "--chat-template-file", "--mmproj", "--lora", "--tokenizer", "--config")
_WANT_CHAT = ("--tool-call-parser", "--enable-auto-tool-choice", "--reasoning-parser", "--chat-template-kwargs")


def task_of(setup: Setup) -> str:
    """What the readiness probe asks for."""
    request, model = setup.request, setup.model
    if request.has("--reranking") or model.task == "rerank" or request.value("--convert") == "classify":
        return "rerank"
    pools = request.value("--runner") == "pooling" or request.value("--convert") == "embed"
    if pools or request.has("--embeddings") or (model.task == "embed" and request.value("--runner") != "generate"):
        return "embedding"
    return "chat" if model.chat_template or request.has("--chat-template", "--chat-template-file") else "completion"


def review(setup: Setup, findings: Findings) -> None:
    request, model, row = setup.request, setup.model, setup.request.row
    for message in model.warnings:
        findings.doubt("weights", message)
    if not row.tried:
        findings.doubt("engine", f"Row {row.name} has only been read about: this project has never run it.")
    _review_idle_settings(request, findings)
    _review_files(setup, findings)
    if request.wish.verify.expect and task_of(setup) in ("embedding", "rerank"):
        findings.doubt("input", "`expect` in `verify` does nothing, as this model answers with numbers. Take it out.")
    if request.draft_model and request.draft_model not in model.companions:
        findings.refuse(
            "weights", f"The draft model {request.draft_model} is not on the host. Give its whole path there."
        )
    if request.uses_draft_head and model.files and not model.shape.draft_layers:
        findings.refuse(
            "weights", "`args` asks for MTP, and the model has no such head. Take the speculative flags out."
        )
    if task_of(setup) == "completion":
        fix = "Name its instruct version, or put its own `chat-template` in `args`."
        if request.has(*_WANT_CHAT):
            findings.refuse("weights", f"`args` asks for chat or tools, and the model has no chat template. {fix}")
        else:
            findings.doubt("weights", f"It has no chat template, so it serves /v1/completions and no chat. {fix}")
    _review_context(setup, findings)


def _review_idle_settings(request: Request, findings: Findings) -> None:
    row, spelling = request.row, SPELLINGS[request.row.engine]
    release = f"{ENGINES[row.engine]} {row.version}"
    for name, _ in request.wish.env:
        unknown = row.flags_recorded and name.startswith("VLLM_") and name not in spelling.variables
        if unknown or name in IDLE_VARIABLES:
            fix = IDLE_VARIABLES.get(name, did_you_mean(name, spelling.variables, 0.85)) or " Take it out."
            findings.doubt("engine", f"{release} ignores `{name}` in `env`.{fix}")
        elif name.startswith("LLAMA_ARG_"):
            findings.doubt("memory", f"The plan does not read `{name}` in `env`. Put its flag in `args` instead.")
        elif name == "VLLM_USE_MODELSCOPE":
            findings.doubt(
                "engine", f"`{name}` in `env` does nothing: the engine gets a path on the host. Take it out."
            )
    for flag in request.flags:
        name = flag.name.partition(".")[0]
        if row.flags_recorded and name not in spelling.takes and not re.fullmatch(r"-O\d?", name):
            findings.doubt(
                "engine",
                f"{release} has no flag `{name}`, so it may not start.{did_you_mean(name, spelling.takes, 0.8)}",
            )
        elif name in ("--config", "--override-tensor", "--models-preset"):
            findings.doubt("memory", f"The estimate does not follow `{name}`. If it is wrong, add `ignore: [memory]`.")


def _review_files(setup: Setup, findings: Findings) -> None:
    """Only doubts: a plan that is not root may not see a file that is there."""
    for flag in setup.request.flags:
        for value in flag.values:
            if value.startswith(("~/", "$HOME/")):
                findings.doubt("input", f"No shell expands the path after `{flag.name}`. Write it whole.")
            elif (
                flag.name in _FILE_FLAGS and value.startswith("/") and value.split(",")[0] not in setup.model.companions
            ):
                findings.doubt("weights", f"{value}, after `{flag.name}`, is not on the host. Correct it.")
            elif flag.name == "--tokenizer" and not value.startswith("/"):
                findings.doubt("weights", "The engine runs offline, so `--tokenizer` needs a path on the host.")


def _review_context(setup: Setup, findings: Findings) -> None:
    request, longest = setup.request, setup.model.shape.longest
    context = request.wish.context
    stretched = request.has("--hf-overrides", "--rope-scaling", "--rope-scale", "--override-kv")
    if not (context and longest and context > longest) or stretched:
        return
    facts = f"`context` is {context}, and the model was trained for {longest}."
    if request.row.engine == "llama_cpp":
        findings.doubt("memory", f"{facts} llama.cpp takes the memory for all of it and uses only that much.")
    elif dict(request.wish.env).get("VLLM_ALLOW_LONG_MAX_MODEL_LEN") != "1":
        findings.refuse("engine", f"{facts} Lower it, or scale the model's RoPE with `hf-overrides` in `args`.")
