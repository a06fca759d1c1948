"""Two hosts on one network."""

import contextlib

import yaml

from . import hosts, scenario


@contextlib.contextmanager
def linked_hosts(folder, names, suites=("bookworm", "trixie"), groups=None, old_python=False, **options):
    """Gives their inventory. `old_python` is for the first."""
    with contextlib.ExitStack() as stack:
        for name, suite in zip(names, suites, strict=True):
            stack.callback(hosts.down, name)
            scenario.create(name, suite, **options, old_python=old_python and name == names[0])
        hosts.link(*names)
        entries = {
            name: {"ansible_ssh_common_args": f"-F {hosts.ssh_config(name)}", "llm_address": f"192.0.2.{number}"}
            for number, name in enumerate(names, 1)
        }
        (folder / "inventory.yml").write_text(yaml.safe_dump({"all": {"hosts": entries, "children": groups or {}}}))
        yield folder / "inventory.yml"
