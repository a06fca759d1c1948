"""What vLLM makes of a model, and the flags that make it do the task that the user names."""

from __future__ import annotations

import json
import re
from dataclasses import replace

from ..._model.model import Model
from ..._model.shape import Numbers
from ..._types.flags import Flag
from ..._types.problems import Findings, Refusal
from ..._types.spec import Task
from ..base.setup import text_task
from .chat import has_template
from .options import VllmOptions
from .support import traits_of

_GENERATIVE_NAME = re.compile(r"(?:ForCausalLM|ForConditionalGeneration|ChatModel|LMHeadModel)$")
_POOLING_NAME = re.compile(r"(?:Model|Classification|ForTextEncoding|ForRewardModeling)$")
_BY_TOKEN = re.compile(r"ForTokenClassification$|Reward")
# Qwen3's rerankers are saved as models that write text, and score by their odds of these two words.
_QWEN3_RERANKER = {
    "architectures": ["Qwen3ForSequenceClassification"],
    "classifier_from_token": ["no", "yes"],
    "is_original_qwen3_reranker": True,
}


def with_task_flags(options: VllmOptions, model: Model) -> VllmOptions:
    """Before the model is read, since they can change its config."""
    task = options.spec.task
    if task == "rerank" and model.architectures == ["Qwen3ForCausalLM"] and not model.pooling:
        overrides = Flag("--hf-overrides", (json.dumps({**_QWEN3_RERANKER, **options.json("--hf-overrides")}),))
        others = [flag for flag in options.flags if not flag.name.startswith(overrides.name)]
        options = replace(options, flags=(*others, overrides))
    elif task in ("chat", "completion") and _pools(options, model):
        options = options.with_flags(Flag("--runner", ("generate",)))
    elif task == "embedding" and not _pools(options, model):
        options = options.with_flags(Flag("--runner", ("pooling",)), Flag("--convert", ("embed",)))
    if options.value("--convert") in ("embed", "classify"):  # older releases do not conclude it
        options = options.with_flags(Flag("--runner", ("pooling",)))
    return options


def _name(model: Model) -> str:
    return next(iter(model.architectures), "It")


def _pools(options: VllmOptions, model: Model) -> bool:
    if (runner := options.value("--runner")) in ("pooling", "generate"):
        return runner == "pooling"
    traits = traits_of(options.variant, model)
    if model.pooling or ("listed" in traits and traits & {"pools", "generates"}):
        return model.pooling or "pools" in traits
    return bool(_POOLING_NAME.search(_name(model))) and not _GENERATIVE_NAME.search(_name(model))


def _transcribes(options: VllmOptions, model: Model) -> bool:
    traits = traits_of(options.variant, model)
    return "only_transcribes" in traits or ("transcribes" in traits and options.spec.task == "transcription")


def _labels(model: Model) -> int:
    config, words = model.config, Numbers(model.config).items("classifier_from_token")
    by_odds = config.get("is_original_qwen3_reranker") or config.get("method") == "from_2_way_softmax"
    return 1 if by_odds else len(words) or model.labels


def task_of(options: VllmOptions, model: Model, findings: Findings) -> Task:
    name, traits, wanted = _name(model), traits_of(options.variant, model), options.spec.task
    if "draft" in traits and "listed" in traits:
        findings.refuse("engine", f"{name} is a draft for another model. Name that model, and put this one in `draft`.")
    if _transcribes(options, model):
        return "transcription"
    if not _pools(options, model):
        if "listed" in traits and not traits & {"generates", "draft"}:
            raise Refusal("engine", f"{name} cannot write text. Take {'`task`' if wanted else '`runner`'} out.")
        return text_task(options, has_template=has_template(options, model))
    if _BY_TOKEN.search(name):
        findings.refuse("engine", f"{name} judges single tokens or rewards, and that is not among the tasks we serve.")
    convert = options.value("--convert")
    if convert == "classify" or (convert != "embed" and name.endswith("Classification")):
        return "rerank" if _labels(model) == 1 and wanted != "classify" else "classify"
    # An embedding model ranks by the angle between two texts.
    return "rerank" if wanted == "rerank" or {"scores", "listed"} <= traits else "embedding"


def judges_relevance(options: VllmOptions, model: Model, task: Task, findings: Findings) -> bool:
    if task == "rerank" and "classifier_from_token" in model.config and not options.has("--chat-template"):
        findings.warn(
            "weights",
            "It scores well only with the prompt of its model card around each query and document. "
            "Have clients add it, or name a score template as `chat-template` in `args`.",
        )
        return False
    # A decoder with one label is as often a reward model.
    is_reranker = options.spec.task == "rerank" or not any(layer.attends for layer in model.shape.layers)
    return task not in ("embedding", "rerank") or model.pooling or (is_reranker and _labels(model) == 1)
