"""The pinned llama-server: its parser, its own account of the cache, its key, and its metrics during a drain."""

import contextlib
import json
import re
import subprocess

import gguf
import gguf_families
import numpy
import parsers
import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._engines import ENGINES_ON_HOST
from ansible_collections.gpulab.llm.plugins.module_utils._entry.options import parser
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.scan import scan_json
from ansible_collections.gpulab.llm.plugins.module_utils._launcher import drain
from ansible_collections.gpulab.llm.plugins.module_utils._launcher.loader import Loader
from ansible_collections.gpulab.llm.plugins.module_utils._launcher.neighbours import Neighbours
from ansible_collections.gpulab.llm.plugins.module_utils._launcher.peer_link import PeerLink
from ansible_collections.gpulab.llm.plugins.module_utils._launcher.questions import TASKS, BadAnswer, Question
from ansible_collections.gpulab.llm.plugins.module_utils._models.local import describe_path
from bodies import bodies
from hypothesis import given
from planning import ROOT, Lab
from simulation.hardware import MIB
from testlab.hosts import free_port
from testlab.runs import eventually

SERVER = ROOT / "build/llama.cpp/bin/llama-server"
LAYERS, WIDTH, HEADS, KV_HEADS, HEAD, TOKENS = 12, 64, 4, 2, 64, 259
STATE, GROUPS, VALUE_HEADS = 64, 2, 8


def test_its_parser_accepts_our_command_lines():
    as_this_build = [
        {"name": name, "based_on": "cpu", "cuda": "12.9", "architectures": [7.0, 8.6]} for name in ("cuda12", "cuda13")
    ]
    as_this_build.append({"name": "cpu-native", "based_on": "cpu"})
    parsers.check_llama_cpp(
        lambda argv: subprocess.run([SERVER, *argv], capture_output=True).returncode, llm_engines=as_this_build
    )


def test_verification_leaves_devices_to_the_start():
    args = "-ot exps=CUDA0 -otd exps=CUDA0 -devd CUDA0"
    argv = [str(SERVER), *Lab().plan({"model": "/srv/models/Llama-8B-Q4_K_M.gguf", "args": args})["m"]["argv"][1:]]
    assert subprocess.run([*argv, "--version"], capture_output=True).returncode
    complaint_about = ENGINES_ON_HOST["llama_cpp"].complaint_about
    assert complaint_about(argv) is None and "--no-such" in complaint_about([*argv, "--no-such"])


def layer_tensors(architecture, layer):
    """Shapes as llama.cpp lists them."""
    shapes = {"attn_norm": [WIDTH], "ffn_gate": [WIDTH, 32], "ffn_up": [WIDTH, 32], "ffn_down": [32, WIDTH]}
    shapes |= dict.fromkeys(
        {
            "llama": ["ffn_norm"],
            "gemma3": ["ffn_norm", "post_attention_norm", "post_ffw_norm"],
            "qwen35": ["post_attention_norm"],
        }[architecture],
        (WIDTH,),
    )
    if architecture == "qwen35" and (layer + 1) % 4:
        inner, channels = STATE * VALUE_HEADS, STATE * (2 * GROUPS + VALUE_HEADS)
        shapes |= {"attn_qkv": [WIDTH, channels], "attn_gate": [WIDTH, inner], "ssm_conv1d": [4, channels]}
        shapes |= {"ssm_beta": [WIDTH, VALUE_HEADS], "ssm_alpha": [WIDTH, VALUE_HEADS], "ssm_norm": [STATE]}
        shapes |= {"ssm_out": [inner, WIDTH]}
        return {"ssm_dt.bias": [VALUE_HEADS], "ssm_a": [VALUE_HEADS]} | {f"{n}.weight": s for n, s in shapes.items()}
    shapes |= {
        "attn_q": [WIDTH, HEADS * HEAD * (2 if architecture == "qwen35" else 1)],
        "attn_output": [HEADS * HEAD, WIDTH],
    }
    shapes |= {"attn_k": [WIDTH, KV_HEADS * HEAD], "attn_v": [WIDTH, KV_HEADS * HEAD]}
    shapes |= {} if architecture == "llama" else {"attn_q_norm": [HEAD], "attn_k_norm": [HEAD]}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def write_model(path, architecture):
    writer = gguf.GGUFWriter(path, architecture)
    numbers = {
        "block_count": LAYERS, "context_length": 32768, "embedding_length": WIDTH, "feed_forward_length": 32,
        "attention.head_count": HEADS, "attention.head_count_kv": KV_HEADS, "attention.key_length": HEAD,
        "attention.value_length": HEAD, "rope.dimension_count": HEAD,
    }  # fmt: skip
    if architecture == "gemma3":
        numbers["attention.sliding_window"] = 700
    if architecture == "qwen35":
        numbers |= {"ssm.conv_kernel": 4, "ssm.inner_size": STATE * VALUE_HEADS, "ssm.state_size": STATE}
        numbers |= {"ssm.time_step_rank": VALUE_HEADS, "ssm.group_count": GROUPS, "full_attention_interval": 4}
        writer.add_array("qwen35.rope.dimension_sections", [11, 11, 10, 0])
    for key, value in numbers.items():
        writer.add_uint32(f"{architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))])
    writer.add_token_types([2, 3, 3, *[6] * 256])
    tensors = {
        f"blk.{n}.{name}": shape for n in range(LAYERS) for name, shape in layer_tensors(architecture, n).items()
    }
    for name, shape in {"token_embd.weight": [WIDTH, TOKENS], "output_norm.weight": [WIDTH], **tensors}.items():
        writer.add_tensor(name, numpy.zeros(shape[::-1], "float32"))
    for write in (
        writer.write_header_to_file,
        writer.write_kv_data_to_file,
        writer.write_tensors_to_file,
        writer.close,
    ):
        write()


@pytest.mark.parametrize("cache", ["f16", "q8_0", "q4_0"])
@pytest.mark.parametrize("architecture", ["llama", "gemma3", "qwen35"], ids=["plain", "window", "hybrid"])
def test_the_cache_is_what_the_server_logs(tmp_path, architecture, cache):
    path, lab = tmp_path / "m.gguf", Lab()
    write_model(path, architecture)
    lab.paths[str(path)] = {**describe_path(str(path)), "identity": "same"}
    spec = {"model": str(path), "context": 9000, "concurrency": 2, "kv_cache_dtype": cache, "port": free_port()}
    model, log = lab.plan({**spec, "args": "-lv 4 --no-warmup"})["m"], ""
    with subprocess.Popen(
        [SERVER, *model["argv"][1:]], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        while (line := server.stdout.readline()) and "compute buffer size" not in line:
            log += line
        server.kill()
    logged = sum(map(float, re.findall(r"(?:kv_cache|memory_recurrent): size = +([\d.]+) MiB", log)))
    assert 2 * model["memory"]["kv_cache"] / MIB == pytest.approx(logged, rel=0.002), log[-2000:]


@pytest.mark.parametrize("family", gguf_families.FAMILIES)
def test_weights_and_cache_are_what_its_own_planner_says(tmp_path, family):
    path, lab = tmp_path / "m.gguf", Lab()
    gguf_families.write(path, family)
    lab.paths[str(path)] = {**describe_path(str(path)), "identity": "same"}
    for context, cache in [(8192, "f16"), (8000, "q8_0")]:
        model = lab.plan({"model": str(path), "context": context, "kv_cache_dtype": cache})["m"]
        flags = ["-m", path, "-c", str(context), "-np", "1", "-ctk", cache, "-ctv", cache, "-fa", "on", "--no-repack"]
        said = subprocess.run(
            [SERVER.with_name("llama-fit-params"), *flags, "-fitp", "on"], capture_output=True, text=True
        )
        assert said.returncode == 0, said.stderr[-1000:]
        weights, kv_cache = map(int, re.search(r"Host (\d+) (\d+)", said.stdout).groups())
        ours = model["memory"]["weights"] / MIB, model["memory"]["kv_cache"] / MIB
        assert ours == pytest.approx((weights, kv_cache), rel=0.02)


def test_it_says_which_architectures_it_does_not_know():
    complaint_about = ENGINES_ON_HOST["llama_cpp"].complaint_about_model
    assert complaint_about([str(SERVER)], {"architecture": "llama"}) is None
    assert "unknown model architecture: 'novel'" in complaint_about([str(SERVER)], {"architecture": "novel"})


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("GPULAB_API_KEY", "secret")
    write_model(tmp_path / "m.gguf", "llama")
    with contextlib.ExitStack() as stack:

        def start(variable):
            port = str(free_port())
            own = ["--address=127.0.0.1", "--port", port, "--model=m", "--probe=completion", "--kind=llama_cpp"]
            engine = [str(SERVER), "-m", str(tmp_path / "m.gguf"), "--port", port, "--metrics", "-t", "1", "-c", "8192"]
            options = parser().parse_args(["launch", *own, f"--key-variable={variable}", "--", *engine])
            loader = Loader(options, Neighbours(options), PeerLink([], 0, 0))
            stack.callback(loader.unload)
            loader.load(patience=0, asks=False)
            return loader, options

        yield start


def test_it_refuses_a_stranger_on_the_route_of_each_task(load):
    loader, options = load("LLAMA_API_KEY")
    for options.probe in TASKS:
        loader.probe.check_key(60)
    assert loader.engine.is_alive()


def test_it_reads_the_member_of_a_body_that_the_gateway_reads(load):
    """It answers to any model, so `content` stands in: /tokenize shows which text it has taken."""
    loader, _ = load("LLAMA_API_KEY")

    def tokens(text):
        return json.loads(loader.probe.reply_to(Question("/tokenize", text, "application/json"), 60))["tokens"]

    @given(bodies)
    def agree(text):
        if isinstance(name := scan_json(text).members.get("model", ""), str):
            renamed = re.sub(rb'"(mod\\u0065l|\\u006dodel)"', rb'"cont\\u0065nt"', text).replace(
                b'"model":', b'"content":'
            )
            renamed = re.sub(rb'"model"(\s+):', rb'"content"\1:', renamed)
            assert tokens(renamed) == tokens(json.dumps({"content": name}).encode())

    agree()


def test_it_is_found_out_if_it_does_not_read_the_variable(load):
    with pytest.raises(BadAnswer, match="does not check its API key: it answered /v1/completions with no key"):
        load("ANOTHER_VARIABLE")


def test_a_drain_waits_for_its_answer_and_not_for_strangers(load, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(drain, "_QUIET_SECONDS", 0.5)
    monkeypatch.setattr(drain, "_SECONDS_BETWEEN_LOOKS", 0.5)
    loader, options = load("LLAMA_API_KEY")
    asked = {"prompt": "a", "max_tokens": 300, "ignore_eos": True, "stream": True, "grammar": 'root ::= "a"+'}
    # In other processes, since a drain does not count the launcher's own connections.
    hold = f"for _ in 1 2 3; do exec {{fd}}<>/dev/tcp/127.0.0.1/{options.port}; printf 'GET /hea' >&$fd; done"
    answer, url = tmp_path / "answer", f"http://127.0.0.1:{options.port}/v1/completions"
    ask = [
        "curl",
        "-sSNm300",
        "--noproxy",
        "*",
        "--oauth2-bearer",
        "secret",
        "-d",
        json.dumps(asked),
        "-o",
        answer,
        url,
    ]
    with subprocess.Popen(["bash", "-c", f"{hold}; echo; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as held:
        held.stdout.readline()
        with subprocess.Popen(ask):
            eventually(answer.exists)
            drain.drain(loader, options.port, 300)
            held.stdin.close()
            loader.unload()
    assert answer.read_text().endswith("[DONE]\n\n") and "carry no request" in capsys.readouterr().out
