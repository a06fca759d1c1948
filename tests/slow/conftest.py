import pytest
import yaml
from testlab import hosts, runs, scenario


@pytest.fixture(scope="module")
def play(request, tmp_path_factory):
    """Runs a playbook on a host of the test module's own, with the simulated cards of its `LAB`."""
    name = request.module.HOST
    variables = {
        "ansible_ssh_common_args": f"-F {hosts.ssh_config(name)}",
        "llm_mirrors": {"github": "file:///srv/github"},  # tests reach package registries, and nothing else
    }
    inventory = tmp_path_factory.mktemp(name) / "inventory.yml"
    inventory.write_text(yaml.safe_dump({"all": {"hosts": {name: variables}}}))
    scenario.create(name, "bookworm", lab=request.module.LAB)
    yield lambda playbook="site", **variables: runs.run(inventory, playbook, **variables)
    hosts.down(name)
