import json
import re

import pytest

KEY = "sk-test-5e1a08"


def code(host, port, *options):
    command = f"curl -s -m 3 -o /dev/null -w '%{{http_code}}' -d {{}} {' '.join(options)} {port}/v1/chat/completions"
    return host.run(command).stdout


@pytest.mark.parametrize("model", ["old", "b"])
def test_units_score_2_5_or_better(host, model):
    report = host.check_output(f"systemd-analyze security llm-{model}")
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 2.5


def test_the_account_can_change_nothing_but_its_own_data(host):
    places = "/opt/gpulab /etc /var/lib/gpulab /run/gpulab /usr/local /dev/gpulab"
    writable = host.run(f"sudo -u gpulab find {places} -writable ! -type l").stdout.split()
    own = ("/var/lib/gpulab/models/llm-", "/run/gpulab/models/llm-")
    assert writable and [path for path in writable if not path.startswith(own)] == []


def test_a_new_key_restarts_only_its_model(host, play, all_up, restarted):
    before = all_up()
    assert play("site", llm_api_keys={"b": "sk-test-other"}).changed and restarted(before) == {"b"}
    assert code(host, "localhost:9002", f"--oauth2-bearer {KEY}") == "401"


def test_no_model_starts_without_its_key(doctor, host, play):
    host.check_output("sudo rm /etc/gpulab/keys/llm-b.service")
    assert host.run("sudo systemctl restart llm-b").rc != 0 and code(host, "localhost:9002") == "000"
    assert "Its API key is gone" in doctor()
    assert play("site").changed and code(host, "localhost:9002", f"--oauth2-bearer {KEY}") == "200"


def test_an_engine_that_ignores_its_key_is_stopped_and_the_edit_rolled_back(host, play, models):
    models[2]["env"] = {"STANDIN_OPEN": "all"}
    run = play("site", llm_models=models)
    assert run.status and "llm-b.service did not start. Its engine does not check its API key" in run.output
    assert code(host, "localhost:9002") == "401"


def test_an_engine_that_comes_to_ignore_its_key_stays_stopped(doctor, host, play, eventually):
    drop_in = "/run/systemd/system/llm-b.service.d"
    host.check_output(
        "printf %%s %s | sudo install -D -m 644 /dev/stdin %s/open.conf && sudo systemctl daemon-reload",
        "[Service]\nEnvironment=STANDIN_OPEN=all\n",
        drop_in,
    )
    assert host.run("sudo systemctl restart llm-b").rc != 0
    eventually(lambda: host.run("systemctl is-active llm-b").stdout == "failed\n", 30)  # not about to restart
    assert code(host, "localhost:9002") == "000" and "does not check its API key" in doctor()
    shown = next(one for one in json.loads(host.run("gpulab status --json").stdout)["models"] if one["name"] == "b")
    assert shown["state"] == "failed" and "does not check its API key" in shown["status"]
    host.check_output(f"sudo rm -r {drop_in} && sudo systemctl daemon-reload")
    assert play("site").changed and code(host, "localhost:9002") == "401"


def test_only_the_allowed_addresses_connect(host, play, models):
    for address in ("192.0.2.1", "192.0.2.2", "192.0.2.3"):
        host.check_output(f"sudo ip address add {address}/32 dev lo")
    models[2]["listen"] = "192.0.2.1"

    def answers():
        options = f"--oauth2-bearer {KEY} --interface"
        return [code(host, "192.0.2.1:9002", options, source) for source in ("192.0.2.2", "192.0.2.3")]

    assert play("site", llm_models=models).changed and answers() == ["200", "200"]
    assert play("site", llm_models=models, llm_allow_from=["192.0.2.2"]).changed and answers() == ["200", "000"]
    assert "`llm_allow_from: false`" in play("site", llm_models=models).output and answers() == ["200", "000"]
    assert play("site", llm_models=models, llm_allow_from=False).changed and answers() == ["200", "200"]


def test_the_units_for_systemd_245_work(host, play):
    wrapper = '#!/bin/sh\n[ "$1" = --version ] && exec echo systemd 245\nexec /usr/bin/systemctl "$@"\n'
    host.check_output("printf %%s %s | sudo install /dev/stdin /usr/local/bin/systemctl", wrapper)
    run = play("site", "-vvv", "--diff")
    host.check_output("sudo rm /usr/local/bin/systemctl")
    assert run.changed and "EnvironmentFile=" in host.check_output("systemctl cat llm-b")
    assert [code(host, "localhost:9002", f"--oauth2-bearer {key}") for key in (KEY, "wrong")] == ["200", "401"]
    assert KEY not in run.output + host.check_output("systemctl show llm-b; ps -efww")


def test_remove_leaves_the_weights_and_what_is_not_ours(host, play):
    theirs = ["/opt/gpulab/installs/notes.txt", "/etc/systemd/system/llm-theirs.service", "/var/cache/gpulab/a.gguf"]
    weights = f"/var/lib/gpulab/weights/hub/org--model/{'0' * 40}/model.gguf"
    host.check_output(f"sudo touch {' '.join(theirs)} && sudo install -D -o gpulab /dev/null {weights}")

    def left():
        names = "-path '*gpulab*' -o -name 'llm[-.]*'"
        found = f"sudo find /etc /opt /var /run /dev /usr/local -xdev \\( {names} \\) \\( ! -type d -o -empty \\)"
        return set(host.check_output(found).split())

    before = left()
    assert play("remove", "--check", "--diff").changed and left() == before
    assert play("remove").changed and left() == {*theirs, weights} and host.file(weights).user == "root"
    assert not host.user("gpulab").exists and not host.process.filter(comm="engine")
    assert set(host.check_output("cat /etc/simulated-gpus/holds/power-* | fold -w 6").split()) == {"350000"}
    assert play("remove").changed == 0
    assert play("site").changed and host.run(f"sudo -u gpulab cat {weights}").rc == 0
    assert host.file(weights).user == "root"  # only a job that has to write there takes it over
    assert play("remove", llm_remove_weights=True).changed and left() == set(theirs)
