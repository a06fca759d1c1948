"""All that we take from Ansible beyond its interface for plugins, which has no other way to these."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible._internal._datatag._tags import Origin
from ansible.parsing.dataloader import DataLoader
from ansible.playbook.task import Task
from ansible.template import Templar


def origin_of(value: object) -> Origin | None:
    return Origin.get_tag(value)


def cause_of(result: Mapping[str, Any]) -> str:
    """Of a module that has raised an exception, whose result has no `msg`."""
    return str(result["exception"].event.msg)


def loader_of(templar: Templar) -> DataLoader:
    return templar._engine._loader or DataLoader()


def play_id(task: Task) -> str:
    """The same in each batch of a rollout."""
    return str(task.get_play()._uuid)


def hosts_matching(task: Task, pattern: str) -> frozenset[str]:
    inventory = task.get_variable_manager()._inventory
    return frozenset(host.name for host in inventory.get_hosts(pattern, ignore_limits=True, ignore_restrictions=True))


def variables_of(task: Task, host: str) -> Mapping[str, Any]:
    """Unlike `hostvars`, with the variables of the play and its roles."""
    manager = task.get_variable_manager()
    held: Mapping[str, Any] = manager.get_vars(play=task.get_play(), host=manager._inventory.get_host(host), task=task)
    return held


def hide_source(task: Task) -> None:
    """Or Ansible quotes our task beside an error, as if the mistake were there."""
    vars(task)["_ds"] = None
