"""A variable that is undefined by accident neither opens a gateway nor deletes its records."""

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._service.facts import describe_gateway
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import Settings, parse_settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.undefined import check_gateway_guards
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.gateway import gateway_code, settings_files
from planning import UNITS

TLS = {"llm_gateway_tls_certificate": "/etc/c.pem", "llm_gateway_tls_key": "/etc/k.pem"}


@pytest.fixture
def host(request):
    made = request.getfixturevalue("fake_host")  # after the imports above, whose paths it moves
    made.write("/etc/gpulab/gateway/backends.json", "{}")
    return made


def refusals(defined):
    found = describe_gateway(gateway_code("a", Settings(), "v1"), [], "")
    return [problem.message for problem in check_gateway_guards(defined, found)]


def deploy(host, variables):
    settings, problems, _ = parse_settings(variables)
    assert not problems
    for name, text in gateway_code("a", settings, "v1")["units"].items():
        host.write(UNITS + name, text)
    for name, text in settings_files(settings).items():
        host.write(f"/etc/gpulab/gateway/{name}", text)


@pytest.mark.parametrize(
    ("variables", "off"),
    [
        ({"llm_allow_from": ["10.0.0.0/8"]}, False),
        (TLS, False),
        ({"llm_alert_webhook": "https://chat.example/hook"}, False),
        ({"llm_gateway_listen": "127.0.0.1"}, "0.0.0.0"),
        ({"llm_gateway_usage_days": 365}, 90),
    ],
)
def test_each_is_lifted_only_on_purpose(host, variables, off):
    deploy(host, variables)
    (message,) = refusals({})
    assert f"`{next(iter(variables))}: {str(off).lower()}`" in message and not refusals(variables)
    deploy(host, dict.fromkeys(variables, off))
    assert not refusals({})


def test_so_are_those_of_an_nginx(host):
    conf = "    geo $gpulab_allowed {\n    }\n        listen 10.0.0.1:4000 ssl;\n        ssl_certificate /etc/c.pem;\n"
    host.write("/etc/gpulab/gateway/nginx.conf", conf)
    assert len(refusals({})) == 3
    host.write("/etc/gpulab/gateway/nginx.conf", "        listen [::]:4000 ipv6only=off;\n")
    assert not refusals({})
