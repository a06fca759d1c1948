"""Runs on a test host, in a Python that has transformers. It prints what transformers makes of the same input."""

import json
import sys
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file

RANK, ALPHA = 32, 64


def embedding(folder, texts):
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    states = transformers.AutoModel.from_pretrained(folder)(**tokens).last_hidden_state
    return torch.nn.functional.normalize((states * tokens["attention_mask"].unsqueeze(-1)).sum(1))


def logits(folder, *texts):
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(*texts, padding=True, return_tensors="pt")
    return transformers.AutoModelForSequenceClassification.from_pretrained(folder)(**tokens).logits


def classifier(folder, target):
    """An encoder with a seeded head of three labels, since vLLM does not run the small ones that are published."""
    torch.manual_seed(0)
    model = transformers.BertForSequenceClassification.from_pretrained(folder, num_labels=3)
    model.classifier.weight.normal_(0, 1)
    model.save_pretrained(target)
    transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(target)


def adapter(folder, target):
    """Seeded, in PEFT's format, and strong enough to change the odds."""
    torch.manual_seed(0)
    tensors = {}
    for name, module in transformers.AutoModelForCausalLM.from_pretrained(folder).named_modules():
        if name.endswith(("q_proj", "v_proj")):
            sizes = {"A": (RANK, module.in_features), "B": (module.out_features, RANK)}
            tensors |= {
                f"base_model.model.{name}.lora_{side}.weight": torch.randn(size) / 16 for side, size in sizes.items()
            }
    Path(target).mkdir()
    save_file(tensors, f"{target}/adapter_model.safetensors")
    config = {
        "peft_type": "LORA",
        "r": RANK,
        "lora_alpha": ALPHA,
        "target_modules": ["q_proj", "v_proj"],
        "bias": "none",
    }
    Path(target, "adapter_config.json").write_text(json.dumps(config))


def next_tokens(folder, prompt, lora=None):
    """The log of the odds of the likeliest ones."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tensors = load_file(f"{lora}/adapter_model.safetensors") if lora else {}
    for name in [name for name in tensors if "lora_A" in name]:
        weight = model.get_parameter(name.removeprefix("base_model.model.").replace(".lora_A", ""))
        weight += ALPHA / RANK * tensors[name.replace("lora_A", "lora_B")] @ tensors[name]
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(prompt, return_tensors="pt")
    return model(**tokens).logits[0, -1].log_softmax(0).topk(5).values


if __name__ == "__main__":
    with torch.no_grad():
        result = globals()[sys.argv[1]](*json.loads(sys.argv[2]))
    print(json.dumps(None if result is None else result.tolist()))
