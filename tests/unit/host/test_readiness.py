import json
import sys

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._entry.options import parser
from ansible_collections.gpulab.llm.plugins.module_utils._launcher import launcher, loader
from ansible_collections.gpulab.llm.plugins.module_utils._launcher.questions import BadAnswer, judge
from ansible_collections.gpulab.llm.plugins.module_utils._status.causes import causal_line, with_fix
from testlab.hosts import free_port

ENGINE = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(sys.argv[3].encode())
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET(int(sys.argv[2]))
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def chat(**message):
    return "chat", {"choices": [{"message": message}]}


def ranking(*rows):
    """Engines list the best first."""
    results = [[{"index": index, "relevance_score": score} for index, score in enumerate(row)] for row in rows]
    return "rerank", [{"results": sorted(row, key=lambda one: -one["relevance_score"])} for row in results]


def embeddings(*vectors):
    return "embedding", {"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]}


def verdict(kind, reply, expect=None):
    try:
        judge(kind, [json.dumps(one).encode() for one in (reply if isinstance(reply, list) else [reply])], expect)
    except BadAnswer as failure:
        return str(failure)
    return "ready"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (chat(content="Paris."), "ready"),
        (chat(content=None, reasoning_content="The user asks"), "ready"),
        (("completion", {"choices": [{"text": " Paris"}]}), "ready"),
        (("embedding", {"data": [{"embedding": [0, -0.5]}]}), "ready"),
        (("rerank", {"results": [{"relevance_score": 0}]}), "ready"),
        (chat(content=" \n"), "is empty"),
        (chat(content="!" * 16), "repeats"),
        (chat(content="<pad>" * 16), "dtype"),
        (("embedding", {"data": [{"embedding": [0, 0]}]}), "all zeros"),
        (("embedding", {"data": [{"embedding": [1, float("nan")]}]}), "not finite"),
        (("rerank", {"results": [{"relevance_score": None}]}), "not finite"),
        (("classify", {"data": [{"label": "good", "probs": [0.1, 0.9]}]}), "ready"),
        (("classify", {"data": [{"label": "good", "probs": [float("nan")]}]}), "not finite"),
        (("transcription", {"text": ""}), "ready"),
        (("transcription", {"error": "x"}), "not an OpenAI answer"),
        (ranking([8.8, -4.3, -11], [-9, 7, -10], [-11, -11, 3]), "ready"),
        (ranking([-0.082, -0.077, -0.11], [-0.09, -0.08, -0.1], [-0.1, -0.1, -0.08]), "does not tell a related text"),
        (ranking([1, 1, 1], [1, 1, 1], [1, 1, 1]), "does not tell a related text"),
        (embeddings([1, 0, 0], [0, 1, 0], [0, 0, 1], [3, 1, 0], [1, 3, 0], [0, 1, 3]), "ready"),
        (embeddings(*[[0.5, 0.5]] * 6), "does not tell a related text"),
        (("chat", {"error": "x"}), "not an OpenAI answer"),
    ],
)
def test_only_a_sane_answer_counts(answer, words):
    assert words in verdict(*answer)


@pytest.mark.parametrize(
    ("kind", "status", "reply", "hung"),
    [
        ("completion", 200, {"choices": [{"text": ""}]}, False),
        ("embedding", 200, {"data": [{"embedding": [0, 0]}]}, False),
        ("chat", 200, {"error": "x"}, False),
        ("chat", 500, {"error": "a worker timed out"}, True),
    ],
)
def test_a_bad_answer_after_a_long_start_is_no_hang(monkeypatch, capsys, kind, status, reply, hung):
    monkeypatch.setattr(loader, "_HANG_SECONDS", 0)
    monkeypatch.setattr(launcher.signal, "signal", lambda *_: None)
    port = str(free_port())
    options = ["--p2p-fallback", "--address=127.0.0.1", f"--port={port}", "--model=m", f"--probe={kind}"]
    engine = [sys.executable, "-c", ENGINE, port, str(status), json.dumps(reply)]
    assert launcher.launch(parser().parse_args(["launch", *options, "--", *engine])) == 1
    assert ("Trying again with peer-to-peer transfers off" in capsys.readouterr().out) == hung


def test_verify_wants_its_words():
    assert verdict(*chat(content="PARIS"), "Paris") == "ready" and "lacks 'Rome'" in verdict(
        *chat(content="Paris"), "Rome"
    )


@pytest.mark.parametrize(
    "lines",
    [
        [
            "Traceback",
            "    raise ValueError(",
            "ValueError: THE CAUSE",
            "RuntimeError: Engine core initialization failed",
        ],
        ["FAILED: [code=1] a.cu.o", "nvcc -DX a.cu", "a.cu:1: fatal error: THE CAUSE", "ninja: build stopped: failed."],
        ["WARNING may cause `OSError: too many files`", "ERROR RuntimeError: THE CAUSE"],
        ["0.01.2 W common_fit_params: failed to fit params to free device memory", "0.02.3 E ggml: THE CAUSE failed"],
        ["W load: error: this is harmless", "E srv THE CAUSE"],
        [
            "subprocess.CalledProcessError: Command '['ninja']' returned non-zero exit status 1.",
            "nvcc fatal   : THE CAUSE",
        ],
        ["ptxas fatal   : THE CAUSE", "RuntimeError: Error building extension 'fused'"],
        ["a.cu(3): warning: error: unused", "make[2]: *** [all] Error 1", "a.cu:9: error: THE CAUSE"],
        ["fine", "subprocess.CalledProcessError: THE CAUSE, as nothing else is said", "done"],
        ["EngineCore failed to start.", "subprocess.CalledProcessError: THE CAUSE"],
        ["EngineCore failed to start.", "CalledProcessError: ninja", "/bin/sh: 1: THE CAUSE: not found"],
        ["/usr/bin/ld: cannot find THE CAUSE", "collect2: error: ld returned 1 exit status"],
        ["sh: 1: lsb_release: not found", "E srv THE CAUSE"],
        ["RuntimeError: THE CAUSE (Warning: it is bad)", "it failed"],
        ["I loading", "E srv THE CAUSE", "E srv exiting due to model loading error"],
        ["fine", "THE CAUSE", "gpulab: failed: The engine exited with status 1."],
    ],
)
def test_the_line_that_matters(lines):
    assert "THE CAUSE" in causal_line(lines)


@pytest.mark.parametrize(
    "error", ["CUDA error: out of memory", "E ggml_backend_cuda: cudaMalloc failed: out of memory"]
)
def test_llama_cpp_without_memory_gets_a_fix(error):
    cause = causal_line(["W common_fit_params: failed to fit params to free device memory", error])
    assert cause.startswith(error) and "Lower `context`" in with_fix(cause)


VLLM_PREFIXES = ["", "(Worker pid=1) ", "[rank0]: ", "(Worker pid=1) ERROR 12-26 10:00:00 [file.py:1] "]


@pytest.mark.parametrize("prefix", VLLM_PREFIXES)
@pytest.mark.parametrize(
    "cause",
    [
        "RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)",
        "OSError: too many open files, raise the limit",
        "ValueError: WARNING is no level, try DEBUG",
    ],
)
def test_a_cause_may_name_a_log_level_or_say_raise(prefix, cause):
    lines = ['  File "a.py", line 1, in f', "    raise Failure(text)", cause, "RuntimeError: it did not start"]
    assert causal_line([prefix + line for line in lines]) == cause


@pytest.mark.parametrize("prefix", [*VLLM_PREFIXES, "(RayWorkerWrapper pid=1, ip=10.0.0.2) "])
def test_a_source_line_is_no_cause(prefix):
    assert causal_line([prefix + "    raise ValueError(text)", "loading failed"]) == "loading failed"


@pytest.mark.parametrize(
    "start",
    [
        "WARNING 12-26 10:00:00 [file.py:1]",
        "(Worker pid=1) INFO 12-26 10:00:00 [file.py:1]",
        "(RayWorkerWrapper pid=1, ip=10.0.0.2) DEBUG 12-26 10:00:00 [file.py:1]",
        "WARNING:root:",
        "  WARNING:",
        "[INFO]",
        "[2026-12-26 10:00:00] INFO file.py:1:",
        "2026-12-26T10:00:00Z WARNING",
        "2026-12-26 10:00:00,123 - flashinfer.jit - INFO -",
        "lab:12:12 [0] NCCL INFO",
    ],
)
def test_an_error_that_an_aside_quotes_is_no_cause(start):
    assert causal_line([f"{start} ignoring OSError: no plugin", "loading failed"]) == "loading failed"
