"""Researchers on a test host with simulated cards."""

import json
import shlex

from . import hosts

# It holds 1 GiB of each card that it is given, for so many seconds.
TRAIN = """#!/bin/sh
for card in $(echo $CUDA_VISIBLE_DEVICES | tr , ' '); do echo 1073741824 >/dev/simulated-gpus/$$_$card; done
exec sleep $1
"""


def add_people(host, members=("ann", "bob"), others=("eve",)):
    accounts = [*(f"useradd -G research {name}" for name in members), *(f"useradd {name}" for name in others)]
    script = f"printf %s {shlex.quote(TRAIN)} >/usr/local/bin/train; chmod 755 /usr/local/bin/train"
    hosts.check(host, f"sudo sh -ec {shlex.quote('; '.join(['groupadd research', *accounts, script]))}")


def run_as(host, user, command):
    return hosts.ssh(host, f"cd /; sudo -u {user} sh -c {shlex.quote(command)}")


def check_as(host, user, command):
    done = run_as(host, user, command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def start_as(host, user, command, unit="job"):
    hosts.check(
        host, f"sudo systemd-run --collect -u {unit} -p KillMode=process --uid={user} sh -c {shlex.quote(command)}"
    )


def status(host):
    return json.loads(hosts.ssh(host, "gpulab status --json").stdout)


def states(host):
    return {model["name"]: model["state"] for model in status(host)["models"]}


def borrowers(host):
    return [card["loan"] and card["loan"]["user"] for card in status(host)["cards"]]
