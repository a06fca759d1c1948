"""No error or warning shows a key, wherever a slip has put it."""

import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.keys import KEYS_OF_A_MODEL
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import PARSERS
from as_loaded import MODEL, VarsFile

# Each with the part that must not show. The last two have no prefix that would give them away.
KEYS = {"sk-SECRET": "secret", "hf_QwErTyUiOpAsDf": "qwerty", "Zx9Qv7Lm2Kp4": "zx9qv7", "c0ffee9d41b7a3e5": "c0ffee"}
USERS = [
    "{name: bob, key:KEY}",
    "{name: bob, key=KEY}",
    "{name: bob, key KEY}",
    "{name: bob, KEY}",
    "{name: bob key:KEY}",
    "{KEY: bob}",
    "{bob: KEY}",
    "KEY",
    "bob KEY",
    "{name: KEY}",
    "{name: KEY, key: a}, {name: KEY, key: b}",
    "{name: KEY, key: a}, {name: b, key: a}",
    "{name: bob, key: [KEY]}",
    "{name: bob, key_sha256: KEY}",
    "{name: bob, key: a, admin: KEY}",
    "{name: bob, key: a, admin: {key: KEY}}",
    "{name: bob, key: a, expires: 2027-06-30 key:KEY}",
    "{name: bob, key: a, max_requests: KEY}",
    "{name: bob, key: a, requests_per_minute: [KEY]}",
    "{name: bob, key: a, models: [{key: KEY}]}",
]
MODELS = [
    "api_key:KEY",
    "KEY",
    "KEY: 1",
    "port: 8000 api_key:KEY",
    "state: KEY",
    "engine: KEY",
    "dtype: KEY",
    "variant: KEY",
    "gpus: 0 key:KEY",
    "gpus: GPU-KEY",
    "env: {KEY}",
    "env: {HF_TOKEN:KEY}",
    "env: {KEY: true}",
    "env: [KEY]",
    "args: {KEY}",
    "args: {api-key:KEY}",
    "args: {KEY?: 1}",
    "args: {KEY: []}",
    "args: --api-keyKEY",
    "args: --KEY",
    "args: [--port, KEY]",
    "systemd: {Environment=HF_TOKEN=KEY}",
    "systemd: {KEY}",
    "verify: {KEY}",
    "adapters: {token KEY: a/b}",
    "draft: 'https://me:KEY@example.org/a'",
]
OTHERS = [
    *(f"llm_gateway_users: [{user}]" for user in USERS),
    *(f"llm_models: [{{{MODEL}, {keys}}}]" for keys in MODELS),
    "llm_models: [{name: m api_key:KEY, model: /x}]",
    "llm_models: [{name: m, model: org/repo token:KEY}]",
    "llm_models: [{name: m, model: ./m token:KEY}]",
    "llm_api_keys: {chat:KEY}",
    "llm_api_keys: {KEY}",
    "llm_api_keys: {KEY: chat}",
    "llm_api_keys: [KEY]",
    "llm_hf_token: [KEY]",
    "llm_mirrors: {hub:https://me:KEY@example.org}",
    "llm_allow_from: [KEY]",
    "llm_engines: [{name: stock, token:KEY}]",
    "llm_engines: [{name: x token:KEY}]",
    "llm_engines: [{name: stock, env: {HF_TOKEN:KEY}}]",
    "llm_engines: [{name: stock, source: {git: x, KEY}}]",
    "llm_engines: [{name: stock, cuda: KEY}]",
    "llm_assume_gpus: [{name: a, memory: 8G, compute_capability: KEY}]",
    "{llm_gateway_api_key:KEY}",
    "llm_api_key: '{{ KEY }}'",
    "llm_api_key: 'a{%KEY'",
    "llm_api_key: \"{{ lookup('file', 'KEY') }}\"",
    "llm_api_key: \"{{ {'a': 1}['KEY'] }}\"",
    "llm_gateway_users: [{name: bob, key: '{{ a KEY }}'}]",
]


@pytest.mark.parametrize("text", OTHERS)
def test_a_slip_is_told_without_the_key(tmp_path, text):
    for key, part in KEYS.items():
        said = VarsFile(tmp_path, text.replace("KEY", key)).messages()
        assert said and part not in said.lower()


@pytest.mark.parametrize("value", ["KEY", "[KEY]", "{key: KEY}", "{KEY}"])
def test_no_variable_and_no_key_of_a_model_shows_a_key_that_it_is_given(tmp_path, value):
    value = value.replace("KEY", "sk-SECRET")
    texts = [f"{name}: {value}" for name in PARSERS]
    texts += [f"llm_models: [{{{MODEL}, {key}: {value}}}]" for key in KEYS_OF_A_MODEL.keys() - {"name", "model"}]
    texts.append(f"llm_models: [{{name: m, model: {value}}}]")
    assert [text for text in texts if "secret" in VarsFile(tmp_path, text).messages().lower()] == []


@pytest.mark.parametrize(
    "text",
    [
        *(f"llm_gateway_users: [{{name: bob, {slip}}}]" for slip in ("key:KEY", "KEY", "key: a, admin: KEY")),
        *(f"llm_models: [{{{MODEL}, {slip}}}]" for slip in ("KEY", "state: KEY", "env: {KEY}")),
        f"llm_models: [{{{MODEL}}}]\nllm_api_keys: {{KEY: m}}",
    ],
)
def test_a_key_of_plain_words_is_not_shown(tmp_path, text):
    said = VarsFile(tmp_path, text.replace("KEY", "blue-horse-paddle")).messages()
    assert said and "horse" not in said


def test_a_number_that_may_be_a_key_is_not_shown(tmp_path):
    said = VarsFile(tmp_path, "llm_gateway_users: [{name: bob, key: a, admin: 918273645509}]").messages()
    assert "`admin`" in said and "918273" not in said


def test_a_key_is_not_taken_as_a_users_name_which_the_records_would_show(tmp_path):
    said = VarsFile(tmp_path, f"llm_gateway_users: [{{name: sk-{'5e' * 24}, key: bob}}]").messages("error")
    assert "`name` looks like a key" in said and "5e5e" not in said


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("llm_gateway_users: [{name: a, key: b}, {name: bob, key:sk-SECRET}]", "User 2 of `llm_gateway_users`"),
        ("llm_gateway_users: [{name: bob, key:sk-SECRET}]", "Put a space after `key:`"),
        (f"llm_models: [{{{MODEL}, port:8000}}]", "Put a space after `port:`"),
        ("llm_gateway_users: [{name: bob, key: a, email: b}]", "`email`"),
        (f"llm_models: [{{{MODEL}, port: 70000}}]", "`70000`"),
        (f"llm_models: [{{{MODEL}, env: {{NCCL_P2P_LEVEL: }}}}]", "`NCCL_P2P_LEVEL`"),
        ("llm_api_key: '{{ vault_key }}'", "`vault_key` is undefined"),
        ("llm_api_key: \"{{ lookup('file', '/missing') }}\"", "the lookup `file` failed"),
        ("a: 1\nllm_api_key: '{{ a'", "vars.yml:2"),
    ],
)
def test_the_message_still_leads_to_the_slip(tmp_path, text, words):
    assert words in VarsFile(tmp_path, text).messages()
