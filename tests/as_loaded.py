"""Variables as a run gets them: from a file, through Ansible's own loader and templates."""

from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultLib, VaultSecret
from ansible.template import Templar
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import LISTS, PARSERS, misspelt_variables
from ansible_collections.gpulab.llm.plugins.plugin_utils._run.variables import read_settings, read_variables
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.problems import BadInput
from planning import Lab
from simulation.hardware import RTX3090, cards

MODEL = "name: m, model: /srv/models/Qwen3-0.6B"


class VarsFile:
    def __init__(self, folder, text, *, encrypted=False):
        loader, path, content = DataLoader(), folder / "vars.yml", text.encode()
        if encrypted:
            secrets = [("default", VaultSecret(b"password"))]
            loader.set_vault_secrets(secrets)
            content = VaultLib(secrets).encrypt(content)
        path.write_bytes(content)
        self.held = loader.load_from_file(str(path), trusted_as_template=True)
        self.templar = Templar(loader, variables=self.held)

    def settings(self, *names):
        """As the tasks read them that need only a few."""
        return read_settings(self.templar, self.held, *names)

    def variables(self):
        return read_variables(self.templar, self.held, [*LISTS, *PARSERS])

    def plan(self):
        return Lab(cards(RTX3090)).plan({"llm_models": [], **self.variables()})

    def messages(self, severity=None):
        try:
            found = [*self.plan().plan.problems, *misspelt_variables(list(self.held))]
        except BadInput as mistake:
            return mistake.message
        return " ".join(f"{one.model} {one.message}" for one in found if severity in (None, one.severity))
