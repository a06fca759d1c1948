import contextlib

import pytest
from local_gateway import local_gateway

USERS = [
    {"name": "staff", "key": "sk-staff"},
    {"name": "ann", "key": "sk-ann"},
    {"name": "class", "key": "sk-class", "models": ["chat"]},
    {"name": "two", "key": "sk-two", "max_requests": 2},
    {"name": "slow", "key": "sk-slow", "requests_per_minute": 3},
]


@pytest.fixture
def users():
    return list(USERS)


@pytest.fixture
def lab_of(users):
    """`lab_of(a=[Entry("chat")])` gives a gateway before those hosts."""
    with contextlib.ExitStack() as stack:
        yield lambda **hosts: stack.enter_context(local_gateway(users, "sk-default", hosts))


@pytest.fixture
def lab(lab_of):
    return lab_of()
