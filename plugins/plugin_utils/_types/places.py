"""Where our files lie on a host, and which accounts own them."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils._contract.digest import digest


@dataclass(frozen=True)
class Places:
    prefix: str
    weights_dir: str
    user: str

    @property
    def runtime(self) -> str:
        return f"{self.prefix}/runtime/current"

    @property
    def build_account(self) -> str:
        """Runs other people's build scripts. It can change no finished install, and sees no key."""
        return f"{self.user[:25]}-build"

    @property
    def gateway_account(self) -> str:
        return f"{self.user[:23]}-gateway"

    @property
    def agent_account(self) -> str:
        """Reads the models' keys."""
        return f"{self.user[:25]}-agent"

    def upload_folder(self, job_folder: str, *, for_weights: bool = False) -> str:
        """On the disk that the job writes to."""
        return f"{self.weights_dir if for_weights else f'{self.prefix}/builds'}/parcels-{digest(job_folder)}"
