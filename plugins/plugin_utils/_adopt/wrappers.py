"""Programs that start another one, such as `env`, `sudo` and `tmux`."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from .engines import SUBCOMMANDS, VARIABLE_PREFIXES
from .words import Command, Note, Word, part_of

WRAPPERS = re.compile(
    r"nohup|exec|env|sudo|time|timeout|nice|ionice|chrt|taskset|numactl|stdbuf|setsid|command|screen|tmux|tini|"
    r"dumb-init|gosu|su|runuser|flock|unbuffer|ssh|uvx?|poetry|pipenv|pixi|conda|(micro)?mamba|srun|systemd-run|"
    r"apptainer|singularity|python[\d.]*|\$\w+|\$\(\.\.\.\)"
)
_ELSEWHERE = {
    "ssh": "It runs on another host, by `ssh`. Move it to that host's inventory.",
    "apptainer": "The container's own options are not read. Check the paths and variables.",
    "singularity": "The container's own options are not read. Check the paths and variables.",
    "srun": "Slurm chose its host and its cards. Check `gpus`.",
    "docker": "It runs in a container that is started elsewhere. Check the paths, the port and the cards.",
}


def after(words: Sequence[Word], wrappers: Sequence[str], command: Command) -> Command:
    """What one word of a wrapper's does to the command that follows."""
    word, program = words[0], posixpath.basename(words[0].text)
    env, notes, folder = dict(command.env), set(command.notes), command.folder
    if assignment := re.fullmatch(r"(?:--(?:set)?env=)?([A-Za-z_]\w*)=(.*)", word.text, re.DOTALL):
        env[assignment[1]] = part_of(word, assignment[2])
    elif "env" in wrappers and wrappers[-1] in ("-u", "--unset"):
        env.pop(word.text, None)
    elif "env" in wrappers and wrappers[-1] in ("-C", "--chdir"):
        folder = word.text
    elif wrappers[-1:] == ["env"] and word.text in ("-i", "-", "--ignore-environment"):
        env = {}
    elif program == "sudo" and not any(re.fullmatch(r"-\w*E\w*|--preserve-env.*", other.text) for other in words[1:5]):
        if hidden := [name for name in env if name.startswith(("CUDA_", "NCCL_", *VARIABLE_PREFIXES))]:
            notes.add(
                Note(word.line, "hazard", f"`sudo` without `-E` hid `{hidden[0]}` and the like. They are left out.")
            )
        env = {}
    elif program in _ELSEWHERE:
        notes.add(Note(word.line, "unresolved", _ELSEWHERE[program]))
        env, folder = ({}, None) if program in ("ssh", "docker") else (env, folder)
    return replace(command, env=env, folder=folder, notes=frozenset(notes))


def is_for_a_shell(word: Word, wrappers: Sequence[str]) -> bool:
    starts_something = re.search(r"\.sh\b", word.text) or any(f" {name} " in word.text for name in SUBCOMMANDS)
    return bool({"tmux", "screen", "su", "ssh"} & set(wrappers) and starts_something)


def is_a_value(wrappers: Sequence[str], following: Sequence[str]) -> bool:
    """As the name in `tmux new -s llama-server`."""
    return (
        bool(wrappers)
        and bool(re.fullmatch(r"-[dm]*[sStnu]|--(name|unit|user)", wrappers[-1]))
        and (wrappers[0] in ("tmux", "screen", "systemd-run") or not following or not following[0].startswith("-"))
    )
