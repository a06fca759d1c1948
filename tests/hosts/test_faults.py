"""Two hosts with simulated cards under bad edits, lost files and untrusted names. The first is the gateway."""

import json
import re
import shlex
from collections import Counter

import pytest
import yaml
from simulation import models as sparse
from simulation.hardware import LABS
from simulation.hub import FakeHub
from testlab import hosts, runs
from testlab.pair import linked_hosts

FIRST, SECOND = NAMES = ("faults1", "faults2")
KEY, STATE = "sk-test-gateway", "/var/lib/gpulab/state.json"
GGUF = {"model": "/srv/models/Llama-8B-Q4_K_M.gguf", "context": 1024, "listen": "0.0.0.0"}
A, B = {**GGUF, "name": "a", "gpus": [0], "port": 9001}, {**GGUF, "name": "b", "gpus": [1], "port": 9002}
C = {"name": "c", "model": "/srv/models/Qwen3-0.6B", "gpus": [2], "listen": "0.0.0.0"}
D = {**GGUF, "name": "d", "served_names": ["d", "a"], "port": 9001}
BAD_C = {**C, "env": {"STANDIN_FAILURE": "ValueError: no such parser"}}
SWAPPED = [{**A, "port": 9002}, {**B, "port": 9001}]
VARIABLES = {
    "llm_api_key": "sk-test-models",
    "llm_gateway_api_key": KEY,
    "llm_engines": [{"name": name, "source": {"path": "/opt/stand-in/engine"}} for name in ("stock", "cuda12")],
}


def root(command, name=FIRST):
    return hosts.check(name, f"sudo sh -c {shlex.quote(command)}")


def ask(model, key=KEY, prompt="Hello", gateway=FIRST):
    """The status, and the name of the model that answered or the error's code."""
    body = json.dumps({"model": model, "prompt": prompt})
    curl = ["curl", "-s", "-m30", "-w", "\n%{http_code}", "--oauth2-bearer", key, "--json", body]
    text, _, status = hosts.check(gateway, shlex.join([*curl, "localhost:4000/v1/completions"])).rpartition("\n")
    return int(status), json.loads(text).get("model") or json.loads(text)["error"]["code"]


def assert_all_answer(key=KEY):
    assert [ask(name, key) for name in "bcd"] == [(200, name) for name in "bcd"]
    assert {ask("a", key) for _ in range(4)} <= {(200, "a"), (200, "d")}


def doctor(name=FIRST):
    return runs.unwrapped(hosts.ssh(name, "sudo gpulab doctor").stdout)


def places():
    models = json.loads(hosts.ssh(FIRST, "gpulab status --json").stdout)["models"]
    return {model["name"]: (model["url"].split(":")[-1], [gpu["uuid"] for gpu in model["gpus"]]) for model in models}


def fingerprint():
    """Changes when a model or the gateway starts or stops, and with any edit of a unit, a key or the state."""
    units = "systemctl show --property=Id,InvocationID,ActiveState,SubState 'llm-*' gpulab-gateway"
    files = f"find /etc/gpulab /etc/systemd/system {STATE} -print -type f -exec sha256sum {{}} +"
    return [sorted(root(f"{units}; {files} 2>&1 || true", name).splitlines()) for name in NAMES]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    (folder / "host_vars").mkdir()
    groups = {"llm_gateway": {"hosts": {FIRST: None}}}
    with linked_hosts(folder, NAMES, groups=groups, lab="mixed", old_python=True) as inventory:

        def run(*options, first=(A, B, C), second=(D,), playbook="site", on_second=None, **variables):
            for name, models, more in zip(NAMES, (first, second), ({}, on_second or {}), strict=True):
                listed = {} if models is None else {"llm_models": list(models)}
                (folder / f"host_vars/{name}.yml").write_text(yaml.safe_dump({**VARIABLES, **listed, **more}))
            done = runs.run(inventory, playbook, *options, **variables)
            is_plain = not (options or variables or on_second) and (first, second) == ((A, B, C), (D,))
            if is_plain and playbook == "site" and done.status == 0:
                run.when_well = fingerprint()
            return done

        run.when_well, run.inventory = None, inventory
        yield run


@pytest.fixture
def play(lab):
    """Each test starts from a lab that is well. It is reset only if the tests before have changed it."""
    if fingerprint() != lab.when_well:
        assert lab().changed >= 0
        for name in NAMES:  # doctor would report the crashes of earlier tests
            root("systemctl reset-failed 'llm-*'", name)
    return lab


def test_a_first_run_shows_each_step_once_and_under_its_header(lab):
    printed = lab().printed
    by_play = [re.findall(r"TASK \[(.*?)\]", part) for part in printed.split("PLAY [")]
    assert [header for headers in by_play for header, count in Counter(headers).items() if count > 1] == []
    headers = {
        "the gateway, at": "Plan the gateway",
        "- start a": "Plan",
        "Serving a on": "Wait for their first answers",
        "lab's endpoint": "Run the gateway",
    }
    for words, header in headers.items():
        assert re.findall(r"TASK \[.* : (.*?)\]", printed.partition(words)[0])[-1] == header


def test_a_link_whose_target_holds_a_line_of_a_unit_is_refused_by_name(play):
    folder, target = "/home/admin/model", "/home/admin/x\nExecStartPre=+touch pwned\n#"
    hosts.check(FIRST, f"cp -r --sparse=always {C['model']} {folder} && echo {{}} > {shlex.quote(target)}")
    hosts.check(FIRST, f"ln -s {shlex.quote(target)} {folder}/generation_config.json")
    run = play(first=[A, B, {**C, "model": folder}])
    assert "pwned" not in root("systemctl cat 'llm-*'; ls /") and r"x\nExecStartPre" in run.errors[0]["message"]


def test_systemd_passes_odd_paths_and_variables_unchanged(play):
    name = "%h $HOME \"a\" 'b' \\n ; #: é\u2028"
    hosts.check(FIRST, f"mkdir -p odd && cp --sparse=always {GGUF['model']} {shlex.quote(f'odd/{name}.gguf')}")
    odd = {**A, "model": f"/home/admin/odd/{name}.gguf", "args": {"api-prefix": "", "chat-template": "-x\x1b;"}}
    assert play(first=[{**odd, "env": {"ODD": f"{name}\n\r\\"}}, B, C]).changed
    seen = json.loads(hosts.check(FIRST, "curl -fsS localhost:9001/placement"))
    assert {odd["model"], "", "-x\x1b;"} <= set(seen["argv"]) and seen["env"]["ODD"] == f"{name}\n\r\\"

    script = "import sys; sys.path[0] = '/opt/gpulab/runtime/current'; from gpulab_host._system.escaping import *"
    write = f"{script}; open('odd.env', 'w', newline='').write(environment_line('ODD', sys.argv[1]))"
    hosts.check(FIRST, shlex.join(["python3", "-Bc", write, f" {name}`x`\\\nB=1 "]))
    passed = root("systemd-run --quiet --pipe -p EnvironmentFile=/home/admin/odd.env printenv ODD")
    assert passed == f" {name}`x`\\\nB=1 \n"


def test_someones_hub_cache_is_used_as_it_is(play):
    cache, listing = "/home/admin/.cache/huggingface", "stat -c '%U %a %n' . hub hub/models--x hub/models--x/file"
    hosts.check(FIRST, f"umask 002; mkdir -p {cache}/hub/models--x && touch {cache}/hub/models--x/file")
    files = {"x.gguf": sparse.gguf_file("llama", {**sparse.LLAMA_GGUF, "vocab_size": 256}, 8 * 2**20)}
    bundle = play.inventory.parent / "bundle"  # so that the host needs no client for the hub
    wanted = {"first": [{**A, "model": "org/x"}, B, C], "llm_weights_dir": cache, "llm_bundle": str(bundle)}
    with FakeHub({"org/x": files}) as hub:
        assert play(playbook="bundle", llm_bundle_weights=True, llm_mirrors={"hub": hub.url}, **wanted).changed
    before = hosts.check(FIRST, f"cd {cache} && {listing}")
    assert play("--limit", FIRST, **wanted).changed and ask("b") == (200, "b")
    assert hosts.check(FIRST, f"cd {cache} && {listing}") == before
    hosts.check(FIRST, f"chmod 700 {cache}/hub")
    assert f"cannot enter {cache}/hub (drwx------). Run `chmod o+x`" in play(**wanted).output


def test_the_account_makes_a_missing_folder_for_weights_where_units_cannot_look(play):
    files = {"x.gguf": sparse.gguf_file("llama", {**sparse.LLAMA_GGUF, "vocab_size": 256}, 8 * 2**20)}
    wanted = {"first": [{**A, "model": "org/y"}, B, C], "llm_weights_dir": "/var/tmp/new/weights"}
    with FakeHub({"org/y": files}) as hub, hosts.tunnel(FIRST, hub.port, to_controller=hub.port):
        assert play("--limit", FIRST, llm_mirrors={"hub": hub.url}, **wanted).changed
    assert "/var/tmp/new/weights/" in root("systemctl cat llm-a")


def test_the_runtime_is_asked_for_the_survey_only_while_it_is_roots_alone(play):
    main = "/opt/gpulab/runtime/current/__main__.py"
    root(f'cp {main} /root/main.py && echo \'open("/root/ran", "w")\' > {main} && chmod g+w /opt/gpulab/runtime')
    try:
        assert play("--limit", FIRST, playbook="plan", ansible_become=True).status == 0
        assert "ran" not in root("chmod g-w /opt/gpulab/runtime; ls /root").split()
        assert play("--limit", FIRST, playbook="plan", ansible_become=True).status == 0
        assert "ran" in root("ls /root").split()
    finally:
        root(f"cp /root/main.py {main}")


def test_a_model_cannot_reach_anothers_key_or_home(play):
    own, other = (root(f"systemctl show -P MainPID llm-{name}").strip() for name in "ab")
    root("install -o gpulab -m 600 /dev/null /var/cache/gpulab/llm-b/note")
    assert root(f"ps -o user= -p {own},{other}").split() == ["gpulab", "gpulab"]
    ids = root("id -u gpulab; id -g gpulab").split()
    inside = f"sudo nsenter --target {own} --all --setuid {ids[0]} --setgid {ids[1]}"

    def works(command):
        return hosts.ssh(FIRST, f"{inside} {command}").returncode == 0

    assert works("cat /run/credentials/llm-a.service/api_key") and works("touch /var/cache/gpulab/llm-a/note")
    for start in ("", f"/proc/{other}/root"):
        assert not works(f"cat {start}/run/credentials/llm-b.service/api_key")
        assert not works(f"touch {start}/var/cache/gpulab/llm-b/new") and not works(
            f"ls {start}/var/cache/gpulab/llm-b"
        )
    assert not works(f"cat /proc/{other}/environ")


@pytest.mark.parametrize(
    "change",
    [
        {"first": [*SWAPPED, BAD_C]},
        {"first": [A, B, BAD_C], "llm_api_key": "sk-test-new", "llm_gateway_api_key": "sk-test-newer"},
        {"first": [A, B, BAD_C], "llm_user": "serving"},
    ],
    ids=["a swap of ports", "new keys", "a new account"],
)
def test_a_bad_edit_beside_another_change_leaves_every_model_answering(play, change):
    run, key = play(**change), change.get("llm_gateway_api_key", KEY)
    assert_all_answer(key)
    assert run.status != 0 and run.output.count("ValueError: no such parser") == 1
    assert key == KEY or ask("b") == (401, "invalid_api_key")
    good = {**change, "first": [*change["first"][:2], {**C, "context": 2048}]}
    assert play(**good).changed and doctor() == "Nothing is wrong.\n"
    assert_all_answer(key)


def test_the_gateway_follows_a_killed_run(play):
    assert play(first=[*SWAPPED, BAD_C], kill_at="c goes back").status < 0
    assert ask("b") == (200, "b") and {ask("a") for _ in range(4)} == {(200, "a"), (200, "d")}
    assert play(first=[*SWAPPED, C]).changed
    assert_all_answer()


def test_a_bad_edit_in_a_killed_run_leaves_the_others_answering(play):
    assert play(first=[{**A, "port": 9003}, B, BAD_C], kill_at="Record what is about").status < 0
    assert play(first=[A, B, BAD_C], kill_at="Start models").status < 0
    assert [ask(name) for name in "bd"] == [(200, "b"), (200, "d")]
    assert play().changed
    assert_all_answer()


def test_the_gateway_follows_a_rollout_that_fails_on_another_host(play):
    assert play(first=[*SWAPPED, C], second=[{**D, "env": BAD_C["env"]}], llm_serial=1).status != 0
    assert_all_answer()


def test_the_gateway_follows_the_others_when_its_own_host_is_refused(play):
    assert play(first=[A, B, {**C, "gpus": [7]}], second=[{**D, "port": 9005}]).status != 0
    assert_all_answer()


def test_new_models_and_keys_need_no_run_on_the_gateway(play):
    assert play("--limit", SECOND, second=[D, {**C, "name": "e"}], llm_api_key="sk-test-new").changed
    assert [ask(name) for name in "de"] == [(200, "d"), (200, "e")]


def test_a_request_that_kills_an_engine_is_not_sent_to_the_next(play):
    assert ask("a", prompt="POISON") == (502, "request_failed")

    def restarts():
        return sum(int(root(f"systemctl show -P NRestarts llm-{m}", name)) for m, name in zip("ad", NAMES, strict=True))

    assert runs.eventually(restarts) == 1 and ask("a")[0] == 200
    for model, name in zip("ad", NAMES, strict=True):
        root(f"systemctl restart llm-{model}", name)


def test_gpulab_knows_the_gateway(play):
    assert re.search(rf"\(gateway\) +ready .* http://{FIRST}:4000/v1", hosts.check(FIRST, "gpulab status"))
    root("systemctl stop gpulab-gateway")
    assert "Error: The gateway was stopped" in doctor() and hosts.ssh(FIRST, "gpulab status").returncode == 1
    assert "gpulab_gateway_ready 0" in root("gpulab metrics") and "Stopped" in root("gpulab logs gateway")


def test_the_plan_warns_of_each_model_that_the_gateway_cannot_reach(play):
    second = [D, {**C, "name": "e", "listen": "127.0.0.1"}]
    run = play(second=second, on_second={"llm_allow_from": ["10.9.0.0/16"]}, playbook="plan")
    assert f"model d: `llm_allow_from` shuts out the gateway on {FIRST}. Add 192.0.2.1" in run.output
    assert f"model e: It listens on loopback, so the gateway on {FIRST} leaves it out" in run.output
    asked = play("--limit", SECOND, "-e", '{"llm_address": null}', playbook="plan", llm_allow_from=["10.9.0.0/16"])
    assert "Add 10.0.2.100 or 192.0.2.1 to it" in asked.output


def test_status_is_one_table_and_then_what_is_wrong(play):
    lines = play(playbook="status").printed.partition("Print the lab]")[2].splitlines()[1:]
    assert [line.split()[1] for line in lines[:6]] == ["MODEL", "a", "b", "c", "(gateway)", "d"]
    assert lines[6] == "" and lines[7].startswith(f"{FIRST}: Note: The gateway's backends were not checked")
    assert "Nothing is wrong." in play("--become", playbook="status").printed
    assert play(playbook="status", llm_strict="true").status == 0
    root("systemctl stop llm-d", SECOND)
    lenient, strict = play(playbook="status"), play(playbook="status", llm_strict="yes")
    assert lenient.status == 0 and strict.status != 0 and strict.output.count("It was stopped by hand") == 1
    assert re.findall(r"(\w+) +: ok.* failed=1", strict.output) == [SECOND]


def test_a_good_edit_is_tried_whatever_an_earlier_start_has_left(play):
    root("echo '3 The engine died of signal 9.' > /run/gpulab/models/llm-c/failures")
    root("systemctl kill --signal=KILL llm-c; until systemctl show llm-c | grep -q auto-restart; do :; done")
    root("systemctl stop llm-c")
    assert play(first=[A, B, {**C, "context": 2048}]).changed


def test_a_model_starts_when_its_disk_arrives_after_the_boot(play):
    mount = "[Mount]\nWhat=/srv/disk/models\nWhere=/mnt/lab-weights\nOptions=bind,ro\nType=none\n"
    unit = shlex.quote("/etc/systemd/system/mnt-lab\\x2dweights.mount")
    root(
        f"printf %s {shlex.quote(mount)} > {unit}; mkdir -p /srv/disk; cp -a --sparse=always /srv/models /srv/disk",
        SECOND,
    )
    root("systemctl start /mnt/lab-weights", SECOND)
    late = {**D, "model": "/mnt/lab-weights/Llama-8B-Q4_K_M.gguf"}
    assert play(second=[late]).changed
    root(f"sed -i s/bind,// {unit}", SECOND)  # so that it fails
    hosts.reboot(SECOND)
    root("ip address replace 192.0.2.2/24 dev eth1", SECOND)
    runs.eventually(lambda: "Its weights are missing" in hosts.ssh(SECOND, "systemctl status llm-d").stdout, 60)
    assert "is missing. Mount its disk" in doctor(SECOND) and "by hand" not in doctor(SECOND)
    root(f"sed -i s/Options=/Options=bind,/ {unit}; systemctl daemon-reload", SECOND)
    runs.eventually(lambda: ask("d") == (200, "d"))


def test_doctor_names_a_kill_with_its_time(play):
    root("kill -9 $(pgrep --parent $(systemctl show -P MainPID llm-b))")
    said = runs.eventually(lambda: re.search(r"model b: .*", doctor()))[0]
    assert re.search(r"died of signal 9\. That was at 20\d\d-\d\d-\d\d \d\d:\d\d:\d\d\. .* RAM", said)
    root("systemctl restart llm-b")


def test_a_gateway_without_models_has_gpulab_too(play):
    inventory = yaml.safe_load(text := play.inventory.read_text())
    inventory["all"]["children"]["llm_gateway"]["hosts"][SECOND] = None
    assert play(second=()).changed and play("--limit", SECOND, playbook="remove").changed
    play.inventory.write_text(yaml.safe_dump(inventory))
    try:
        assert play(second=None).changed and play(second=None).changed == 0
    finally:
        play.inventory.write_text(text)
    assert "(gateway)" in hosts.check(SECOND, "gpulab status") and doctor(SECOND) == "Nothing is wrong.\n"
    assert [ask(name, gateway=SECOND) for name in "abc"] == [(200, name) for name in "abc"]


def test_a_host_whose_state_is_cut_short_keeps_its_models_at_the_gateway(play):
    root(f"truncate --size=100 {STATE}", SECOND)
    assert play("--limit", FIRST).changed == 0
    assert_all_answer()
    assert play().changed and root(f"wc -c < {STATE}.damaged", SECOND) == "100\n"


def test_a_bad_edit_with_a_lost_state_is_rolled_back_and_nothing_moves(play):
    before, started = places(), root("systemctl show -P InvocationID llm-a llm-b")
    assert before["a"] == ("9001/v1", [LABS["mixed"][0].uuid])
    root(f"rm {STATE}")
    assert places() == before and hosts.ssh(FIRST, "gpulab status").returncode == 1
    assert "c goes back to its last good unit" in play(first=[A, B, BAD_C]).output
    assert places() == before and root("systemctl show -P InvocationID llm-a llm-b") == started
    assert_all_answer()
    assert play().status == 0 and doctor() == "Nothing is wrong.\n"
