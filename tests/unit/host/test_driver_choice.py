"""Cards, distributions and sources, against the branch, modules and packages that each should get.

Debian's listings are as apt shows them. The others follow the makers' documentation, with made-up point releases.
"""

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.distributions import (
    DISTRIBUTIONS,
    identify,
)
from ansible_collections.gpulab.llm.plugins.module_utils._driver.candidates import (
    DriverCandidate,
    candidates_of,
    driver_version,
)
from ansible_collections.gpulab.llm.plugins.module_utils._driver.cards import PciDevice
from ansible_collections.gpulab.llm.plugins.module_utils._driver.choice import (
    DriverError,
    Hardware,
    Requirements,
    check_possible,
    choose,
)
from labs import entry
from planning import Lab
from simulation.hardware import RTX3090, cards

IDS = {"K80": 0x102D, "P40": 0x1B38, "V100": 0x1DB5, "3090": 0x2204, "H100": 0x2330, "H200": 0x2335, "5090": 0x2B85}


def listing(*groups):
    """Each group is versions, and the packages that have them. {} in a name is the branch."""
    found = {}
    for versions, names in groups:
        for version in versions.split():
            for name in names.split():
                found.setdefault(name.format(version[:3]), set()).add(version)
    return found


DEBIANS = "nvidia-kernel-dkms nvidia-open-kernel-dkms nvidia-smi libcuda1"
NVIDIAS = "nvidia-kernel-open-dkms nvidia-driver-cuda"
SERVER = "nvidia-headless-{}-server nvidia-headless-{}-server-open nvidia-utils-{}-server nvidia-fabricmanager-{}"
SYSTEMS = {
    "debian 12": {
        "distribution": listing(("535.261.03 535.309.01", DEBIANS)),
        "nvidia": listing(
            ("535.1.1 570.1.1 580.1.1 580.20.1 590.1.1", f"{NVIDIAS} nvidia-kernel-dkms"),
            ("570.1.1", "nvidia-fabricmanager-{}"),
            ("580.1.1 590.1.1", "nvidia-fabricmanager"),
        ),
    },
    "debian 13": {
        "distribution": listing(("550.163.01", DEBIANS)),
        "nvidia": listing(("590.1.1", f"{NVIDIAS} nvidia-kernel-dkms"), ("620.1.1", NVIDIAS)),
    },
    "ubuntu 24.04": {
        "distribution": listing(("570.1.1 580.1.1", SERVER), ("580.1.1", "nvidia-headless-535-server")),
        "nvidia": listing(
            ("580.2.1", "nvidia-dkms-{} nvidia-dkms-{}-open libnvidia-compute-{} nvidia-modprobe"),
            ("590.1.1", "nvidia-dkms nvidia-dkms-open libnvidia-compute nvidia-modprobe"),
        ),
    },
    "rhel 9": {
        "nvidia": listing(
            ("570.1.1 580.1.1 590.1.1", "kmod-nvidia-latest-dkms kmod-nvidia-open-dkms nvidia-driver-cuda"),
            ("570.1.1", "nvidia-fabric-manager"),
        )
    },
}


def chosen(names, system="debian 12", *, installed=None, broken=(), **wanted):
    found = [PciDevice(f"0000:0{number}:00.0", IDS[name]) for number, name in enumerate(names.split()) if name in IDS]
    hardware, requirements = (
        Hardware(found, "switch" in names),
        Requirements(**{"needs": {"the engines": 525}, **wanted}),
    )
    sources = {name: one for name, one in SYSTEMS[system].items() if requirements.source in (None, name)}
    candidates = [one for name in sources for one in candidates_of(DISTRIBUTIONS[system].family, name, sources[name])]
    check_possible(hardware, requirements)
    return choose(
        candidates, installed, hardware, requirements, lambda candidate: "no" if candidate.version in broken else None
    )


@pytest.mark.parametrize(
    ("names", "system", "wanted", "expected"),
    [
        ("3090", "debian 12", {}, f"nvidia 590.1.1 open {NVIDIAS}"),
        ("V100 3090 H100", "debian 12", {}, "nvidia 580.20.1 proprietary nvidia-kernel-dkms nvidia-driver-cuda"),
        ("V100 switch", "debian 12", {}, "nvidia 580.1.1 proprietary nvidia-kernel-dkms nvidia-driver-cuda"),
        ("3090", "debian 12", {"branch": 535},
         "distribution 535.309.01 proprietary nvidia-kernel-dkms nvidia-smi libcuda1"),
        ("P40", "debian 13", {}, "distribution 550.163.01 proprietary nvidia-kernel-dkms nvidia-smi libcuda1"),
        ("5090 3090", "debian 13", {}, f"nvidia 620.1.1 open {NVIDIAS}"),
        ("V100", "ubuntu 24.04", {},
         "distribution 580.1.1 proprietary nvidia-headless-580-server nvidia-utils-580-server"),
        ("H100 switch", "ubuntu 24.04", {},
         "distribution 580.1.1 open nvidia-headless-580-server-open nvidia-utils-580-server"),
        ("V100", "ubuntu 24.04", {"source": "nvidia"},
         "nvidia 580.2.1 proprietary nvidia-dkms-580 libnvidia-compute-580 nvidia-modprobe"),
        ("5090", "ubuntu 24.04", {}, "nvidia 590.1.1 open nvidia-dkms-open libnvidia-compute nvidia-modprobe"),
        ("V100", "rhel 9", {}, "nvidia 580.1.1 proprietary kmod-nvidia-latest-dkms nvidia-driver-cuda"),
        ("H200 switch", "rhel 9", {}, "nvidia 570.1.1 open kmod-nvidia-open-dkms nvidia-driver-cuda"),
    ],
)  # fmt: skip
def test_the_table(names, system, wanted, expected):
    candidate, _ = chosen(names, system, **wanted)
    assert " ".join([*candidate[:3], *candidate.packages]) == expected and (
        candidate.fabric_manager or "switch" not in names
    )


@pytest.mark.parametrize(
    ("names", "system", "wanted", "words"),
    [
        ("V100 3090", "debian 12", {"branch": 590}, "drops the Tesla V100 .* that runs it is 580"),
        ("V100 5090", "debian 12", {}, "No driver runs both the Tesla V100 .* the RTX 5090"),
        ("K80", "debian 12", {}, "No later branch than 470"),
        ("5090", "debian 13", {"source": "distribution"}, "550 is too old for the RTX 5090 .* 570"),
        ("H200", "debian 12", {"source": "distribution"}, "too old for the H200"),
        ("V100 switch", "debian 13", {}, "no source has one for 550"),
        ("V100", "debian 13", {"branch": 580}, "No source has branch 580. They have: 550, 590, 620"),
        ("V100", "ubuntu 24.04", {"branch": 535}, "No source has branch 535"),
        (
            "3090",
            "debian 12",
            {"branch": 570, "needs": {"the model m": 580}},
            "too old for the model m, which needs 580",
        ),
    ],
)
def test_refusals(names, system, wanted, words):
    with pytest.raises(DriverError, match=words):
        chosen(names, system, **wanted)


def test_it_says_why_not_a_newer_branch_and_what_that_costs():
    reasons = " ".join(chosen("V100", "debian 13", variants={"stock": 580, "cuda12": 525})[1])
    assert "Branch 590 drops the Tesla V100" in reasons and "variants: stock (from 580)." in reasons


@pytest.mark.parametrize(
    ("system", "installed", "expected"),
    [
        ("ubuntu 24.04", None, ("distribution", "580.1.1")),
        ("ubuntu 24.04", "580.2.1", ("nvidia", "580.2.1")),
        ("ubuntu 24.04", "590.1.1", ("nvidia", "590.1.1")),
        ("debian 12", None, ("nvidia", "590.1.1")),
    ],
)
def test_the_distributions_branch_is_preferred_if_it_runs_every_variant(system, installed, expected):
    installed = installed and DriverCandidate(None, installed, "open")
    assert chosen("3090", system, installed=installed, variants={"stock": 580, "cuda12": 525})[0][:2] == expected


def test_a_branch_that_does_not_resolve_is_passed_over():
    candidate, reasons = chosen("3090", broken=["590.1.1"])
    assert candidate.version == "580.20.1" and "590.1.1 cannot be installed: no." in reasons


def test_an_installed_driver_keeps_its_modules_and_outlasts_a_source_that_is_away():
    installed = DriverCandidate(None, "580.1.1", "proprietary")
    assert chosen("3090", installed=installed)[0][1:3] == ("590.1.1", "proprietary")
    assert chosen("3090", installed=installed, source="distribution")[0] == installed
    assert chosen("V100", installed=DriverCandidate(None, "590.1.1", "open"))[0][1:3] == ("580.20.1", "proprietary")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("535.309.01-0+deb12u1", "535.309.01"),
        ("3:580.95.05-1.el9", "580.95.05"),
        ("570.26-1", "570.26"),
        ("20220217+3", ""),
    ],
)
def test_versions(text, expected):
    assert driver_version(text) == expected


@pytest.mark.parametrize(
    ("name", "like", "version", "key"),
    [
        ("debian", "", '"13"', "debian 13"),
        ("debian", "", "", "debian"),
        ("ubuntu", "debian", '"20.04"', "ubuntu 20.04"),
        ("ubuntu", "debian", '"22.04"', "ubuntu 22.04"),
        ("ubuntu", "debian", '"26.04"', "ubuntu 26.04"),
        ("linuxmint", '"ubuntu debian"', '"22"', "ubuntu"),
        ('"rhel"', '"fedora"', '"9.6"', "rhel 9"),
        ('"rocky"', '"rhel centos fedora"', '"10.0"', "rhel 10"),
        ('"almalinux"', '"rhel centos fedora"', '"9.4"', "rhel 9"),
        ("arch", "", "", ""),
    ],
)
def test_distributions(name, like, version, key):
    assert identify({"ID": name, "ID_LIKE": like, "VERSION_ID": version}) == key


def test_a_missing_package_comes_from_dnf_and_an_unknown_system_works_without():
    models = [entry("m", "Qwen3-8B")]
    rocky, other = (Lab(cards(RTX3090), apt=False, distribution=key) for key in ("rhel 9", ""))
    assert other.plan(models).ok
    rocky.found["missing_packages"] = other.found["missing_packages"] = ["ca-certificates"]
    assert rocky.plan(models).changes.jobs[0].steps[0].argv[2].startswith("dnf ")
    assert "no apt or dnf" in other.plan(models).refusal("host")
