import pytest
from fake_host import FakeHost
from hypothesis import HealthCheck, settings
from simulation import stub
from simulation.hardware import render

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def nvml_folder(tmp_path_factory):
    return stub.build(tmp_path_factory.mktemp("nvml")).parent


@pytest.fixture
def simulated(tmp_path, nvml_folder):
    """Gives the environment in which a process sees these cards."""

    def environment(cards, **options):
        (tmp_path / "holds").mkdir(exist_ok=True)
        (tmp_path / "cards").write_text(render(cards, **options))
        return {"LD_LIBRARY_PATH": str(nvml_folder), "SIMULATED_GPUS": str(tmp_path)}

    return environment


@pytest.fixture
def fake_host(tmp_path, monkeypatch, capsys):
    return FakeHost(tmp_path / "root", monkeypatch, capsys)
