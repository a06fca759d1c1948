import pytest


@pytest.fixture
def all_up(invocations, eventually):
    return lambda: eventually(lambda: len(found := invocations()) == 3 and found)


@pytest.fixture
def restarted(invocations):
    """The models that run now, and did not run like this at an earlier time."""
    return lambda before: {unit[4:-8] for unit, run in invocations().items() if run != before.get(unit)}
