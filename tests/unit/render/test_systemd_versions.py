"""Ubuntu 20.04 has systemd 245, which ignores a directive that it does not know."""

import re

import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import Settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.gateway import gateway_code
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.services import agent_spec
from planning import Lab
from simulation.hardware import RTX3090, cards

# The release that brought each directive, by systemd's NEWS. 230 stands for that one or an earlier one.
SINCE = {
    230: """Description Wants Requires After Before PartOf DefaultDependencies WantedBy Type User
        ExecStart ExecStop Environment EnvironmentFile SyslogIdentifier TimeoutStartSec TimeoutStopSec KillMode Restart
        RestartSec RemainAfterExit LimitMEMLOCK LimitNOFILE DevicePolicy DeviceAllow NoNewPrivileges UMask PrivateTmp
        CapabilityBoundingSet ProtectSystem RestrictAddressFamilies SystemCallArchitectures SystemCallFilter
        SystemCallErrorNumber RuntimeDirectory StartLimitIntervalSec OnActiveSec OnUnitActiveSec AccuracySec
        ListenStream FreeBind NoDelay BindIPv6Only Backlog TriggerLimitIntervalSec TriggerLimitBurst
        RestartPreventExitStatus StopWhenUnneeded ExecReload ExecStartPre RuntimeDirectoryMode PrivateDevices""",
    231: "MemoryMax RestrictRealtime ReadWritePaths",
    232: "ProtectControlGroups ProtectKernelTunables ProtectKernelModules RemoveIPC PrivateUsers",
    233: "RestrictNamespaces BindReadOnlyPaths BindPaths",
    235: """CacheDirectory CacheDirectoryMode StateDirectory RuntimeDirectoryPreserve LockPersonality IPAddressDeny
        IPAddressAllow StateDirectoryMode LogsDirectory LogsDirectoryMode""",
    236: "CollectMode LogLevelMax",
    238: "ProtectHome TemporaryFileSystem",  # the first as tmpfs
    242: "ProtectHostname RestrictSUIDSGID",
    243: "OOMPolicy",
    244: "ProtectKernelLogs",
    245: "ProtectClock",
    247: "LoadCredential ProtectProc",
}
BROUGHT_BY = {name: version for version, names in SINCE.items() for name in names.split()}


def directives(systemd):
    lab = Lab(cards(RTX3090, RTX3090), systemd=systemd, fabric_manager="active")
    lab.named, lab.found["addresses"] = {"/home/a/t.jinja": 1}, {"10.0.0.1": "eno1"}
    small = {"model": "/srv/models/Qwen3-0.6B", "listen": "0.0.0.0", "args": "--chat-template /home/a/t.jinja"}
    plan = lab.plan(
        [
            {**small, "name": "a"},
            {**small, "name": "b", "hosts": ["lab", "other"]},
            {**small, "name": "c", "state": "on_demand"},
        ],
        llm_api_key="k",
        llm_allow_from="10.0.0.0/8",
        llm_power_limits={"gpus": "3090", "watts": 280},
        llm_metrics_dir="/var/lib/prometheus",
    )
    assert len(plan.changes.files) == 12
    return {name for file in plan.changes.files for name in re.findall(r"(?m)^(\w+)=", file["text"])}


@pytest.mark.parametrize("systemd", [245, 247])
def test_each_directive_is_known_to_the_hosts_systemd(systemd):
    assert max(BROUGHT_BY[name] for name in directives(systemd)) == systemd


def test_so_are_those_of_the_gateway_and_the_agent():
    codes = gateway_code("g", Settings(), "v1"), agent_spec(Settings().places, "v1", 4001, ["g"], ["192.0.2.1"])["code"]
    names = re.findall(r"(?m)^(\w+)=", "".join(text for code in codes for text in code["units"].values()))
    assert max(BROUGHT_BY[name] for name in names) <= 245


def test_none_is_known_to_break_cuda():
    assert not directives(257) & {"PrivateDevices", "ProcSubset", "MemoryDenyWriteExecute", "PrivateNetwork"}
