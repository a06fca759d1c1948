import pytest
from launches.adopting import part, read

VLLM = "vllm/vllm-openai"


def service(*lines, name="chat"):
    return f"services:\n  {name}:\n" + "".join(f"    {line}\n" for line in lines)


def chat(*lines):
    return service(f"image: {VLLM}", "command: org/m", *lines)


def reserved(request):
    return f"deploy: {{resources: {{reservations: {{devices: [{request}]}}}}}}"


@pytest.mark.parametrize(
    ("text", "cards", "words"),
    [
        (chat("devices: [nvidia.com/gpu=4]"), [4], ""),
        (chat("devices: [{source: nvidia.com/gpu=GPU-ab, target: x}]"), ["GPU-ab"], ""),
        (chat("devices: ['/dev/nvidia4:/dev/nvidia4', /dev/nvidiactl]"), [4], "number it differently"),
        (chat("gpus: [{device_ids: ['4']}]"), [4], ""),
        (chat("gpus: all"), None, ""),
        (chat(reserved("{driver: cdi, device_ids: [nvidia.com/gpu=4]}")), [4], ""),
        (chat(reserved("{driver: cdi, device_ids: [nvidia.com/gpu=all]}")), None, ""),
        (chat(reserved("{count: 1}")), None, "is a count"),
        (chat(reserved("{device_ids: ['${CARD}']}")), None, "`gpus` depends on $CARD"),
        (chat("runtime: nvidia", "environment: [NVIDIA_VISIBLE_DEVICES=4]"), [4], ""),
        (chat("runtime: nvidia", "environment: {NVIDIA_VISIBLE_DEVICES: '6,4', CUDA_VISIBLE_DEVICES: 1}"), [6], ""),
        (chat("runtime: nvidia", "environment: [NVIDIA_VISIBLE_DEVICES=none]"), "cpu", ""),
        (chat(reserved("{device_ids: ['4']}"), "environment: [NVIDIA_VISIBLE_DEVICES=0]"), [4], "overrides"),
        (chat(reserved("{device_ids: ['4']}"), "environment: [CUDA_VISIBLE_DEVICES=0]"), [4], ""),
        (chat(reserved("{device_ids: ['4']}"), "environment: [CUDA_VISIBLE_DEVICES=4]"), [4], "its own cards from 0"),
        (chat(), None, "asks for no card"),
        (f"docker run --gpus=device=4 {VLLM} org/m", [4], ""),
        (f"docker run --gpus 'driver=nvidia,\"device=GPU-ab\",capabilities=gpu' {VLLM} org/m", ["GPU-ab"], ""),
        (f"podman run --device=nvidia.com/gpu=4 {VLLM} org/m", [4], ""),
        (f"docker container run --runtime=nvidia -eNVIDIA_VISIBLE_DEVICES=4 {VLLM} org/m", [4], ""),
        (f"export CUDA_VISIBLE_DEVICES=4; docker run --gpus all {VLLM} org/m", None, ""),
        (f"export CUDA_VISIBLE_DEVICES=4; docker run --gpus all -e CUDA_VISIBLE_DEVICES {VLLM} org/m", [4], ""),
        ("docker run ghcr.io/ggml-org/llama.cpp:server -hf o/r:Q8_0", "cpu", "no CUDA"),
    ],
)
def test_each_way_to_name_cards(text, cards, words):
    (model,), notes = read(text)
    assert model.get("gpus") == cards and words in notes


BASE = service(f"image: {VLLM}", "command: org/m --seed 1", "environment: [NCCL_A=1, NCCL_B=1]", "ports: ['81:8000']")


@pytest.mark.parametrize(
    ("text", "files", "keys"),
    [
        (service(f"image: {VLLM}", "command: org/m ${MORE} ${NONE:-} ${X:+--no}"), {".env": 'export N=3 # n\nMORE="--seed ${N}"'}, {"args": {"seed": 3}}),
        (service(f"image: {VLLM}", "command: org/m --seed ${N:-2}", "env_file: a.env"), {"a.env": "N=3"}, {"args": {"seed": 2}}),
        (chat("env_file: [a.env, {path: b.env}]", "environment: {NCCL_C: 3, NCCL_D: }"), {"a.env": "NCCL_A=1\nNCCL_B=1", "b.env": "NCCL_B='$2'\nNCCL_C=2", ".env": "NCCL_D=4"}, {"env": {"NCCL_A": "1", "NCCL_B": "$2", "NCCL_C": "3", "NCCL_D": "4"}}),
        (f"x-a: &a {{image: {VLLM}, command: org/x, gpus: [{{device_ids: ['1']}}]}}\n" + service("command: org/m", "<<: *a"), {}, {"model": "org/m", "gpus": [1]}),
        (service("extends: {file: lib/b.yml, service: chat}", "environment: {NCCL_B: 2}", "command: org/n"), {"lib/b.yml": BASE}, {"model": "org/n", "args": None, "port": 81, "env": {"NCCL_A": "1", "NCCL_B": "2"}}),
        ("include: [lib/b.yml]", {"lib/b.yml": BASE.replace("seed 1", "seed $S"), "lib/.env": "S=5"}, {"args": {"seed": 5}}),
        (BASE, {"compose.override.yml": service("command: [org/n]", "ports: !override ['82:8000']", "environment: {NCCL_A: !reset null}")}, {"model": "org/n", "port": 82, "env": {"NCCL_B": "1"}}),
        (service(f"image: {VLLM}", "entrypoint: vllm serve org/m", "command: [--seed, '1']"), {}, {"model": "org/m", "args": {"seed": 1}}),
        (service(f"image: {VLLM}", "entrypoint: []", "command: [sh, -c, 'vllm serve $$M']", "environment: [M=org/m]"), {}, {"model": "org/m"}),
        (service(f"image: {VLLM}", "command: [--model org/m, --seed 1]"), {}, {"model": "org/m", "args": {"seed": 1}}),
        (service(f"image: {VLLM}", "entrypoint: /up.sh", "volumes: ['./bin/go.sh:/up.sh']", "command: org/m"), {"bin/go.sh": 'exec vllm serve "$@" --seed 1'}, {"model": "org/m", "args": {"seed": 1}}),
        (service(f"image: {VLLM}", "volumes: ['./conf:/c']", "command: --config /c/v.yaml"), {"conf/v.yaml": "model: org/m"}, {"model": "org/m"}),
        (service("build: {context: img, args: {M: org/n}}", "command: --seed 1"), {"img/Dockerfile": 'FROM x\nARG M=org/m\nENV M=$M\nENTRYPOINT ["sh", "-c", "vllm serve $M $@", "-"]'}, {"model": "org/n", "args": {"seed": 1}}),
        (chat("ports: [{target: 8000, published: '9000', host_ip: 10.0.0.1}]"), {}, {"listen": "10.0.0.1", "port": 9000}),
        (chat("ports: ['1:8000/udp', '[::1]:9000-9009:7999-8008/tcp']"), {}, {"listen": "::1", "port": 9001}),
        (service(f"image: {VLLM}", "command: /x/a", "volumes: ['w:/x']") + "volumes: {w: {driver_opts: {o: bind, device: /srv}}}", {}, {"model": "/srv/a"}),
        (service(f"image: {VLLM}", "command: /x/a", "volumes: ['w:/x']"), {}, {"model": "/x/a"}),
        (service("image: ghcr.io/ggml-org/llama.cpp:server-cuda", "network_mode: host", "volumes: ['/srv:/app/m']", "environment: {LLAMA_ARG_MODEL: m/a.gguf, LLAMA_ARG_UBATCH: 64, LLAMA_ARG_ENDPOINT_METRICS: 1}"), {}, {"model": "/srv/a.gguf", "listen": "0.0.0.0", "args": {"ubatch-size": 64, "metrics": True}}),
        (service("image: ghcr.io/ggml-org/llama.cpp:full-cuda", "command: --server -hf o/r:Q8_0"), {}, {"model": "o/r:Q8_0", "args": None}),
        (f"    talk:\n      image: {VLLM}\n      command: org/m\n", {}, {"name": "talk", "model": "org/m"}),
        (f"image: {VLLM}\ncommand: org/m\nports: ['81:8000']", {}, {"name": "m", "port": 81}),
        (f"- name: talk\n  image: {VLLM}\n  env: [{{name: M, value: org/m}}]\n  args: [$(M)]", {}, {"name": "talk", "model": "org/m"}),
    ],
)  # fmt: skip
def test_compose_by_its_specification(text, files, keys):
    (model,), _ = read(text, "compose.yml", files)
    assert part(model, *keys) == tuple(keys.values())


@pytest.mark.parametrize(
    "other",
    [
        "{image: ghcr.io/huggingface/text-generation-inference, command: --model-id org/x --port 80}",
        "{image: lmsysorg/sglang, command: python3 -m sglang.launch_server --model org/x}",
        "{image: lab/asr, command: --model tiny --beam 5 --language en}",
        "{image: lab/vllm-router, command: --port 80}",
        "{image: 'ghcr.io/ggml-org/llama.cpp:light', command: -m /a.gguf}",
        "{image: ollama/ollama}",
    ],
)
def test_another_server_is_named_and_left_out(other):
    models, notes = read(chat() + f"  side: {other}")
    assert [model["name"] for model in models] == ["chat"] and "`side` is left out" in notes


def test_a_profile_that_is_not_on_is_stopped():
    text = chat("profiles: [big]") + f"  small: {{image: {VLLM}, command: org/s}}"
    models, notes = read(text)
    assert [model.get("state") for model in models] == ["stopped", None] and "profile `big` is not on" in notes
    assert [model.get("state") for model in read(text, _env="COMPOSE_PROFILES=big")[0]] == [None, None]
    assert "state" not in read(chat("profiles: [big]"))[0][0]


def test_the_command_line_of_compose_names_its_files_and_variables():
    files = {"a.yml": BASE, "b.yml": service("command: $M --seed $S"), "x.env": "M=org/n\nS=1", ".env": "M=org/no"}
    (model,), _ = read("S=2 docker compose -f a.yml -f b.yml --env-file x.env up -d", files=files)
    assert part(model, "model", "args", "port") == ("org/n", {"seed": 2}, 81)


def test_dockers_own_env_file_keeps_quotes_and_yields_to_options():
    (model,), _ = read(f"docker run -e NCCL_B=2 --env-file a.env {VLLM} org/m", a_env='NCCL_A="1"\nNCCL_B=1')
    assert model["env"] == {"NCCL_A": '"1"', "NCCL_B": "2"}


@pytest.mark.parametrize("start", ["-d --gpus all \\\n -p 81:8000 \\\n", "-p 81:8000\n", "docker run -dp 81:8000 "])
def test_docker_options_with_and_without_their_first_line(start):
    assert part(read(f"{start}{VLLM}:v1 --model org/m")[0][0], "model", "port") == ("org/m", 81)


def test_only_the_last_stage_of_a_dockerfile_counts():
    text = f'ARG I={VLLM}\nFROM x AS b\nENV NCCL_A=1\nCMD make\nFROM $I\nENV M org/m\nENTRYPOINT vllm serve $M\nCMD ["--seed", "1"]'
    assert part(read(text)[0][0], "model", "env", "args") == ("org/m", None, None)


def test_paths_in_a_containers_variables_are_the_hosts():
    (model,), _ = read(f"docker run -v /s:/x -e CUDA_HOME=/cuda -e VLLM_LOGGING_CONFIG_PATH=/x/l {VLLM} org/m")
    assert model["env"] == {"VLLM_LOGGING_CONFIG_PATH": "/s/l"}


def test_the_items_of_a_command_alone():
    assert part(read("  - --model\n  - org/m\n  - --port=81")[0][0], "model", "port") == ("org/m", 81)


def test_a_comment_in_a_command_turns_no_flag_on():
    (model,), notes = read(service(f"image: {VLLM}", "command: |", "  org/m", "  # --enforce-eager", "  --seed 1"))
    assert model["args"] == {"seed": 1} and "`#` starts no comment" in notes
    assert "`#` starts no comment" in read(service(f"image: {VLLM}", "command: >", "  org/m", "  # --seed 1"))[1]


def test_compose_as_a_web_page_gives_it():
    text = service(f"image:\xa0{VLLM}", "command: org/m --served-model-name a \u2013seed 1").replace("  ", "\xa0 ")
    assert part(read(text)[0][0], "served_names", "args") == (["a"], {"seed": 1})


@pytest.mark.parametrize(
    ("image", "is_fork"),
    [("ghcr.io/ikawrakow/ik-llama-cpp:cu12-server", True), ("ghcr.io/ggml-org/llama.cpp:server-cuda", False)],
)
def test_an_image_of_others_may_be_a_fork(image, is_fork):
    text = service(
        f"image: {image}", "gpus: all", "volumes: [/srv:/m]", "command: --model /m/a.gguf --ctx-size 8192 -np 1"
    )
    (model,), notes = read(text)
    assert model["model"] == "/srv/a.gguf" and ("If it is a fork" in notes) == is_fork
