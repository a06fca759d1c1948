"""The build that lacks its sm70 code is in tests/slow/test_vllm_variants.py."""

from simulation.hardware import LABS, render

CARDS = [card.uuid for card in LABS["volta"]]


def p2p_switches(seen):
    return seen["env"].get("NCCL_P2P_DISABLE"), "--disable-custom-all-reduce" in seen["argv"]


def test_it_is_the_fork_in_float16_on_one_card_or_both(play, models, placement):
    assert placement(8000)["cards"] == CARDS
    model = play("plan", llm_models=[{**models[0], "name": "one", "gpus": "V100", "context": 8192}]).model("one")
    assert (model["variant"], model["dtype"], len(model["gpus"])) == ("sm70", "float16", 1)


def test_a_slow_start_is_not_taken_for_a_hang(play, models, placement):
    assert play("site", llm_models=[{**models[0], "env": {"STANDIN_SECONDS": 6}}]).changed
    assert p2p_switches(placement(8000)) == (None, True)  # without NVLink, only the all-reduce is off


def test_by_hand_two_cards_hang(host):
    host.check_output("sudo systemctl stop llm-granite && sudo touch /etc/simulated-gpus/broken-p2p")
    result = host.run("timeout 5 /opt/stand-in/engine serve --tensor-parallel-size 2")
    assert result.rc == 124 and "shared memory broadcast" in result.stdout


def test_a_hang_is_tried_again_without_p2p_and_that_is_remembered(doctor, host, play, models, placement):
    impatient = [{**models[0], "start_timeout": 8}]
    run = play("site", llm_models=impatient)
    assert run.changed and "with peer-to-peer transfers off" in run.output
    assert p2p_switches(placement(8000)) == ("1", True)

    host.check_output("sudo systemctl restart llm-granite")
    assert host.check_output("sudo journalctl -u llm-granite").count("Trying again") == 1
    assert "A start hung" in doctor() and "NCCL_P2P_DISABLE=1" in host.check_output("gpulab command granite")
    again = play("site", llm_models=impatient)
    assert again.changed == 0 and "off, as a start hung" in " ".join(again.model("granite")["reasons"])


def test_with_p2p_demanded_a_hang_is_a_failure(play, models):
    run = play("site", llm_models=[{**models[0], "start_timeout": 3, "p2p": True}])
    assert run.status != 0 and "It did not load in 3 s" in run.output


def test_with_healthy_nvlink_it_has_neither_switch(host, play, placement):
    with host.sudo():
        host.check_output("rm /etc/simulated-gpus/broken-p2p")
        linked = render([card._replace(nvlink=1) for card in LABS["volta"]])
        host.check_output("printf %%s %s > /etc/simulated-gpus/cards", linked)
    assert play("site", llm_refresh="granite").changed
    assert p2p_switches(placement(8000)) == (None, False)
