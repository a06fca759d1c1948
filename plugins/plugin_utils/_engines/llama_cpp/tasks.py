"""What llama.cpp makes of a model, and which conversions keep what the model computes."""

from __future__ import annotations

from ..._model.model import Model
from ..._types.flags import Flag
from ..._types.problems import Findings, Refusal
from ..._types.spec import Task
from ..base.setup import text_task
from .options import LlamaCppOptions
from .support import is_encoder

_RANK = 4  # as `pooling_type`
_IN_VLLM = "Serve it in vLLM, which needs a card"
_UNFAITHFUL_HEADS = {
    "BertForSequenceClassification": "drops the layer before its classifier, and does not mark a pair's second text",
    "DistilBertForSequenceClassification": "computes its classifier with another activation",
}


def task_of(options: LlamaCppOptions, model: Model, findings: Findings) -> Task:
    wanted, name = options.spec.task, next(iter(model.architectures), "")
    classifies = name.endswith("Classification") or "cls.output.weight" in model.tensors
    is_pair_scorer = wanted == "rerank" or options.has("--reranking") or model.config.get("pooling_type") == _RANK
    if wanted in ("classify", "transcription") or (classifies and _labels(model) > 1 and not is_pair_scorer):
        raise Refusal("engine", f"llama.cpp has no route for the task {wanted or 'classify'}. {_IN_VLLM}.")
    ranks = classifies or model.config.get("pooling_type") == _RANK
    asked = wanted == "rerank" or options.has("--reranking") or options.value("--pooling") == "rank"
    if model.format != "gguf" and model.files:
        _check_conversion(model, name, ranks=ranks, asked=asked, findings=findings)
    if ranks or asked:
        return "rerank"
    if wanted in ("chat", "completion") and not is_encoder(model):
        return _text_task(options, model)
    embeds = model.pooling or is_encoder(model) or options.has("--embeddings") or wanted == "embedding"
    return "embedding" if embeds else _text_task(options, model)


def _text_task(options: LlamaCppOptions, model: Model) -> Task:
    return text_task(
        options, has_template=model.chat_template or options.has("--chat-template", "--chat-template-file")
    )


def _labels(model: Model) -> int:
    count = model.config.get("classifier.output_labels", 1)  # the survey gives the length of a list of texts
    return model.labels if model.format != "gguf" else count if type(count) is int else 1


def _check_conversion(model: Model, name: str, *, ranks: bool, asked: bool, findings: Findings) -> None:
    if name in _UNFAITHFUL_HEADS:
        why = f"llama.cpp {_UNFAITHFUL_HEADS[name]}, so its scores would be wrong"
    elif asked and not ranks:
        why = "it has no head that scores, and the conversion adds none"
    elif "Dense" in model.modules:
        why = "the conversion drops its last layer, Dense, so its embeddings would be others"
    else:
        return
    findings.refuse("weights", f"It cannot be converted faithfully: {why}. {_IN_VLLM}, or name a GGUF that works.")


def with_pooling(options: LlamaCppOptions, model: Model, task: Task) -> LlamaCppOptions:
    """Without one, llama.cpp gives a vector for each token, which OpenAI's route cannot carry."""
    says = model.config.get("pooling_type") if model.format == "gguf" else model.pooling
    if task != "embedding" or says or not model.files:
        return options
    return options.with_flags(Flag("--pooling", ("mean" if is_encoder(model) else "last",)))


def judges_relevance(model: Model, task: Task) -> bool:
    return task != "embedding" or bool(model.config.get("pooling_type") if model.format == "gguf" else model.pooling)
