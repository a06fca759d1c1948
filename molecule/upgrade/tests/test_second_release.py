"""Release 0.2.0 has set this host up, with users, a month of usage, a lab's list and a sleeping model."""

import json

from prometheus_client.parser import text_string_to_metric_families
from testlab import hosts, release
from testlab.gateway import Gateway

testinfra_hosts = ["ansible://upgrade2"]
RECORDED = json.loads((hosts.ROOT / "tests/released/de3ff43/gateway.json").read_text())


def then_and_now(host, name, command):
    return (json.loads(host.check_output(f"sudo {one}")) for one in (f"cat /root/{name}.json", command))


def test_cards_ports_keys_and_the_assignment_have_stayed(host):
    before, after = (
        {model["name"]: (model["url"], [gpu["uuid"] for gpu in model["gpus"]]) for model in status["models"]}
        for status in then_and_now(host, "status", "gpulab status --json")
    )
    assert before.keys() == {"chat", "coder", "sleepy", "spare"} and after == before
    before, after = then_and_now(host, "state", "cat /var/lib/gpulab/state.json")
    assert before["lab"]["models"].keys() == {"chat", "sleepy"} and after["lab"] == before["lab"]
    assert host.run("sudo diff -r /root/keys /etc/gpulab/keys").rc == 0


def test_nothing_was_installed_again(host):
    find = "sudo find /opt/gpulab/installs -name gpulab.json ! -path '*/installs/verified-*' ! -path '*/relay-*'"
    assert "nginx" in host.check_output(find) and host.check_output(f"{find} -newer /root/released") == ""


def test_the_month_of_usage_is_whole(host):
    before, after = then_and_now(host, "usage", "gpulab usage --json --by day")
    assert len(before["rows"]) == 31 and release.lost(before, after, values=True) == []


def metric_names(text):
    """Each with the names of its labels."""
    return {
        (one.name, *sorted(one.labels)) for family in text_string_to_metric_families(text) for one in family.samples
    }


def test_the_gateway_offers_all_that_it_did(name):
    with hosts.tunnel(name, 4000) as port:  # a user's counters appear with their first request
        Gateway(name, None, port).ask("/v1/chat/completions", release.CHAT, key="sk-test-course")
    replies = release.replies(name)
    for title, old in RECORDED.items():
        new = replies[title]
        assert (new["status"], new["type"]) == (old["status"], old["type"]), title
        assert set(old["headers"]) <= set(new["headers"]), title
        assert release.lost(old["body"], new["body"], values=False) == [], title
        if old["status"] >= 400:
            assert new["body"]["error"]["code"] == old["body"]["error"]["code"], title
    assert metric_names(RECORDED["an admin's metrics"]["body"]) <= metric_names(replies["an admin's metrics"]["body"])


def test_the_sleeping_model_wakes_for_a_user(host, name):
    host.check_output("sudo gpulab unload sleepy")
    with hosts.tunnel(name, 4000) as port:
        body = {**release.CHAT, "model": "sleepy"}
        reply = Gateway(name, None, port).ask("/v1/chat/completions", body, key="sk-test-course")
    assert reply.json["choices"][0]["message"]["content"] == "Paris"


def test_nothing_is_left_of_nginx_but_its_packages(host):
    places = "/etc/gpulab/gateway /etc/gpulab/status.key /etc/systemd/system"
    assert host.run(f"sudo grep -rl sk-test {places}").stdout == ""
    left = host.run(f"sudo find {places} ! -path '*/page/*'").stdout
    assert not any(word in left for word in ("status", "report", "nginx.conf", ".js\n", "backends"))
    assert host.package("nginx").is_installed and not host.socket("tcp://0.0.0.0:80").is_listening


def test_nothing_is_wrong(doctor):
    assert doctor() == "Nothing is wrong.\n"
