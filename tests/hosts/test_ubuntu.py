"""Real apt, needrestart and ufw on a Debian host that says it is Ubuntu, with packages of Ubuntu's shape.

The tests run in order, and each leaves the host to the next.
"""

import functools
import shlex

import pytest
from testlab import hosts, nvidia_repository, runs, scenario, ubuntu_repository
from testlab.gateway import as_gateway
from testlab.ubuntu_repository import KERNELS, VERSIONS

NAME, APT = "ubuntu", "DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -qq --no-install-recommends"
(R570, R580), (NEW_570, NEW_580) = VERSIONS
SERVING = {
    "llm_models": [{"name": "m", "model": "/srv/models/Qwen3-0.6B"}],
    "llm_engines": [{"name": "sm70", "source": {"path": "/opt/stand-in/engine"}}],
}
SET_UP = f"""
{APT} update && {APT} install needrestart ufw python3-venv
{nvidia_repository.SIMULATE} prepare volta
mv /etc/os-release /etc/os-release.debian && printf 'ID=ubuntu\\nVERSION_ID="24.04"\\n' >/etc/os-release
rm -f /etc/apt/sources.list.d/* && ln -s 1 /srv/ubuntu/now
echo 'deb [signed-by=/srv/ubuntu/key.gpg] file:///srv/ubuntu/now noble main' >/etc/apt/sources.list
{APT} update && {APT} install linux-image-generic
"""
PIN_OF_0_2 = "".join(
    f"\nPackage: *nvidia* cuda-drivers* libcuda*\nPin: version {version}\nPin-Priority: {rank}\n"
    for version, rank in ((f"{R570}-*", 1002), ("570.*", 1001))
)


def root(script):
    return hosts.check(NAME, f"sudo sh -ec {shlex.quote(script)}")


def installed():
    return {
        line.split()[1]
        for line in root("dpkg-query -Wf '${db:Status-Status} ${Package}\\n'").splitlines()
        if line.startswith("installed")
    }


def module_of(kernel):
    return hosts.ssh(NAME, f"cat /lib/modules/{kernel}/nvidia.txt").stdout.partition("\n")[0].removeprefix("version: ")


def without_a_driver():
    root(f"systemctl disable llm.target || true; {APT} purge '?installed?name(nvidia)'; rm -f /etc/apt/preferences.d/*")
    hosts.reboot(NAME)


@pytest.fixture(scope="module")
def inventory(tmp_path_factory):
    folder = tmp_path_factory.mktemp(NAME)
    ubuntu_repository.build(folder / "ubuntu")
    nvidia_repository.build(folder / "nvidia")
    try:
        scenario.create(NAME, "bookworm", lab="volta")
        hosts.unpack(NAME, hosts.archive("-C", folder, "ubuntu", "nvidia"), "/srv")
        root(SET_UP)
        yield runs.inventory(folder, NAME)
    finally:
        hosts.down(NAME)


@pytest.fixture
def driver(inventory):
    return functools.partial(runs.run, inventory, "driver", llm_mirrors={"nvidia": "file:///srv/nvidia"})


def test_a_first_install_brings_the_kernels_own_compiler(driver):
    assert driver(llm_driver_reboot=True).changed and driver().changed == 0 and module_of(KERNELS[0]) == R580
    assert {"nvidia-headless-580-server", "gcc-99", "linux-headers-generic"} <= installed()
    without_a_driver()


def test_needrestart_restarts_no_model(inventory):
    root(f"{APT} install nvidia-driver-570 linux-modules-nvidia-570-generic")  # as ubuntu-drivers does
    hosts.reboot(NAME)
    assert "nvidia-dkms-570" not in installed() and runs.run(inventory, **SERVING).changed
    root("printf '[Service]\\nExecStart=sleep infinity\\n' >/etc/systemd/system/other.service; systemctl start other")
    before = root("systemctl show -P MainPID llm-m other").split()
    root("cd /usr/lib/x86_64-linux-gnu; cp libc.so.6 libc.new; mv libc.new libc.so.6; needrestart -l -r a")
    after = root("systemctl show -P MainPID llm-m other").split()
    assert (after[0] == before[0], after[1] == before[1]) == (True, False)


def test_a_host_that_was_pinned_too_tightly_is_mended_and_its_next_kernel_gets_a_module(driver):
    root(f"printf %s {shlex.quote(PIN_OF_0_2)} >/etc/apt/preferences.d/00-gpulab-nvidia")
    root(f"ln -sfn 2 /srv/ubuntu/now; {APT} update")
    pending = root("apt-get --simulate dist-upgrade")
    assert f"Inst linux-image-{KERNELS[1]}" in pending and "Inst linux-modules-nvidia" not in pending
    assert "next kernel would have no driver" in runs.unwrapped(hosts.ssh(NAME, "gpulab doctor").stdout)
    run = driver()
    assert run.changed and "It is left as it is" in run.output and module_of(KERNELS[0]) == R570
    assert "Our pin" not in hosts.ssh(NAME, "gpulab doctor").stdout and driver().changed == 0
    root(f"{APT} dist-upgrade")
    assert module_of(KERNELS[1]) == NEW_570
    hosts.reboot(NAME)


def test_a_change_of_branch_keeps_the_desktop_and_the_prebuilt_modules(driver):
    assert driver(llm_driver_reboot=True).changed and module_of(KERNELS[1]) == NEW_580
    kept = {
        f"{name}-580" for name in ("nvidia-driver", "xserver-xorg-video-nvidia", "libnvidia-gl", "libnvidia-encode")
    }
    assert kept <= installed() and "nvidia-dkms-580" not in installed() and driver().changed == 0
    assert "1002" not in root("cat /etc/apt/preferences.d/*")


def test_ufw_that_would_block_the_gateway_is_named_with_the_command_that_opens_it(inventory, tmp_path):
    def plan():
        return as_gateway(inventory, NAME, tmp_path, "plan", llm_gateway_api_key="k").output

    def with_ufw(command):
        """It only writes its files, and leaves the kernel's tables alone."""
        switch = "sed -i s/^ENABLED=.*/ENABLED={}/ /etc/ufw/ufw.conf".format
        root(f"{switch('no')}; {command}; {switch('yes')}")

    root("systemctl mask ufw; sed -i s/^IPV6=.*/IPV6=no/ /etc/default/ufw")
    with_ufw("ufw allow 22/tcp")
    command = plan().partition("ufw blocks port 4000")[2].split("`")[1]
    with_ufw(command)
    assert "ufw blocks" not in plan()
    assert runs.run(inventory, "remove").changed and root("ls /etc/needrestart/conf.d").split() == [
        "README.needrestart"
    ]


def test_under_secure_boot_it_installs_the_signed_modules(driver):
    without_a_driver()
    root("printf '#!/bin/sh\\necho SecureBoot enabled\\n' | install /dev/stdin /usr/local/bin/mokutil")
    assert driver(llm_driver_reboot=True).changed and driver().changed == 0 and module_of(KERNELS[1]) == NEW_580
    assert "linux-modules-nvidia-580-server-generic" in installed() and "nvidia-dkms-580-server" not in installed()
    root("rm /usr/local/bin/mokutil")
    without_a_driver()


def test_apt_works_with_nvidias_keyring_after_us_and_before_us(driver):
    root(f"{APT} purge '?installed?name(^linux-)'; mv /etc/os-release.debian /etc/os-release")
    keyring, ours = (
        "dpkg -i /srv/nvidia/debian12/x86_64/cuda-keyring*.deb",
        "/etc/apt/sources.list.d/gpulab-nvidia.list",
    )
    assert driver(llm_driver_branch=570, llm_driver_reboot=True).changed
    root(f"test -e {ours}; {keyring}; apt-get update")
    assert driver(llm_driver_branch=570).changed and hosts.ssh(NAME, f"test -e {ours}").returncode

    old = "/etc/apt/keyrings/gpulab-nvidia.asc"  # as release 0.2.0 left it
    root(f"cp /srv/nvidia/debian12/x86_64/3bf863cc.pub {old}")
    root(f"echo 'deb [signed-by={old}] file:///srv/nvidia/debian12/x86_64/ /' >{ours}")
    assert "Conflicting values" in hosts.ssh(NAME, "sudo apt-get update").stderr
    assert driver().changed and "multiple times" not in root("apt-get update 2>&1")
    assert driver(llm_driver_reboot=True).changed and hosts.ssh(NAME, f"test -e {ours}").returncode
