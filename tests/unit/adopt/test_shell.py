import subprocess

import pytest
from launches.adopting import part, read

# Each sets V. Bash itself says what V comes to.
SCRIPTS = [
    'V=a; if [ "${FAST:-yes}" = no ]; then V=b; fi',
    'V=a; if [ "${FAST:-no}" = no ]; then V=b; else V=c; fi',
    "N=3; if [ $N -gt 4 ]; then V=a; elif [[ $N -ge 3 && $N != 7 ]]; then V=b; else V=c; fi",
    'if [ -z "$V" ]; then V=a; fi',
    'V=a; [ -n "${X:-}" ] && V=b',
    'X=1; [ "$X" = 2 ] && V=a || V=b',
    'X=2; [ "$X" = 2 ] && V=a || V=b',
    'X=1; test "$X" = 2 || V=b',
    'X=1; [ "$X" = 2 ] || [ "$X" = 1 ] && V=b',
    'X=1; V=a; if [ "$X" = 2 ] || [ "$X" = 3 ]; then V=b; fi',
    'X=1; V=a; if [ "$X" = 1 ] && [ "$X" = 3 ]; then V=b; fi',
    "X=1; V=a; if ! [ $X = 2 -o $X = 3 ]; then V=b; fi",
    "X=false; V=a; if $X; then V=b; fi",
    "X=Qwen3-AWQ; V=a; [[ $X == *AWQ* ]] && V=b",
    'X=Qwen3-AWQ; V=a; [[ $X == "*AWQ*" ]] && V=b',
    "X=12; V=a; [[ $X =~ ^[0-9]+$ ]] && V=b",
    "X=2; V=a; (( X > 1 )) && V=b",
    'case "${1:-mid}" in\n small|s) V=a ;;\n m*) V=b ;;\n *) V=c ;;\nesac',
    'case "$1" in\n small) V=a ;;\n *) V=c ;;\nesac',
    'V=a\nwhile [[ $# -gt 0 ]]; do\n case $1 in\n --v) V=$2; shift 2 ;;\n *) exit 1 ;;\n esac\ndone',
    'set -- -x --v b\nwhile [ $# -gt 0 ]; do\n case $1 in\n --v) V=$2; shift 2 ;;\n *) shift ;;\n esac\ndone',
    'V=a; while getopts "v:" o; do case $o in v) V=$OPTARG ;; esac; done',
    'set -- -v b; while getopts "v:" o; do case $o in v) V=$OPTARG ;; esac; done',
    ': "${V:=a}"',
    "X=$1; V=${X:-a}",
    "X=; V=a${X-b}${X:-c}${X+d}${X:+e}${Y+f}",
    "X=/m/Org/a-b.gguf; V=${X##*/}+${X%.*}+${X#/m}+${X%%-*}+${X//\\//_}+${X/a/z}+${X,,}+${X:3:3}+${#X}",
    "X=/m/a.gguf; V=$(basename $X .gguf)$(dirname $X)",
    "A=(p q r); V=${A[1]}${#A[@]}${A[-1]}$A",
    'A=(p q); A+=(r); A[0]=z; V="${A[*]}"',
    'declare -A M=([x]=p [y]=q); K=y; V=${M[$K]}',
    'X=0,1,2; IFS=, read -ra A <<< "$X"; V=n${#A[@]}',
    'IFS=: read -r X V <<< "p:q:r"',
    "N=X; X=a; V=${!N}",
    "V=n$(( (3 + 4) * 2 / 3 % 3 + 2**3 ))",
    "V=n; for ((i = 0; i < 3; i++)); do V+=$i; done",
    "V=n; i=0; while [ $i -lt 3 ]; do V+=$i; i=$((i + 1)); done",
    "V=n; for x in a b c d; do [ $x = b ] && continue; [ $x = d ] && break; V+=$x; done",
    'V=n; A=(p q); for i in "${!A[@]}"; do V+=$i${A[$i]}; done',
    "V=a; f() { local V=b; }; f",
    "V=a; f() { V=$1; }; f b",
    "V=a; f() { V=b; }",
    'f() { [ "$1" = x ] && return; V=b; }; V=a; f x',
    'on() { [ "$1" = 1 ]; }; V=a; if on 0; then V=b; fi',
    'on() { case $1 in 1) return 0 ;; *) return 1 ;; esac; }; V=a; if on 0; then V=b; fi',
    "V=a; (V=b)",
    "V=a; V=b true",
    "V=a; V=b && true &",
    "V=a; unset V; V=${V:-c}",
    "eval 'V=a'",
    "V=$'a\\tb'\"c\\\"d\"'e\\'",
    'V="a\\\nb"',
    'X="p q"; V="${Y:-"r $X"}"',
    "V=n$(seq -s, 0 2)",
]  # fmt: skip


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_value_comes_out_as_in_bash(script):
    real = subprocess.run(["bash", "-c", f'{script}\nprintf %s "$V"'], env={}, capture_output=True, text=True)
    (model,), _ = read(f'#!/bin/bash\n{script}\nvllm serve /m --chat-template "$V"')
    assert real.stdout and model["args"] == {"chat-template": real.stdout}


@pytest.mark.parametrize(
    ("script", "cards"),
    [
        ("source lab.env", None),
        ("set -a; . ./lab.env; set +a", [1]),
        ('set -o allexport; source "$(dirname "$0")/lab.env"', [1]),
        ('D="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"; [ -f "$D/lab.env" ] && set -a && . "$D/lab.env"', [1]),
        ("export $(grep -v '^#' lab.env | xargs)", [1]),
        ("source lab.env; export CUDA_VISIBLE_DEVICES", [1]),
        ("CUDA_VISIBLE_DEVICES=1", None),
        ("export CUDA_VISIBLE_DEVICES=1; export -n CUDA_VISIBLE_DEVICES", None),
        ("export CUDA_VISIBLE_DEVICES=1; unset CUDA_VISIBLE_DEVICES", None),
        ("export CUDA_VISIBLE_DEVICES=1; env -u CUDA_VISIBLE_DEVICES \\", None),
        ("export CUDA_VISIBLE_DEVICES=1; sudo \\", None),
        ("export CUDA_VISIBLE_DEVICES=1; sudo -E \\", [1]),
        ("export CUDA_VISIBLE_DEVICES=1\nexit 0\n#!/bin/sh", None),
        ("export NVIDIA_VISIBLE_DEVICES=1", None),
        ("export CUDA_VISIBLE_DEVICES=", "cpu"),
        ("set -a; source /secondary/lab.env", [1]),
    ],
)
def test_only_what_is_exported_reaches_the_engine(script, cards):
    (model,), _ = read(f"#!/bin/bash\n{script}\nllama-server -m /a.gguf", lab_env="# cards\nCUDA_VISIBLE_DEVICES=1\n")
    assert model.get("gpus") == cards


@pytest.mark.parametrize(
    ("script", "models", "words"),
    [
        ('if [ "${BIG:-0}" = 1 ]; then vllm serve /b; else vllm serve /a; fi', ["/a"], "its branch is not taken"),
        ("case $1 in\nstart) vllm serve /a ;;\nstop) pkill vllm ;;\n*) exit 1 ;;\nesac", ["/a"], "under a condition"),
        ("case $1 in\na) vllm serve /a ;;\nb) vllm serve /b ;;\n*) exit 1 ;;\nesac", ["/a", "/b"], "under a condition"),
        (
            "case $1 in\na) M=/a ;;\nb) M=/b ;;\n*) exit 1 ;;\nesac\nvllm serve $M",
            ["/a"],
            "`M` is set under a condition",
        ),
        ("M=/a; if [ ! -d $M ]; then echo no; exit 1; fi; vllm serve $M", ["/a"], ""),
        ("if pgrep vllm; then exit 0; fi; vllm serve /a", ["/a"], ""),
        ("M=/a; nvidia-smi | grep -q V100 && M=/b; vllm serve $M", ["/b"], "`M` is set under a condition"),
        ("M=/a; if probe; then X=1; fi; [ $X = 1 ] && M=/b; vllm serve $M", ["/b"], "`X` is set under a condition"),
        ("g() { if x; then return 0; fi; return 1; }; M=/b; g || M=/a; vllm serve $M", ["/a"], "`M` is set under"),
        ('f() { [ "$B" ] || return 0; vllm serve /b; }; vllm serve /a & f', ["/a"], "a `return` here comes before"),
        ('C="llama-server -t $(nproc) -m /a"; exec $C', ["/a"], "`--threads` depends on a command"),
        ("uv tool run vllm@0.9.1 serve /a", ["/a"], ""),
        ("select m in /a /b; do vllm serve $m; break; done", ["/a"], "`select` asks"),
        ("vllm serve /a\ncommand=/bin/vllm serve /b", ["/a"], "line 2: This looks like part of a launch"),
        ("exec vllm serve /a\nvllm serve /b", ["/a"], "the script ends here"),
        ("old() { vllm serve /b; }\nvllm serve /a", ["/a"], "nothing calls this function"),
        ("up() { vllm serve /a; }", ["/a"], "although nothing calls this function"),
        ("while true; do vllm serve /a; n=$((n + 1)); sleep 5; done", ["/a"], ""),
        ("for try in 1 2 3; do vllm serve /a; done", ["/a"], ""),
        ("for m in /m/*.gguf; do llama-server -m $m; done", ["/m/*.gguf"], "depends on the host's files"),
        ("ID=$(docker run -dp 8000:8000 vllm/vllm-openai org/a)", ["org/a"], ""),
        ("python -m sglang.launch_server --model /b &\nvllm serve /a", ["/a"], "`sglang.launch_server` is left out"),
        ("source /etc/lab.sh; vllm serve /a", ["/a"], "/etc/lab.sh is not read"),
        ("./other.sh; vllm serve /a", ["/a"], "./other.sh is not read"),
        ("ssh big 'vllm serve /a'", ["/a"], "another host"),
        ("M=/a\ncat > x.service <<EOT\n[Service]\nExecStart=vllm serve $M\nEOT", ["/a"], "in a here-document"),
        ("--model /a \\\n --max-model-len 9", ["/a"], "no program stands before its flags"),
        ("Run it:\n```sh\nM=/a\n```\nIt's this:\n```sh\nvllm serve $M\n```\n", ["/a"], ""),
    ],
)
def test_which_launches_count(script, models, words):
    found, notes = read(script)
    assert [model["model"] for model in found] == models and words in notes
    assert words or "TO DO" not in notes


def test_a_script_beside_gets_its_arguments_and_the_exported_variables():
    files = {"bin/one.sh": 'vllm serve "$1" --port "${PORT:-8000}" --max-model-len "${LEN:-9}" "${@:2}"'}
    (first, second), _ = read(
        "export PORT=8001; LEN=5\n./bin/one.sh /a --seed 1 &\nPORT=8002 bash bin/one.sh /b", files=files
    )
    assert part(first, "model", "port", "context", "args") == ("/a", 8001, 9, {"seed": 1})
    assert part(second, "model", "port") == ("/b", 8002)


def test_what_is_typed_into_a_pane_holds_for_later_commands():
    text = "tmux send-keys -t a 'export CUDA_VISIBLE_DEVICES=3' C-m\ntmux send-keys -t a 'vllm serve /a' C-m"
    assert read(text)[0][0]["gpus"] == [3]


def test_a_note_names_the_file_of_its_line():
    assert "line 2 of lab.sh: Nothing reads" in read(". lab.sh; vllm serve /a", lab_sh="\nexport VLLM_USE_V1=1")[1]


@pytest.mark.parametrize(
    ("flags", "keys", "shares"),
    [
        ("", {"concurrency": 4}, False),
        ("-c 0", {"concurrency": 4}, False),
        ("-c 98304 --no-kv-unified", {"concurrency": 4, "context": 98304}, True),
        ("-c 98304", {"concurrency": 4, "context": 98304}, True),
        ("-c 98304 -np -1", {"concurrency": 4, "context": 98304}, True),
        ("-c 98304 -np 2", {"concurrency": 2, "context": 49152}, False),
    ],
)
def test_llama_server_keeps_the_slots_that_it_took_by_itself(flags, keys, shares):
    (model,), _ = read(f"llama-server -m /srv/a.gguf {flags}")
    assert {key: model[key] for key in ("concurrency", "context") if key in model} == keys
    assert [name for name in model.get("args", ()) if "unified" in name] == ["kv-unified"] * shares
