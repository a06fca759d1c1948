"""Copies of this checkout that stand for a later release."""

import shutil

from . import hosts


def later_release(folder, **appended):
    """By the name of a package, the text that its `program.py` gains. Any change makes a new version of our code."""
    folder.mkdir()
    for name in ("plugins", "roles", "playbooks", "meta", "collections"):
        shutil.copytree(hosts.ROOT / name, folder / name, symlinks=True)
    for name in ("ansible.cfg", "galaxy.yml"):
        shutil.copy(hosts.ROOT / name, folder)
    for package, text in (appended or {"_gateway": "# later"}).items():
        with (folder / f"plugins/module_utils/{package}/program.py").open("a") as file:
            file.write(f"{text}\n")
    return folder


def running_code(host, name):
    """The version of the newest process of the gateway or the agent."""
    return hosts.check(host, f"sudo pgrep --newest --list-full --full 'wor[k] {name}'").split()[3]
