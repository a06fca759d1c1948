"""ufw's files and firewalld's listing, and what the plan says of them."""

import os

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._survey import firewall
from labs import entry
from planning import Lab
from simulation.hardware import RTX3090, cards

ZONES = """docker (active)
  target: ACCEPT
  interfaces: docker0
  sources: 

public (default, active)
  target: default
  interfaces: eth0
  sources: 
  services: ssh {services}
  ports: {ports}
  rich rules: 
\t{rule}

trusted
  target: ACCEPT
  interfaces: 
  sources: {sources}
"""  # noqa: W291


@pytest.fixture
def said(tmp_path, monkeypatch):
    def plan(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}/bin:/usr/bin:/bin")
        monkeypatch.setattr(os, "geteuid", lambda: 0)
        lab = Lab(cards(RTX3090))
        lab.found["firewall"] = firewall.describe(tmp_path)
        assert not lab.plan([entry("m", "Qwen3-8B")]).warnings("port")
        return lab.plan([entry("m", "Qwen3-8B")], gateways={"front": ["10.0.0.5"]}).warnings("port")

    return plan


@pytest.mark.parametrize(
    ("rule", "blocks"),
    [
        ("allow tcp 22 0.0.0.0/0 any 0.0.0.0/0 in", True),
        ("allow udp 4001 0.0.0.0/0 any 0.0.0.0/0 in", True),
        ("allow tcp 4001 0.0.0.0/0 any 10.9.0.0/16 in", True),
        ("allow tcp 4001 0.0.0.0/0 any 0.0.0.0/0 out", True),
        ("allow tcp 80,4000:4010 0.0.0.0/0 any 10.0.0.0/24 in_eth0", False),
        ("allow any any 0.0.0.0/0 any 10.0.0.5 in", False),
    ],
)
def test_ufw(said, rule, blocks):
    files = {"etc/ufw/ufw.conf": "ENABLED=yes\n", "usr/sbin/ufw": "", "etc/ufw/user.rules": f"### tuple ### {rule}\n"}
    assert ("`sudo ufw allow proto tcp from 10.0.0.5 to any port 4001`" in said(files)) == blocks
    assert not said({"etc/default/ufw": 'DEFAULT_INPUT_POLICY="ACCEPT"\n'})


@pytest.mark.parametrize(
    ("given", "blocks"),
    [
        ({}, True),
        ({"ports": "4001/udp", "sources": "10.9.0.0/16"}, True),
        ({"ports": "4000-4010/tcp"}, False),
        ({"services": "lab"}, False),
        ({"sources": "10.0.0.0/24"}, False),
        ({"rule": 'rule family="ipv4" source address="10.0.0.5" port port="4001" protocol="tcp" accept'}, False),
        ({"rule": 'rule family="ipv4" source address="10.0.0.5" port port="22" protocol="tcp" accept'}, True),
    ],
)
def test_firewalld(said, given, blocks):
    listing = ZONES.format(**{**dict.fromkeys(("services", "ports", "rule", "sources"), ""), **given})
    files = {
        "bin/firewall-cmd": f"#!/bin/sh\ncat <<'END'\n{listing}END\n",
        "proc/net/route": "eth0\t00000000\t0100000A\n",
    }
    files["etc/firewalld/services/lab.xml"] = '<service><port protocol="tcp" port="4001"/></service>'
    assert ("firewall-cmd --zone=public --add-port=4001/tcp --permanent" in said(files)) == blocks
    assert not said({"bin/firewall-cmd": "#!/bin/sh\nexit 252\n"})
