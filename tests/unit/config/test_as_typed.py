"""Blanks, numbers, days, durations and variables' names, as Ansible hands them over."""

import pytest
import yaml
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import (
    VARIABLES,
    misspelt_variables,
    parse_settings,
)
from ansible_collections.gpulab.llm.plugins.plugin_utils._run.variables import read_settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.problems import BadInput
from as_loaded import MODEL, VarsFile
from planning import ROOT

BLANKS = ["", "~", "''", "' '", "'{{ none }}'"]


def user(folder, keys, **options):
    text = f"llm_gateway_users:\n  - key: sk-a\n    {keys}\n" + ("" if keys.startswith("name") else "    name: a\n")
    (found,) = VarsFile(folder, text, **options).settings("gateway_users").gateway_users
    return found


@pytest.mark.parametrize(
    "name",
    [
        *("api_key", "api_keys", "allow_from", "reserved_gpus", "power_limits", "mirrors", "engines", "status_port"),
        *("gateway_api_key", "gateway_users", "gateway_listen", "gateway_tls_certificate", "gateway_tls_key"),
        *("gateway_usage_days", "driver_branch", "serial", "strict"),
    ],
)
def test_a_blank_variable_is_refused_where_not_set_is_more_open(tmp_path, name):
    for blank in BLANKS:
        file = VarsFile(tmp_path, f"llm_{name}: {blank}")
        assert f"`llm_{name}` is empty" in file.plan().refusal("input")
        with pytest.raises(BadInput, match=f"`llm_{name}` is empty"):
            file.settings(name)


@pytest.mark.parametrize("name", ["llm_models", "llm_lab_models", "llm_gateway_users"])
def test_a_blank_list_is_not_an_empty_one(tmp_path, name):
    for blank in BLANKS:
        assert f"`{name}: []`" in VarsFile(tmp_path, f"{name}: {blank}").plan().refusal("input")


@pytest.mark.parametrize("text", ["llm_reserved_gpus: ['']", "llm_allow_from: [~]", "llm_allow_from: ['']"])
def test_a_list_of_blanks_is_refused(tmp_path, text):
    assert "is empty" in VarsFile(tmp_path, text).plan().refusal("input")


def test_only_an_empty_text_turns_the_bundle_off(tmp_path):
    assert VarsFile(tmp_path, "llm_bundle: ''").plan().ok
    assert "`llm_bundle` is empty" in VarsFile(tmp_path, "llm_bundle:").plan().refusal("input")


@pytest.mark.parametrize("key", ["expires", "models", "max_requests", "requests_per_minute"])
def test_a_blank_limit_of_a_user_is_refused(tmp_path, key):
    for blank in BLANKS:
        with pytest.raises(BadInput, match=f"`{key}` is empty"):
            user(tmp_path, f"{key}: {blank}")


def test_empty_lists_harmless_blanks_and_the_roles_defaults_are_taken(tmp_path):
    text = "{llm_gateway_users: [], llm_allow_from: [], llm_reserved_gpus: [], llm_prefix: ~, llm_address: ~}"
    assert not VarsFile(tmp_path, text).messages()
    assert user(tmp_path, "models: []").settings["models"] == () and not user(tmp_path, "admin:").settings
    for path in ROOT.glob("roles/*/defaults/main.yml"):
        assert parse_settings(yaml.safe_load(path.read_text()) or {})[1:] == ([], True)


@pytest.mark.parametrize(
    "typed",
    [
        *("2027-06-30", "30.06.2027", "30.6.2027", "30. 6. 2027", "2027/06/30", "2027.06.30", "20270630"),
        *("30/06/2027", "6/30/2027", "30-06-2027", "30 June 2027", "30th of June, 2027", "30. jun 2027"),
        *("June 30, 2027", "Jun. 30th 2027", "30-JUN-2027", "2027-Jun-30"),
    ],
)
def test_a_day_as_people_write_it(tmp_path, typed):
    assert user(tmp_path, f"expires: {typed}").settings["expires"] == "2027-06-30"


@pytest.mark.parametrize(("typed", "day"), [("06/06/2027", "2027-06-06"), ("03.06.2027", "2027-06-03")])
def test_a_day_with_one_reading(tmp_path, typed, day):
    assert user(tmp_path, f"expires: {typed}").settings["expires"] == day


@pytest.mark.parametrize("typed", ["03/06/2027", "3-6-2027"])
def test_a_day_with_two_readings_is_refused_with_both(tmp_path, typed):
    with pytest.raises(BadInput, match=r"ambiguous\. Write 2027-03-06 or 2027-06-03"):
        user(tmp_path, f"expires: {typed}")


@pytest.mark.parametrize(
    "typed", ["31.06.2027", "06.30.2027", "30/06/27", "2027/30/06", "June 2027", "30 Ju 2027", "2027-06-30 12:00:00"]
)
def test_what_is_no_day_is_refused(tmp_path, typed):
    with pytest.raises(BadInput, match="as in 2027-06-30"):
        user(tmp_path, f"expires: {typed}")


@pytest.mark.parametrize("encrypted", [False, True])
@pytest.mark.parametrize(
    "typed", ["0123456", "007", "12:30", "0x1F", "1_000", "+49", "1.10", "no", "2027-06-30", "&anchor 0123456"]
)
def test_a_name_that_yaml_changes_is_refused(tmp_path, typed, encrypted):
    with pytest.raises(BadInput, match="in quotes"):
        user(tmp_path, f"name: {typed}", encrypted=encrypted)


@pytest.mark.parametrize("encrypted", [False, True])
@pytest.mark.parametrize(("typed", "name"), [("42798", "42798"), ("'0123456'", "0123456"), ("0123458", "0123458")])
def test_a_name_of_digits_that_yaml_keeps_is_taken(tmp_path, typed, name, encrypted):
    assert user(tmp_path, f"name: {typed}", encrypted=encrypted).name == name


def test_a_number_as_a_name_is_exact_in_json_and_cannot_be_checked_in_yaml_from_the_command_line():
    def names(text):
        held = DataLoader().load(text)
        return [one.name for one in read_settings(Templar(DataLoader()), held, "gateway_users").gateway_users]

    assert names('{"llm_gateway_users": [{"name": 42798, "key": "a"}]}') == ["42798"]
    with pytest.raises(BadInput, match="in quotes"):
        names("llm_gateway_users: [{name: 0123456, key: a}]")


@pytest.mark.parametrize(
    "text",
    [
        "llm_gateway_users: [{name: a, key: b, models: [1.10]}]",
        "llm_gateway_users: [{name: a, key: b, models: [010]}]",
        "llm_gateway_users: [{name: a, key: b, models: [no]}]",
        "llm_gateway_users: [{name: a, key: b, max_requests: 010}]",
        "id: 0123456\nllm_gateway_users: [{name: '{{ id }}', key: b}]",
        "\ufeffllm_gateway_users: [{key: b, models: [caf\u00e9], name: 0123456}]\r\n",
        "llm_api_keys: {1.10: a}",
        "llm_api_keys: {no: a}",
        "llm_gateway_port: 04000",
        "llm_engines: [{name: stock, cuda: 12.10}]",
        *(
            f"llm_models: [{{{MODEL}, {keys}}}]"
            for keys in ["adapters: {007: a/b}", "verify: {expect: 007}", "env: {A: 010}", "args: {tensor-split: 3:1}"]
        ),
    ],
)
def test_whatever_else_yaml_changes_is_refused(tmp_path, text):
    assert "in quotes" in VarsFile(tmp_path, text).messages("error")


def test_numbers_that_keep_their_value_are_taken(tmp_path):
    keys = "gpus: [00], context: 4_096, args: {gpu-memory-utilization: 0.50, seed: 0x10}"
    assert VarsFile(tmp_path, f"llm_models: [{{{MODEL}, {keys}}}]").plan().flag("--seed") == "16"
    assert VarsFile(tmp_path, f"llm_models: [{{{MODEL}, gpus: 03:00.0}}]").plan().ok


def lab_entry(folder, among):
    text = f"llm_lab_models:\n  - name: m\n    model: a/b\n    among: {among}\n"
    lab = parse_settings(VarsFile(folder, text).variables())[0].lab_models
    if lab.problems:
        raise BadInput(lab.problems[0].message)
    return lab.entries["m"]


@pytest.mark.parametrize("typed", ["! desktop", "[gpu, ! desktop]", "! 'desktop'", "'! desktop'", "gpu, ! desktop"])
def test_a_space_after_the_mark_that_excludes_a_host_is_refused(tmp_path, typed):
    with pytest.raises(BadInput, match='"!desktop"'):
        lab_entry(tmp_path, typed)


@pytest.mark.parametrize("typed", ["'!desktop'", "!unsafe '!desktop'", "['!desktop']"])
def test_a_quoted_exclusion_is_taken(tmp_path, typed):
    assert lab_entry(tmp_path, typed).among == "!desktop"


DURATIONS = {
    "1d": 86400, "1.5h": 5400, "1h30m": 5400, "1h 30min": 5400, "1,5 h": 5400, "2 Hours": 7200, "1w": 604800,
    "90 seconds": 90, "1 day, 2 hours and 5 s": 93605, "0.1m": 6, "15m": 900, "'900'": 900, "'1:30:00'": 5400,
}  # fmt: skip


@pytest.mark.parametrize("key", ["idle_timeout", "start_timeout", "hang_timeout", "drain_timeout"])
def test_a_duration_as_people_write_it(tmp_path, key):
    def read(typed):
        text = f"llm_models:\n  - name: m\n    model: a/b\n    {key}: {typed}"
        settings, problems, _ = parse_settings(VarsFile(tmp_path, text).variables())
        return problems[0].message if problems else getattr(settings.models[0], key)

    assert {typed: read(typed) for typed in DURATIONS} == DURATIONS
    for typed in ("1h30", "500ms", "1 month", "-1h", "1h 1h", "'1:30'", "1,000s", "soon"):
        assert "as in 90s, 15m, 1h30m or 1d" in read(typed)


def test_the_other_durations(tmp_path):
    text = "llm_engines: [{name: stock, start_timeout: 1.5h}]\nllm_gateway_usage_days: 12 weeks"
    settings = VarsFile(tmp_path, text).settings("engines", "gateway_usage_days")
    assert {one.name: one.start_timeout for one in settings.engines}["stock"] == 5400
    assert settings.gateway_usage_days == 84
    assert "whole days" in VarsFile(tmp_path, "llm_gateway_usage_days: 36h").messages()


MEANT = {
    "gateway_key": "gateway_api_key", "gateway_token": "gateway_api_key", "gateway_admin_key": "gateway_api_key",
    "gateway_apikey": "gateway_api_key", "gateway_tls_cert": "gateway_tls_certificate",
    "gateway_cert": "gateway_tls_certificate", "gateway_ssl_certificate": "gateway_tls_certificate",
    "gateway_tls_cert_file": "gateway_tls_certificate", "gateway_ssl_key": "gateway_tls_key",
    "gateway_tls_private_key": "gateway_tls_key", "gateway_tls_cert_key": "gateway_tls_key",
    "gateway_allow_from": "allow_from", "gateway_allowed_ips": "allow_from", "gateway_user": "gateway_users",
    "gateway_keys": "gateway_users", "gateway_api_keys": "gateway_users", "gateway_bind": "gateway_listen",
    "gateway_address": "gateway_listen", "gateway_prot": "gateway_port", "gateway_retention": "gateway_usage_days",
    "gateway_status_port": "status_port", "users": "gateway_users", "tls_key": "gateway_tls_key", "key": "api_key",
    "token": "hf_token", "huggingface_token": "hf_token", "allow": "allow_from", "model": "models",
    "labmodels": "lab_models", "models_lab": "lab_models", "reserved": "reserved_gpus", "reserve_gpu": "reserved_gpus",
    "reserved_cards": "reserved_gpus", "power_limit": "power_limits", "weights_path": "weights_dir",
    "variants": "engines", "reboot": "driver_reboot", "driver_version": "driver_branch", "API_KEY": "api_key",
}  # fmt: skip


def hint(name):
    return " ".join(problem.message for problem in misspelt_variables([name]))


@pytest.mark.parametrize("typed", MEANT)
def test_a_variable_that_nothing_reads_gets_the_one_that_was_meant(typed):
    assert f"Did you mean `llm_{MEANT[typed]}`?" in hint(f"llm_{typed}")


def test_a_letter_that_is_left_out_of_any_variable_is_found():
    slips = {name[:at] + name[at + 1 :]: name for name in VARIABLES for at in range(3, len(name))}
    assert [typed for typed, name in slips.items() if typed not in VARIABLES and f"`{name}`?" not in hint(typed)] == []


def test_other_variables():
    assert "Nothing reads the variable `llm_gateway_timeout`" in hint("llm_gateway_timeout")
    assert "mean" not in hint("llm_gateway_timeout")
    assert "`idle_timeout` is a key of a model" in hint("llm_idle_timeout")
    assert [name for name in [*VARIABLES, "llm_our_own_notes", "llm", "llm_", "vault_key"] if hint(name)] == []
