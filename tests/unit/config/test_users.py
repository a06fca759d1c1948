"""`llm_gateway_users`, as people write it."""

import hashlib

import pytest
import yaml
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.users import parse_users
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
    assert (user.key_sha256, user.models, user.expires, user.admin) == (DIGEST, ("a", "b"), "2027-06-03", False)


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
        ("[{name: a, key: sk-secret}, {name: a, key: b}]", "2 users named a"),
        (f"[{{name: a, key: sk-secret}}, {{name: b, key_sha256: {DIGEST}}}]", "a and b have the same key"),
    ],
)
def test_a_mistake_is_named_without_the_key(text, words):
    with pytest.raises(BadInput, match=words) as mistake:
        users(text)
    assert "sk-secret" not in mistake.value.message
