import itertools

from simulation.hardware import LABS

BUSY, EMPTY = (card.uuid for card in LABS["busy"])


def test_it_serves_with_a_derived_share(placement):
    seen = placement(8000)
    assert seen["cards"] == [BUSY, EMPTY]
    assert 0.6 <= float(seen["argv"][seen["argv"].index("--gpu-memory-utilization") + 1]) <= 0.66


def test_a_share_of_95_is_refused_before_any_change(host, play, models, invocations):
    before, pid = invocations(), host.check_output("systemctl show training --property=MainPID --value")
    (error,) = play("site", llm_models=[{**models[0], "args": "--gpu-memory-utilization 0.95"}]).errors
    assert f"python3 (pid {pid}, training.service) holds 15.50 GiB" in error["message"]
    assert "at most 0.66" in error["message"] and invocations() == before


def test_by_hand_that_share_fails(host):
    with host.sudo():
        host.check_output("systemctl stop llm-r1")
    vllm = "timeout 20 /opt/stand-in/engine serve --tensor-parallel-size 2 --gpu-memory-utilization 0.95"
    assert "Free memory on cuda:0 is 31.43 GiB" in host.run(vllm).stderr


def test_a_model_for_any_card_takes_the_empty_one(play, placement):
    run = play("site", llm_models=[{"name": "oss", "model": "/srv/models/gpt-oss-20b"}])
    assert run.changed and placement(run.model("oss")["port"])["cards"] == [EMPTY]


def test_models_that_share_a_card_fit_and_never_load_together(host, play, placement):
    models = [
        {"name": n, "model": "/srv/models/Qwen3-0.6B", "gpus": [0], "port": 9000 + i} for i, n in enumerate("abc")
    ]
    assert play("site", llm_models=models).changed
    with host.sudo():
        host.check_output("systemctl stop llm-a llm-b llm-c && systemctl start llm-c llm-b llm-a")
    loads = sorted(placement(model["port"])["loading"] for model in models)
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(loads))


def test_a_stranger_that_leaves_restarts_nothing(host, play):
    assert play("site").changed
    with host.sudo():
        host.check_output("systemctl stop training")
    assert play("site").changed == 0


def test_the_plan_needs_no_root_and_leaves_nothing(host, play):
    host.check_output("rm -rf ~/.ansible")
    assert "Nothing to do." in play("plan", ansible_become_exe="/bin/false").output
    assert not host.file("/home/admin/.ansible").exists


def test_an_empty_list_removes_the_units(host, play):
    assert play("site", llm_models=[]).changed
    assert (
        host.check_output("find /etc/systemd/system -name 'llm*.service' -o -name llm.target -o -name 'gpulab*'") == ""
    )
