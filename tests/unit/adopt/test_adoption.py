import pytest
from ansible.parsing.yaml.loader import AnsibleLoader
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.problems import BadInput
from hypothesis import given, settings
from hypothesis import strategies as st
from launches.adopting import adopted, part, read
from planning import ROOT, Lab
from simulation.hardware import LABS, R535


def pasted(name):
    return (ROOT / "tests/launches" / name).read_bytes().decode()


def test_the_scripts_of_lab_mixed_plan_as_they_were_meant():
    models, notes = read(pasted("mixed.txt"))
    plan = Lab(LABS["mixed"]).plan(models, llm_api_key="k")
    assert plan.ok and (plan.cards("qwen3.6"), plan.cards("qwen3.6-2")) == ([0], [1, 2])
    assert part(models[0], "context", "kv_cache_dtype", "concurrency", "port") == (150000, "q4_0", 1, 3000)
    assert models[1]["args"]["speculative-config"] == {"method": "qwen3_next_mtp", "num_speculative_tokens": 4}
    assert (
        "Hazard, line 5: CUDA_VISIBLE_DEVICES=0 without CUDA_DEVICE_ORDER" in notes and notes.count("without CUDA") == 1
    )
    assert "line 28: Nothing reads `VLLM_ATTENTION_BACKEND`" in notes and "also answers to `qwen3.6`" in notes
    assert "Set `llm_api_key`" in notes and "TO DO" not in notes and "env" not in models[1]


def test_the_docker_lines_of_labs_busy_and_offline_get_their_refusals():
    busy = Lab(LABS["busy"]).stranger(0, 15.5).plan(read(pasted("busy.sh"))[0])
    assert "holds 15.50 GiB" in busy.refusal("memory")
    large, small = read(pasted("offline.sh"))[0]
    dgx = Lab(LABS["offline"], R535, glibc="2.31")
    assert "overflows" in dgx.plan([large]).refusal("dtype") and "256-wide heads" in dgx.plan([small]).refusal("dtype")


def test_exports_change_between_two_servers():
    text = """
        export CUDA_VISIBLE_DEVICES=0,1
        nohup python -m vllm.entrypoints.openai.api_server --model /m/a --trust_remote_code --dtype half -tp 2 > a 2>&1 &
        export CUDA_VISIBLE_DEVICES=2
        nohup python -m vllm.entrypoints.openai.api_server --model /m/b > b 2>&1 &
    """
    (first, second), notes = read(text)
    assert part(first, "gpus", "dtype", "args", "port") == ([0, 1], "half", {"trust-remote-code": True}, 8000)
    assert part(second, "gpus", "port", "served_names") == ([2], None, ["/m/b"])
    assert "has port 8000 too" in notes and "open to the network with no key" in notes


@pytest.mark.parametrize(
    "text",
    [
        "NCCL_DEBUG=1 \\\nvllm serve --enforce-eager --tokenizer /m/a \\\n --max-model-len 9 /m/a",
        "NCCL_DEBUG=1\nvllm serve /m/a\n--enforce_eager\n--enforce-eager\n\n--max_model_len=9",
        'export NCCL_DEBUG=1; CMD="vllm serve /m/a \\\n --enforce-eager --max-model-len 9"\necho $CMD\n$CMD',
        'CMD="vllm serve /m/a --enforce-eager --max-model-len 9"\nNCCL_DEBUG=1 eval "$CMD"',
        "export M=/m \\\n# X=1 \\\nNCCL_DEBUG=1\nuv run vllm serve $M/a --enforce-eager --max-model-len ${L:-${K:-9}}",
        'A=(--enforce-eager)\nA+=(--max-model-len 9)\nenv NCCL_DEBUG=1 .venv/bin/vllm serve /m/a "${A[@]}"',
        "conda activate x\ncd /m && NCCL_DEBUG=1 vllm serve ./a \\ --enforce-eager \\ --max-model-l 9 | tee log",
        "tmux new -d 'NCCL_DEBUG=1 vllm serve /m/a >log --enforce-eager --max-model-len 9'",
        "docker run -it -e NCCL_DEBUG=1 -v /m/a/:/model\nlab/mine:1\n--model /model\t--enforce_eager True --max-model-len 9 \\",
        'FROM vllm/vllm-openai\nENV NCCL_DEBUG=1\nCMD ["--model", "/m/a", \\\n "--enforce-eager", "--max-model-len", "9"]',
        "[Service]\nExecStart=/usr/bin/docker run -e NCCL_DEBUG=1 -v /m:/x vllm/vllm-openai /x/a --enforce-eager --max-model-len 9",
        """services:
          x:
            image: vllm/vllm-openai
            environment: {NCCL_DEBUG: 1}
            volumes: [{type: bind, source: /m, target: /x}]
            command: >
              --model /x/a --enforce-eager
              --max-model-len 9""",
        """spec:
          containers:
            - image: x
              env: [{name: NCCL_DEBUG, value: "1"}]
              command: [sh, -c]
              args:
                - |
                  pip install transformers>=5.5.0 \\
                  exec python3 -m vllm.entrypoints.openai.api_server --model /m/a --enforce-eager --max-model-len "9"
        """,
    ],
)
def test_one_launch_in_many_forms(text):
    (model,), _ = read(text)
    assert part(model, "model", "context", "args", "env") == ("/m/a", 9, {"enforce-eager": True}, {"NCCL_DEBUG": "1"})


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("CUDA_VISIBLE_DEVICES=2,1 llama-server -m /a.gguf -ts 3,1", {"gpus": [1, 2], "args": {"tensor-split": "1,3"}}),
        (
            "CUDA_VISIBLE_DEVICES=4,5 llama-server -m /a.gguf -sm none -mg 1",
            {"gpus": [5], "args": {"split-mode": "none"}},
        ),
        ("llama-server -m /a.gguf -ot a=CPU -ot b=CPU", {"args": {"override-tensor": ["a=CPU", "b=CPU"]}}),
        ("LLAMA_ARG_NO_MMAP=1 $BIN -m /a.gguf; llama-server --version", {"args": {"no-mmap": True}}),
        ("CUDA_VISIBLE_DEVICES=5,6 $VLLM serve /m -tp $TP", {"gpus": [5, 6]}),
        ("vllm serve /m \\\n --dtype half `# V100` \\\n --max-model-len $((32 * 1024))", {"context": 32768}),
        (
            "cd /s; vllm serve /m --chat-template t.jinja --lora-modules a=./l",
            {"args": {"chat-template": "/s/t.jinja", "lora-modules": "a=/s/l"}},
        ),
        (
            "docker run --oom-kill-disable --gpus all $MORE -p 8001:8000 vllm/vllm-openai --model a/b",
            {"port": 8001, "args": None},
        ),
        ("services:\n x:\n  image: vllm\n  env_file: s.env\n  command: a/b", {"gpus": [1]}),
        (
            "llama-server -m /a.gguf &\ncat > x.service <<EOT\n[Service]\nExecStart=vllm serve /m\nEOT",
            {"model": "/a.gguf"},
        ),
    ],
)
def test_what_a_launch_meant_is_kept(text, keys):
    (model,), _ = read(text, s_env="CUDA_VISIBLE_DEVICES=1")
    assert part(model, *keys) == tuple(keys.values())


@pytest.mark.parametrize(
    "text",
    [
        "f() { local p=$1; vllm serve /m --port $p & }\nf 8001\nf 8002",
        "for i in {1..2}; do vllm serve /m --port $((8000+i)); done",
        "for i in $(seq 1 2); do vllm serve /m --port 800$i; done",
    ],
)
def test_functions_and_loops_start_several(text):
    assert [model["port"] for model in read(text)[0]] == [8001, 8002]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("export OPENAI_API_KEY=x; vllm serve $M", "open to the network with no key"),
        ("NCCL_DEBUG=1\n\nsleep 1\nvllm serve /m", "is not exported"),
        ('[ -n "$BIG" ] && M=/big\nvllm serve $M', "set under a condition"),
        ("if x; then vllm serve /a; fi", "starts under a condition"),
        ("vllm serve /m --port 80", "is for root"),
        ("cd /srv; vllm serve models/a", "taken for a hub id"),
    ],
)
def test_what_the_user_should_check_is_noted(text, words):
    assert words in read(text)[1]


def test_what_is_not_known_is_reported_by_line():
    (model,), notes = read("vllm serve $MODEL \\\n -- host ::1 \\\n --port $PORT \\\n -tp $(nproc) stray\n$BIN -ngl 99")
    assert part(model, "model", "listen", "args") == ("$MODEL", "::1", None)
    for words in ("1: `model` depends on $MODEL", "3: `--port` depends on $PORT", "4: `--tensor-parallel-size`"):
        assert f"TO DO, line {words}" in notes
    assert "line 4: A word here belongs to no flag" in notes and "line 5: This looks like part of a launch" in notes


def test_docker_gives_cards_and_ports():
    (model,), notes = read("docker run --gpus '\"device=1,2\"' -p 8001:8000 vllm/vllm-openai --model org/repo")
    assert part(model, "gpus", "listen", "port", "model") == ([1], "0.0.0.0", 8001, "org/repo")
    assert "given 2 cards, and its flags use 1" in notes and "CUDA_DEVICE_ORDER" not in notes
    assert "`--gpus 0` is a count" in read("docker run --gpus 0 vllm/vllm-openai --model org/repo")[1]


def test_compose_with_an_entry_point_that_adds_flags():
    text = """
    services:
      cache: {image: redis}
      chat:
        image: vllm/vllm-openai:v1
        ports: ["${BIND:-127.0.0.1}:${PORT:-${P:-8020}}:8000"]
        volumes: ["${DIR}:/models"]
        environment: [HF_TOKEN, NCCL_P2P_DISABLE=1, VLLM_NO_SUCH=1, OMP_NUM_THREADS]
        deploy: {resources: {reservations: {devices: [{device_ids: ["2", "3"]}]}}}
        entrypoint: [bash, -c, 'exec vllm serve $${EAGER:+--enforce-eager} --seed 7 "$$@"', --]
        command:
          - --model
          - /models/a
          - --served-model-name
          - one
          - two
          - --tensor-parallel-size=2
          - --enable-auto-tool-choice=true
          - --speculative-config={"model":"/models/draft"}
    """
    (model,), notes = read(text, _env="DIR=/srv\n")
    assert part(model, "name", "model", "served_names", "gpus", "port") == (
        "chat",
        "/srv/a",
        ["one", "two"],
        [2, 3],
        8020,
    )
    assert model["args"] == {"seed": 7, "enable-auto-tool-choice": True, "speculative-config": {"model": "/srv/draft"}}
    assert "`OMP_NUM_THREADS` depends on" in notes and "Set `llm_hf_token`" in notes and "`VLLM_NO_SUCH`" in notes


def test_a_unit_with_a_working_directory_and_an_environment_file():
    text = """[Service]
    WorkingDirectory=/opt/llama
    ExecStart=/opt/llama/llama-server -m models/a.gguf \\
        # -c 1 \\
        --mmproj models/mm.gguf -ngl 99 -c 8192 -np 2 -ctk q8_0 -ctv q4_0 --flash-attn --port ${PORT} $MORE
    Environment="CUDA_VISIBLE_DEVICES=1" LLAMA_ARG_THREADS=4
    EnvironmentFile=/etc/default/llama
    """
    (model,), _ = read(text, "coder.service", llama='PORT=81\nMORE="--temp 0.60"')
    assert part(model, "name", "model", "context", "concurrency", "port") == (
        "coder",
        "/opt/llama/models/a.gguf",
        4096,
        2,
        81,
    )
    assert model["args"] == {
        "threads": 4, "mmproj": "/opt/llama/models/mm.gguf", "n-gpu-layers": 99, "cache-type-k": "q8_0",
        "cache-type-v": "q4_0", "flash-attn": True, "temp": "0.60",
    }  # fmt: skip
    assert "line 7: /etc/default/llama is not read" in read(text)[1]


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("-hf o/r", "o/r:Q4_K_M"),
        ("-hf o/r:Q8_0", "o/r:Q8_0"),
        ("--hf-repo o/r --hf-file r-UD-Q5_K_XL.gguf", "o/r:UD-Q5_K_XL"),
    ],
)
def test_llama_cpp_from_the_hub(flags, model):
    assert part(read(f"llama-server {flags} -fa --ctx-size 0")[0][0], "model", "context", "args") == (
        model,
        None,
        {"flash-attn": True},
    )


def test_a_config_file_is_read_where_it_lies_beside():
    (model,), _ = read("vllm serve --config /x/c.yaml --port 1", c_yaml="model: /m/a\nport: 2\nenforce_eager: true")
    assert part(model, "model", "port", "args") == ("/m/a", 1, {"enforce-eager": True})
    assert "/x/c.yaml is not read" in read("vllm serve --config /x/c.yaml")[1]


@pytest.mark.parametrize(
    "text",
    [
        "vllm serve /m --api-key SECRET SECRET2 --hf-token=SECRET",
        "K=SECRET; VLLM_API_KEY=$K HF_TOKEN=SECRET vllm serve /m --api_key $(echo SECRET)",
        'vllm serve /m --apikey SECRET --token SECRET --otlp-traces-endpoint https://u:SECRET@x --x \'{"aws_secret":"SECRET"}\'',
        "llama-server -m /m.gguf --api-key -SECRET -hft SECRET SECRET",
        "docker run -e AWS_SECRET_ACCESS_KEY=SECRET -e https_proxy=http://u:SECRET@p -e X=SECRET vllm --model o/r",
    ],
)
def test_no_secret_is_written_or_shown(text):
    adoption = adopted(text)
    assert (
        "SECRET" not in (adoption.text + "".join(adoption.notes)).replace("AWS_SECRET", "")
        and "Secret," in adoption.text
    )


def test_braces_are_not_taken_for_a_template():
    text = adopted("vllm serve /m --chat-template '{{ x }}\n#'").text
    assert "chat-template: !unsafe" in text
    assert AnsibleLoader(text).get_single_data()["llm_models"][0]["args"]["chat-template"] == "{{ x }}\n#"


SAMPLES = [pasted("mixed.txt"), pasted("busy.sh"), *test_one_launch_in_many_forms.pytestmark[0].args[1]]
DEBRIS = ["", *"\"'$\\{}()[]:=-`#\n\0 ", "${", "$(", "<<E"]


@pytest.mark.parametrize("sample", SAMPLES, ids=range(len(SAMPLES)))
@pytest.mark.parametrize("batch", range(4))  # in one long run, Hypothesis would mostly vary its earlier examples
@settings(max_examples=10)
@given(st.data())
def test_damaged_input_gives_yaml_or_a_clear_error(sample, batch, data):
    damage = data.draw(
        st.dictionaries(st.sampled_from(range(len(sample))), st.sampled_from(DEBRIS), min_size=4, max_size=6)
    )
    try:
        assert read("".join(damage.get(offset, character) for offset, character in enumerate(sample)))[0]
    except BadInput as refusal:
        assert "start" in refusal.message
