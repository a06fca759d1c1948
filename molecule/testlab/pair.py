"""Two hosts on one network."""

import contextlib

import yaml

from . import hosts, scenario


@contextlib.contextmanager
def linked_hosts(folder, names, suites=("bookworm", "trixie"), groups=None, **options):
    """Gives their inventory."""
    with contextlib.ExitStack() as stack:
        for name, suite in zip(names, suites, strict=True):
            stack.callback(hosts.down, name)
            scenario.create(name, suite, **options)
        hosts.link(*names)
        entries = {
            name: {"ansible_ssh_common_args": f"-F {hosts.ssh_config(name)}", "llm_address": f"192.0.2.{number}"}
            for number, name in enumerate(names, 1)
        }
        (folder / "inventory.yml").write_text(yaml.safe_dump({"all": {"hosts": entries, "children": groups or {}}}))
        yield folder / "inventory.yml"
