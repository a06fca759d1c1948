"""Our command lines against the engines' own parsers."""

import json
import re
import shlex

from command_lines import command_lines
from testlab import hosts


def check_llama_cpp(run, **variables):
    """With `--version` last, llama-server only parses. It knows no CUDA device here, so those become `none`."""
    lines = [
        [re.sub(r"^CUDA0.*", "none", word) for word in argv[1:]] for argv in command_lines("llama_cpp", **variables)
    ]
    assert [argv for argv in lines if run([*argv, "--version"])] == []
    assert run([*lines[0], "--no-such-flag", "--version"])


def check_vllm(name, install):
    """The error names the first line that is refused, which must be the last one."""
    lines = command_lines("vllm")
    commands = json.dumps({**dict(enumerate(lines)), "wrong": [*lines[0], "--no-such-flag"]})
    check = f"{install}/bin/python -I /opt/gpulab/runtime/current script check_flags vllm /dev/stdin"
    said = hosts.ssh(name, f"printf %s {shlex.quote(commands)} | {check}")
    assert re.search("refuses the flags of model wrong.*--no-such-flag", said.stderr), said.stdout + said.stderr
