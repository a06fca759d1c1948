"""The rules that need no network."""

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._agent.models import ServedModel
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.replicas import Replicas
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.users import Admission, User
from ansible_collections.gpulab.llm.plugins.module_utils._relay.addresses import is_among
from ansible_collections.gpulab.llm.plugins.module_utils._relay.errors import HttpError
from ansible_collections.gpulab.llm.plugins.module_utils._relay.messages import ModelReport


def report(weights, name="chat", **more):
    return ModelReport(name, ("chat",), "ready", weights=weights, takes_requests=True, **more)


@pytest.mark.parametrize(
    ("history", "outdated"),
    [
        ("a:X b:Y", ""),  # on purpose, as for cards of two kinds
        ("a:X b:Y a:Z", ""),
        ("a:X b:X a:Y", "b"),
        ("a:X b:X a:Y b:Y", ""),
        ("a:X b:X a:Y a:X", ""),  # the edit is undone
        ("a:X b:X a:Y a:Z", "b"),
        ("a:X b:X a:Y b:Y a:X", "b"),
        ("a:X b:X a:changing a:X", ""),  # the edit is rolled back
        ("b:X b:off c:Y b:X", "b"),  # it was placed anew
        ("b:X b:off c:X b:X", ""),
    ],
)
def test_which_weights_are_outdated(history, outdated):
    replicas = Replicas(lambda: 0, {})
    replicas.keep_hosts("abc")
    for host, weights in (step.split(":") for step in history.split()):
        if weights == "off":
            replicas.hosts[host].is_up = False
        else:
            replicas.hear(host, [report(None if weights == "changing" else weights)])
    assert "".join(one.host.name for one in replicas if one.is_outdated) == outdated


def test_entries_that_only_share_a_served_name_are_not_compared():
    replicas = Replicas(lambda: 0, {"a": []})
    replicas.hear("a", [report("X", "left"), report("X", "right")])
    replicas.hear("a", [report("Y", "left"), report("X", "right")])
    assert not any(one.is_outdated for one in replicas)


def test_a_model_is_expected_for_as_long_as_its_host_last_said():
    now = [100]
    replicas = Replicas(lambda: now[0], {"a": []})
    replicas.hear("a", [report("X", back_within=1800)])
    replicas.hosts["a"].is_up, (replica,) = False, replicas
    for now[0], expected in [(1899, True), (1901, False)]:
        assert replicas.is_expected(replica) == expected and replicas.usable([replica]) == []


def test_a_rate_refills_evenly_up_to_a_minutes_worth():
    def admitted(seconds):
        now[0] += seconds
        for count in range(100):
            try:
                with admission.place(User("ann", "", requests_per_minute=6)):
                    pass
            except HttpError:
                return count
        return None

    now = [0]
    admission = Admission(lambda: now[0])
    assert [admitted(seconds) for seconds in (0, 9, 1, 30, 3600)] == [6, 0, 1, 3, 6]


@pytest.mark.parametrize(
    ("client", "admitted"),
    [("10.1.2.3", True), ("::ffff:10.1.2.3", True), ("2001:db8::1", True), ("127.0.0.1", True), ("::1", True),
     ("::ffff:127.0.0.1", True), ("10.2.0.1", False), ("::ffff:10.2.0.1", False), ("2001:db9::1", False)],
)  # fmt: skip
def test_allow_from(client, admitted):
    assert is_among(client, ("10.1.0.0/16", "2001:db8::/32")) == admitted and is_among(client, None)


@pytest.mark.parametrize(
    ("more", "admitted"),
    [({}, True), ({"is_private": True}, False), ({"allow_from": ("10.0.0.0/8",)}, False),
     ({"allow_from": ("192.0.2.1",)}, True), ({"allow_from": ("192.0.2.1",), "is_private": True}, False)],
)  # fmt: skip
def test_an_agent_relays_to_no_gateway_what_the_models_own_port_would_refuse_it(more, admitted):
    model = ServedModel(report("X"), ("127.0.0.1", 1), ("127.0.0.1", 1), 1, **more)
    assert model.admits("192.0.2.1") == admitted and model.admits("127.0.0.1")
