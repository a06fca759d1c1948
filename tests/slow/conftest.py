import contextlib
import functools

import pytest
import yaml
from testlab import hosts, runs, scenario

DRIVER = "/usr/lib/x86_64-linux-gnu/libcuda.so.1"
_RAN = pytest.StashKey()


def _host(folder, name, lab, suite="bookworm", *, resumes=False):
    variables = {
        "ansible_ssh_common_args": f"-F {hosts.ssh_config(name)}",
        "llm_mirrors": {"github": "file:///srv/github"},  # tests reach package registries, and nothing else
    }
    inventory = folder / "inventory.yml"
    inventory.write_text(yaml.safe_dump({"all": {"hosts": {name: variables}}}))
    if not (resumes and hosts.revive(name)):
        scenario.create(name, suite, lab=lab)
    if lab:  # real engines need the driver's functions to be there, and NVIDIA's stub has them
        stubs = hosts.ROOT / "build/cuda-stub/targets/x86_64-linux/lib/stubs"
        hosts.unpack(name, hosts.archive("-C", stubs, "libcuda.so"), "/opt/cuda-stub")
        hosts.check(name, f"sudo cp /opt/cuda-stub/libcuda.so {DRIVER} && sudo ldconfig")
    return functools.partial(runs.run, inventory)


@pytest.fixture(scope="module")
def play(request, tmp_path_factory):
    """Runs a playbook on a host of the test module's own, with the simulated cards of its `LAB`.

    With `RESUMES`, the host outlives an interrupted or failed run, so that its build goes on in the next.
    """
    module, failed = request.module, request.session.testsfailed
    resumes = getattr(module, "RESUMES", False)
    yield _host(tmp_path_factory.mktemp(module.HOST), module.HOST, module.LAB, resumes=resumes)
    last = [item for item in request.session.items if item.module is module][-1]
    if not resumes or (last.stash.get(_RAN, False) and request.session.testsfailed == failed):
        hosts.down(module.HOST)


@pytest.fixture
def new_host(tmp_path):
    """Gives a function that boots a host for this one test, and returns its `play`."""
    with contextlib.ExitStack() as stack:

        def boot(name, lab, suite="bookworm"):
            stack.callback(hosts.down, name)
            (tmp_path / name).mkdir()
            return _host(tmp_path / name, name, lab, suite)

        yield boot


def pytest_runtest_makereport(item, call):
    if call.when == "call":
        item.stash[_RAN] = True
