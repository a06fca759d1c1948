"""Real engines under our units, against transformers on the same input. vLLM runs on the CPU, as in its scenario."""

import json
import math
import shlex
from pathlib import Path

import pytest
import yaml
from testlab import hosts

HOST, LAB = "tasks", None
SCENARIO = hosts.ROOT / "molecule/vllm"
ENGINES = yaml.safe_load((SCENARIO / "inventory/testlab.yml").read_text())["all"]["hosts"]["vllm"]["llm_engines"]
SMOL, MINI = "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"
RANKER, WHISPER = "cross-encoder/ms-marco-MiniLM-L6-v2", "openai/whisper-tiny"
QUERY, PROMPT = "How many people live in Berlin?", "The capital of France is"
TEXTS = ["Berlin has 3.5 million inhabitants.", "Berlin is known for its museums.", "Bread needs flour and water."]


def folder(model):
    return hosts.check(HOST, f"echo /var/lib/gpulab/weights/hub/{model.replace('/', '--')}/*").strip()


def reference(function, *arguments):
    python = hosts.check(HOST, "ls /opt/gpulab/installs/vllm-*/bin/python").split()[0]
    command = f"sudo {python} -B /opt/test/references.py {function} {shlex.quote(json.dumps(arguments))}"
    return json.loads(hosts.check(HOST, f"{command} && sudo chmod -R a+rX /srv").splitlines()[-1])


def post(path, **body):
    return json.loads(hosts.check(HOST, f"curl -fsS localhost:8000{path} --json {shlex.quote(json.dumps(body))}"))


@pytest.fixture(scope="module")
def serve(play):
    stored = [
        {"name": f"stored{number}", "model": model, "engine": "vllm", "state": "stopped"}
        for number, model in enumerate((SMOL, MINI, RANKER, WHISPER))
    ]
    assert play(llm_engines=ENGINES, llm_models=stored).changed
    files = hosts.archive("-C", SCENARIO, "cpu_kernels.sh", "-C", Path(__file__).parent, "references.py")
    hosts.unpack(HOST, files, "/opt/test")
    hosts.check(HOST, "sudo sh /opt/test/cpu_kernels.sh")
    reference("adapter", folder(SMOL), "/srv/adapter")

    def run(model, engine, **keys):
        spec = {"name": "m", "model": model, "engine": engine, "port": 8000, "concurrency": 2, **keys}
        spec |= {"variant": "cpu"} if engine == "llama_cpp" else {}
        done = play(llm_engines=ENGINES, llm_models=[*stored, spec])
        assert done.changed
        return done.model("m")

    return run


@pytest.mark.parametrize("engine", ["llama_cpp", "vllm"])
def test_embeddings(serve, engine):
    assert serve(MINI, engine)["task"] == "embedding"
    ours = [entry["embedding"] for entry in post("/v1/embeddings", model="m", input=TEXTS)["data"]]
    for one, theirs in zip(ours, reference("embedding", folder(MINI), TEXTS), strict=True):
        assert one == pytest.approx(theirs, abs=0.002)


def test_reranking(serve):
    assert serve(RANKER, "vllm")["task"] == "rerank"
    results = sorted(post("/v1/rerank", model="m", query=QUERY, documents=TEXTS)["results"], key=lambda r: r["index"])
    theirs = [row[0] for row in reference("logits", folder(RANKER), [QUERY] * len(TEXTS), TEXTS)]
    assert [result["relevance_score"] for result in results] == pytest.approx(theirs, abs=0.02)


def test_classification(serve):
    reference("classifier", folder(MINI), "/srv/classifier")
    assert serve("/srv/classifier", "vllm")["task"] == "classify"
    ours = [entry["probs"] for entry in post("/classify", model="m", input=TEXTS)["data"]]
    for one, logits in zip(ours, reference("logits", "/srv/classifier", TEXTS), strict=True):
        assert one == pytest.approx([math.exp(x) / sum(map(math.exp, logits)) for x in logits], abs=0.002)


def likeliest(name):
    found = post("/v1/completions", model=name, prompt=PROMPT, max_tokens=1, temperature=0, logprobs=5)
    found = found["choices"][0]["logprobs"]
    if "content" in found:  # llama.cpp answers as for a chat
        return sorted((one["logprob"] for one in found["content"][0]["top_logprobs"]), reverse=True)
    return sorted(found["top_logprobs"][0].values(), reverse=True)


@pytest.mark.parametrize("engine", ["llama_cpp", "vllm"])
def test_text_with_and_without_an_adapter(serve, engine):
    plain, adapted = (reference("next_tokens", folder(SMOL), PROMPT, lora) for lora in (None, "/srv/adapter"))
    assert plain != pytest.approx(adapted, abs=0.3)
    serve(SMOL, engine, context=512)
    assert likeliest("m") == pytest.approx(plain, abs=0.05)
    serve(SMOL, engine, adapters={"tuned": "/srv/adapter"}, context=512)
    assert likeliest("tuned") == pytest.approx(adapted, abs=0.05)


def test_transcription(serve):
    assert serve(WHISPER, "vllm")["task"] == "transcription"
    hosts.check(HOST, "sudo apt-get install -qq --no-install-recommends flite")
    hosts.check(HOST, "flite -voice slt -o spoken.wav -t 'The weather is very nice today.'")  # it mishears espeak
    said = hosts.check(
        HOST, "curl -fsS localhost:8000/v1/audio/transcriptions -F model=m -F language=en -F file=@spoken.wav"
    )
    assert "weather is very nice today" in json.loads(said)["text"].lower()
