"""The rules that we ship, in Prometheus' own tester."""

import json

import pytest
import yaml
from planning import ROOT
from testlab import promtool

RULES = ROOT / "examples/monitoring/rules.yml"
QUEUE = 'gpulab_gateway_queue_seconds_bucket{{model="m",le="{}"}}'.format
# For each rule, an hour that must raise it and one that must not, with a value a minute.
CASES = {
    "GatewayDown": ['up{job="gpulab"}', "1x50 0x10", "1x59 0"],
    "HostDown": ["gpulab_gateway_host_up", "1x50 0x10", "1x57 0x2"],
    "ModelFaulty": ["gpulab_gateway_replica_faulty", "0x40" + " 1 0" * 10, "0x54 1 0x4"],
    "CardDown": ["gpulab_gateway_card_up", "1x50 0x10", "1x60"],
    "CardHot": ["gpulab_gateway_card_temperature_celsius", "70x40 90x20", "70x55 90x5"],
    "DiskFull": ["gpulab_gateway_disk_full", "0x50 1x10", "0x60"],
    "SlowQueue": [QUEUE(30), "0x60", "0+2x60"],
}


def test_each_rule_has_a_case():
    assert [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]] == list(CASES)


@pytest.mark.parametrize("name", CASES)
def test_a_rule_fires_for_a_fault_and_not_for_a_moment(tmp_path, name):
    def case(values, firing):
        given = {CASES[name][0]: values, QUEUE(60): "0+10x60", QUEUE("+Inf"): "0+10x60"}
        count = f'count(ALERTS{{alertname="{name}", alertstate="firing"}}) or vector(0)'
        return {
            "interval": "1m",
            "input_series": [{"series": series, "values": values} for series, values in given.items()],
            "promql_expr_test": [{"expr": count, "eval_time": "60m", "exp_samples": [{"value": firing}]}],
        }

    tests = [case(CASES[name][1], 1), case(CASES[name][2], 0)]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    done = promtool.run("test", "rules", tmp_path / "test.yml")
    assert done.returncode == 0, done.stdout + done.stderr
