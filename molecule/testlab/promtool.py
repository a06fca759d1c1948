"""Prometheus' own checker, which `make build/prometheus/ready` installs."""

import subprocess

from .hosts import ROOT


def check(*words, text=""):
    argv = [ROOT / "build/prometheus/usr/bin/promtool", "check", *words]
    return subprocess.run(argv, input=text, capture_output=True, text=True, check=False)


def parses(metrics):
    """Status 3 is for advice on names alone: both engines put a colon in theirs."""
    return check("metrics", text=metrics + "\n").returncode in (0, 3)
