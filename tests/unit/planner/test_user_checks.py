"""Users who could get past the gateway to the models."""

import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.users import hash_of, parse_users
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.user_checks import check_bypass, check_user_keys

KEYS = {"chat on a": "tiger", "code on b": "walrus", "open on b": None}


def users(**keys):
    return parse_users("llm_gateway_users", [{"name": "ann", "key": "her-own"}, {"name": "bob", **keys}])


@pytest.mark.parametrize("keys", [{"key": "walrus"}, {"key": "walrus\n"}, {"key_sha256": hash_of("walrus").upper()}])
def test_a_user_with_the_key_of_a_model_is_refused(keys):
    (problem,) = check_user_keys(users(**keys), KEYS)
    assert problem.severity == "error" and "bob has the key of code on b." in problem.message
    assert "walrus" not in problem.message


def test_users_with_keys_of_their_own_are_taken():
    assert not list(check_user_keys(users(key="his-own"), KEYS))


@pytest.mark.parametrize(
    "limit", [{"models": []}, {"max_requests": 1}, {"requests_per_minute": 1}, {"expires": "2027-06-30"}]
)
def test_any_limit_beside_a_model_without_a_key_gets_a_warning(limit):
    (problem,) = check_bypass(users(key="k", **limit), [f"m{number}" for number in range(7)], "gate")
    assert problem.severity == "warning" and "local accounts on gate can bypass" in problem.message
    assert "m4 and 2 more" in problem.message
    assert not list(check_bypass(users(key="k", **limit), [], "gate"))


def test_users_without_limits_get_no_warning():
    assert not list(check_bypass(users(key="k"), ["m"], "gate"))
