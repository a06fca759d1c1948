"""Installed outside the checkout, and with Ansible's default configuration, the collection serves a model."""

import functools
import json

import installing
import pytest
import yaml
from installing import galaxy_from_git, galaxy_from_tarball, wheel
from simulation.hardware import LABS
from testlab import hosts, scenario

NAME = "installed"
KEY = "sk-test-installed"
MODEL = "/srv/models/Qwen3-0.6B"
# Ansible would refuse these spellings and role parameters if it checked the roles' argument specs.
OWN_PLAYBOOK = """
- hosts: all
  become: true
  gather_facts: false
  vars:
    llm_models:
      - {name: chat, model: /srv/models/Qwen3-0.6B, gpus: "1", max_model_len: 2K, port: "8000", served-names: own}
    llm_device_filter: "yes"
    llm_allow_from: 10.0.0.1
    llm_gateway_port: "4100"
    llm_prefix:
  roles:
    - gpulab.llm.plan
    - {role: gpulab.llm.serve, llm_refresh: chat, llm_hf_token: sk-test-token}
    - {role: gpulab.llm.gateway, llm_api_key: sk-test-gateway}
    - {role: gpulab.llm.gateway, when: false}
"""


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    repository = installing.commit_working_tree(tmp_path_factory.mktemp("repository"))

    @functools.cache
    def once(way):
        folder = tmp_path_factory.mktemp(way.__name__)
        return folder, way(repository, folder)

    return once


@pytest.fixture(scope="module")
def host():
    try:
        scenario.create(NAME, "bookworm", lab="mixed")
        yield
    finally:
        hosts.down(NAME)


@pytest.fixture
def play(host, install, tmp_path):
    def run(way, playbook, core="dev", groups=(), **variables):
        folder, environment = install(way)
        variables |= {
            "ansible_ssh_common_args": f"-F {hosts.ssh_config(NAME)}",
            "llm_api_key": KEY,
            "llm_engines": [{"name": "stock", "source": {"path": "/opt/stand-in/engine"}}],
        }
        (tmp_path / "inventory.yml").write_text(yaml.safe_dump({"all": {"hosts": {NAME: variables}}, **dict(groups)}))
        argv = [hosts.ROOT / f"build/{core}/bin/ansible-playbook", "-vvv", "-i", "inventory.yml", playbook]
        done = installing.attempt(*argv, cwd=tmp_path, environment=environment)
        output = done.stdout + done.stderr
        assert [line for line in output.splitlines() if "sk-test" in line] == []
        assert "config file = None" in output and f"task path: {folder}/ansible_collections/gpulab/llm/roles" in output
        return done.returncode, output

    return run


def answer(port, key, model):
    question = json.dumps({"model": model, "messages": [{"role": "user", "content": "The capital of France?"}]})
    curl = f"curl -fsS --oauth2-bearer {key} --json '{question}' localhost:{port}/v1/chat/completions"
    said = json.loads(hosts.check(NAME, curl))
    return said["model"], said["choices"][0]["text"]


@pytest.mark.parametrize("way", [galaxy_from_tarball, wheel, galaxy_from_git])
def test_site_serves_a_model(play, way):
    model = {"name": "chat", "model": MODEL, "served_names": [way.__name__]}
    status, output = play(way, "gpulab.llm.site", llm_models=[model])
    assert status == 0, output
    assert answer(8000, KEY, way.__name__) == (way.__name__, "Paris")


def test_the_roles_serve_from_a_playbook_of_ones_own(play, tmp_path):
    (tmp_path / "own.yml").write_text(OWN_PLAYBOOK)
    groups = {"llm_gateway": {"hosts": {NAME: None}}}
    status, output = play(galaxy_from_git, "own.yml", groups=groups)
    assert status == 0, output
    assert answer(4100, "sk-test-gateway", "own") == ("own", "Paris")
    placed = json.loads(hosts.check(NAME, "curl -fsS localhost:8000/placement"))
    assert placed["cards"] == placed["openable"] == [LABS["mixed"][1].uuid]
    assert "--max-model-len 2048 " in " ".join(placed["argv"])
    assert "10.0.0.1/32" in hosts.check(NAME, "sudo cat /etc/gpulab/gateway/settings.json")
    status, output = play(galaxy_from_git, "own.yml", "newest", groups=groups)
    assert status == 0 and " changed=0 " in output, output


@pytest.mark.parametrize("core", ["dev", "newest"])
def test_a_variable_that_cannot_be_read_counts_only_where_it_is_used_and_shows_no_key(play, tmp_path, core):
    (tmp_path / "own.yml").write_text("[{hosts: all, gather_facts: false, roles: [gpulab.llm.plan, gpulab.llm.serve]}]")
    broken = {"llm_api_keys": {"a": "{{ vault_key }}"}}  # on the lines after `llm_api_key`
    status, output = play(galaxy_from_git, "own.yml", core, **broken)
    assert status == 0 and "is left alone" in output, output
    status, output = play(galaxy_from_git, "own.yml", core, **broken, llm_models=[{"name": "a", "model": MODEL}])
    assert status != 0 and "`llm_api_keys` cannot be read" in output, output
