"""The playbook `driver` with a real dnf and small signed packages, on a Debian host that says it is Rocky Linux."""

import shlex

from simulation.packaged_driver import KERNEL
from testlab import hosts, runs, scenario

NAME, VERSIONS = "dnf", ("570.195.03", "580.95.05", "590.48.01")
SIMULATE = "cd /opt/simulation && python3 -B -m simulation.packaged_driver"
LIBRARIES = "/usr/lib/x86_64-linux-gnu"
SPEC = """Name: {name}
Epoch: 3
Version: {version}
Release: 1.el9
Summary: For tests
License: none
AutoReqProv: no
{more}
%description
%install
mkdir -p %{{buildroot}}{folder} && cd %{{buildroot}}{folder} && {make}
%files
{folder}/*
%posttrans -p <lua>
os.execute("{after}")
"""
THEIRS = "[cuda-rhel9-x86_64]\nname=cuda\nbaseurl=file:///srv/nvidia/rhel9/$basearch\ngpgcheck=1\n"
SET_UP = """
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq && apt-get install -qq --no-install-recommends dnf dnf-plugins-core rpm createrepo-c \\
    gpg gpg-agent binutils
cd /root && mkdir -p /srv/nvidia/rhel9/x86_64 /srv/base /etc/yum.repos.d /etc/dnf/vars
rpmbuild --quiet -bb --define '_rpmdir /root/rpms' --define '_build_id_links none' /srv/specs/*
gpg --batch --passphrase= --quick-generate-key test@example.org rsa2048 sign never
gpg --armor --export >/srv/nvidia/rhel9/x86_64/D42D0685.pub
rpmsign --define '_gpg_name test@example.org' --define '__gpg /usr/bin/gpg' --addsign rpms/*/*.rpm
mv rpms/*/kernel* rpms/*/dkms* /srv/base && mv rpms/*/*.rpm /srv/nvidia/rhel9/x86_64
createrepo_c /srv/base && createrepo_c /srv/nvidia/rhel9/x86_64
printf '[base]\\nname=base\\nbaseurl=file:///srv/base\\ngpgcheck=0\\n' >/etc/yum.repos.d/base.repo
printf '[main]\\nenabled=false\\n' >/etc/dnf/plugins/local.conf
echo 9 >/etc/dnf/vars/releasever && dnf -qy install kernel-core-99.0 kernel-modules-99.0
echo 'kernel-modules-99.0-*.*' >/etc/dnf/plugins/versionlock.list
rm /etc/os-release && printf 'ID="rocky"\\nID_LIKE="rhel"\\nVERSION_ID="9.6"\\nNAME=Rocky\\n' >/etc/os-release
"""


def specs():
    headers = {"folder": f"/usr/lib/modules/{KERNEL}/build", "make": "touch Makefile", "after": "true", "more": ""}
    yield SPEC.format(name="kernel-devel", version="99.0", **headers).replace("1.el9", "simulated")
    for kernel in ("99.0", "99.1"):
        modules = {"folder": f"/usr/lib/modules/{kernel}-simulated/kernel", "after": "true"}
        matched = f"Requires: kernel-core = 3:{kernel}-1.el9"
        beside = "Provides: installonlypkg(kernel)"  # so a new kernel is added, and the old one does not hold it back
        for name, more in (("core", beside), ("modules", matched), ("devel-matched", matched)):
            text = SPEC.format(name=f"kernel-{name}", version=kernel, make=f"touch {name}", more=more, **modules)
            yield text.replace("1.el9", "simulated")
    plain = {"folder": "/usr/src/plain", "after": "true"}
    yield SPEC.format(
        name="dkms", version="3", make="touch d", more="Requires: (kernel-devel-matched if kernel-core)", **plain
    )
    yield SPEC.format(name="libnccl", version="2.28.3", make="touch n", more="", **plain)
    for version in VERSIONS:
        for name, kind, rival in [("latest", "closed", "open"), ("open", "open", "latest")]:
            module = {"folder": f"/usr/src/{name}", "make": "touch a", "after": f"{SIMULATE} build {version} {kind}"}
            more = f"Conflicts: kmod-nvidia-{rival}-dkms\nRequires: dkms"
            yield SPEC.format(name=f"kmod-nvidia-{name}-dkms", version=version, more=more, **module)
        library = f"libnvidia-ml.so.{version}"
        make = f"cp /opt/simulation/libnvidia-ml.so.1 {library} && ln -s {library} libnvidia-ml.so.1"
        files = {"folder": LIBRARIES, "make": make, "after": f"/sbin/ldconfig; {SIMULATE} refresh"}
        yield SPEC.format(name="nvidia-driver-cuda", version=version, more="", **files)


def test_it_installs_pins_upgrades_and_goes_back(tmp_path):
    for number, text in enumerate(specs()):
        (tmp_path / "specs").mkdir(exist_ok=True)
        (tmp_path / f"specs/{number}.spec").write_text(text)

    def driver(**variables):
        options = {"llm_mirrors": {"nvidia": "file:///srv/nvidia"}, "llm_driver_reboot": True}
        return runs.run(runs.inventory(tmp_path, NAME), "driver", **options, **variables)

    def installed():
        return sorted(hosts.check(NAME, "sudo rpm -qa --qf '%{NAME} %{VERSION}\\n' '*nvidia*'").splitlines())

    scenario.create(NAME, "bookworm", lab="volta")
    try:
        hosts.unpack(NAME, hosts.archive("-C", tmp_path, "specs"), "/srv")
        hosts.check(NAME, f"sudo sh -ec {shlex.quote(f'{SIMULATE} prepare volta{SET_UP}')}")
        assert driver(llm_driver_branch=570).changed and driver(llm_driver_branch=570).changed == 0
        old = installed()
        assert old == ["kmod-nvidia-latest-dkms 570.195.03", "nvidia-driver-cuda 570.195.03"]
        assert "nvidia-driver" not in hosts.ssh(NAME, "sudo dnf check-update").stdout
        assert hosts.check(NAME, "sudo rpm -q --qf '%{VERSION} ' kernel-core") == "99.0 "
        hosts.check(NAME, "sudo dnf -q list libnccl")

        hosts.check(NAME, "sudo touch /etc/simulated-gpus/no-build-580.95.05")
        assert "The old driver is back" in driver().output and installed() == old
        hosts.check(NAME, "sudo rm /etc/simulated-gpus/no-build-580.95.05")
        assert driver().changed and installed() == [line.replace(VERSIONS[0], VERSIONS[1]) for line in old]
        hosts.check(NAME, f"printf %s {shlex.quote(THEIRS)} | sudo tee /etc/yum.repos.d/cuda-rhel9.repo")
        assert driver(llm_driver_branch=570).changed and installed() == old
        assert hosts.check(NAME, "ls /etc/yum.repos.d").split() == ["base.repo", "cuda-rhel9.repo"]
        assert "nvidia" not in hosts.ssh(NAME, "sudo dnf check-update").stdout
        assert hosts.check(NAME, "head -1 /etc/dnf/plugins/versionlock.list").startswith("kernel-modules")
    finally:
        hosts.down(NAME)
