"""The recipe for Slurm in docs/lending.md, with Debian's real Slurm and simulated cards."""

import re
import shlex

from simulation.hardware import LABS
from testlab import hosts, runs, scenario
from testlab.borrowers import add_people, borrowers, check_as, states
from testlab.runs import eventually

HOST = "slurm"
CONFIG = f"""ClusterName=lab
SlurmctldHost={HOST}
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName={HOST} CPUs=2 Gres=gpu:2
PartitionName=all Nodes={HOST} Default=YES
"""


def test_each_job_has_its_cards_for_as_long_as_it_runs(tmp_path):
    manual = (hosts.ROOT / "docs/lending.md").read_text()
    files = {path: script for script, path in re.findall(r"(?s)```sh\n(#!/bin/sh\n# (\S+)\n.*?)```", manual)}
    files["/etc/slurm/slurm.conf"] = CONFIG + re.search(r"(?s)```text\n(.*?)```", manual)[1]
    files["/etc/slurm/gres.conf"] = "".join(f"Name=gpu File=/dev/nvidia{card.minor}\n" for card in LABS["busy"])
    files["/etc/slurm/cgroup.conf"] = "CgroupPlugin=disabled\n"  # Slurm refuses a machine that has both versions
    scenario.create(HOST, "trixie", lab="busy")
    try:
        add_people(HOST)
        assert runs.run(
            runs.inventory(tmp_path, HOST),
            llm_engines=[{"name": "stock", "source": {"path": "/opt/stand-in/engine"}}],
            llm_models=[{"name": f"m{card}", "model": "/srv/models/Qwen3-0.6B", "gpus": [card]} for card in (0, 1)],
            llm_lending={"groups": []},
        ).changed
        hosts.check(HOST, "sudo apt-get update -qq && sudo apt-get install -qq --no-install-recommends slurm-wlm munge")
        for path, text in files.items():
            hosts.check(HOST, f"printf %s {shlex.quote(text)} | sudo install -m 755 /dev/stdin {path}")
        hosts.check(HOST, "sudo systemctl restart munge slurmctld slurmd")
        eventually(lambda: "idle" in hosts.ssh(HOST, "sinfo").stdout, 60)
        check_as(HOST, "eve", "sbatch --gres=gpu:1 -o /tmp/job.out --wrap 'gpulab status; sleep 600'")
        eventually(lambda: "Card 0 is lent to eve" in hosts.ssh(HOST, "cat /tmp/job.out").stdout, 60)
        assert states(HOST) == {"m0": "lent", "m1": "ready"}
        assert "Card 1 is lent to bob" in check_as(HOST, "bob", "srun --immediate=60 --gres=gpu:1 gpulab status")
        eventually(lambda: states(HOST) == {"m0": "lent", "m1": "ready"})
        check_as(HOST, "eve", "scancel --user eve")
        eventually(lambda: borrowers(HOST) == [None, None] and set(states(HOST).values()) == {"ready"})
        check_as(HOST, "ann", "srun --immediate=60 true")
        assert "drain" not in hosts.check(HOST, "sinfo")
    finally:
        hosts.down(HOST)
