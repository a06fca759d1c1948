"""`llm_gateway_users`, as people write it."""

import hashlib

import pytest
import yaml
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.users import parse_groups, parse_users, with_groups
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.problems import BadInput

DIGEST = hashlib.sha256(b"sk-secret").hexdigest()


def users(text):
    return parse_users("llm_gateway_users", yaml.safe_load(text))


@pytest.mark.parametrize(
    "typed",
    [
        "key: sk-secret, models: [a, b], expires: 2027-06-03",
        'key: "sk-secret\\n", models: "a, b", expires: "2027-6-3", admin: no',
        f'key_sha256: "{DIGEST.upper()}  -", models: [a, b], expires: "2027-06-03", admin: null',
    ],
)
def test_spellings_of_one_user(typed):
    (user,) = users(f"[{{name: Zo\u00eb, {typed}}}]")
    assert user.key_sha256 == DIGEST
    assert {"admin": False, **user.settings} == {"models": ("a", "b"), "expires": "2027-06-03", "admin": False}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{a: sk-secret}", "must be a list"),
        ("[sk-secret]", "must be a mapping"),
        ("[{name: a}]", "either `key` or"),
        ("[{name: a, key: null}]", "`key` must be text"),
        ("[{name: a, key_sha256: sk-secret}]", "64 hexadecimal"),
        (f"[{{name: a, key_sha256: {hashlib.sha256().hexdigest()}}}]", "an empty key"),
        ("[{name: default, key: sk-secret}]", "Rename"),
        ("[{name: a, key: sk-secret, model: [x]}]", "Did you mean `models`"),
        ("[{name: a, key: sk-secret, models: null}]", "to allow none"),
        ("[{name: a, key: sk-secret, expires: 31.06.2027}]", "as in 2027-06-30"),
        ("[{name: a, key: sk-secret, max_requests: 0}]", "from 1 to 1024"),
        ("[{name: a, key: sk-secret, priority: hihg}]", "Did you mean `high`"),
        ("[{name: a, key: sk-secret, tokens_per_day: }]", "for no limit"),
        ("[{name: a, key: sk-secret, tokens_per_day: 0}]", "positive whole number"),
        ("[{name: a, key: sk-secret, tokens_per_day: 500.000}]", "ambiguous"),
        ("[{name: a, key: sk-secret, tokens_per_day: '2,500k'}]", "positive whole number"),
        ("[{name: a, key: sk-secret}, {name: a, key: b}]", "2 users named a"),
        (f"[{{name: a, key: sk-secret}}, {{name: b, key_sha256: {DIGEST}}}]", "a and b have the same key"),
    ],
)
def test_a_mistake_is_named_without_the_key(text, words):
    with pytest.raises(BadInput, match=words) as mistake:
        users(text)
    assert "sk-secret" not in mistake.value.message


@pytest.mark.parametrize(
    "typed", [2000000, "2M", "2 m", "2000k", "2,000,000", "2.000.000", "2 000 000", "2_000_000", "2.00E+06", "2,00E+06"]
)
def test_spellings_of_a_budget(typed):
    (user,) = parse_users("users", [{"name": "a", "key": "k", "tokens_per_day": typed}])
    assert user.settings == {"tokens_per_day": 2_000_000}


def members(text, groups="[{name: course, models: [chat], admin: true, tokens_per_day: 1k}]"):
    return list(with_groups(users(text), parse_groups("llm_gateway_groups", yaml.safe_load(groups))))


def test_a_groups_settings_hold_where_a_member_has_none():
    ann, bob = members("[{name: ann, key: a, group: course, admin: false, models: []}, {name: bob, key: b}]")
    assert ann.settings == {"group": "course", "models": (), "admin": False, "tokens_per_day": 1000}
    assert bob.settings == {}


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        ("[{name: courses}]", "Did you mean `courses`"),
        ("[]", "check that its file is loaded"),
        ("[{name: course, key: sk-secret}]", "no key `key`"),
        ("[{name: course}, {name: course}]", "Group 2 .* named course already"),
        ("{course: {}}", "must be a list"),
    ],
)
def test_a_mistake_in_the_groups_gives_nobody_a_key_without_limits(groups, words):
    with pytest.raises(BadInput, match=words):
        members("[{name: ann, key: a, group: course}]", groups)
