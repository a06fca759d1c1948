"""Bringing the lab in, and seeing what it does."""

import json
import re

import yaml
from simulation.hardware import GIB, LABS
from testlab import hosts, promtool

V100, *RTX3090S = (card.uuid for card in LABS["mixed"])


def test_the_pasted_scripts_are_adopted_and_serve(play, placement, tmp_path):
    target = tmp_path / "mixed.yml"
    files = {"llm_adopt_from": str(hosts.ROOT / "tests/launches/mixed.txt"), "llm_adopt_to": str(target)}
    adopted = play("adopt", "-vvv", "--diff", **files)
    assert adopted.changed and "Hazard, line 5: CUDA_VISIBLE_DEVICES=0 without CUDA_DEVICE_ORDER" in adopted.output
    assert "sk-test-pasted" not in adopted.output + target.read_text() and play("adopt", **files).changed == 0

    assert play("site", "-e", f"@{target}").changed
    assert (placement(3000)["cards"], placement(3001)["cards"]) == ([V100], RTX3090S)

    target.write_text("mine")
    assert "is there already" in play("adopt", **files).output and target.read_text() == "mine"


def test_status_shows_the_plan_beside_what_is_used(host, play):
    assert play("site").changed
    chat = json.loads(host.check_output("gpulab status --json"))["models"][0]
    assert (chat["name"], chat["state"], chat["url"]) == ("chat", "ready", "http://mixed:3001/v1")
    assert all(abs(gpu["used"] - gpu["planned"]) < GIB and gpu["at_start"] == gpu["used"] for gpu in chat["gpus"])
    assert chat["ready_seconds"] >= 2 and chat["cache_tokens"]["measured"] == 16000
    line = r"chat +ready +vllm/stock +1,2 +20\.5\+20\.5 / 20\.5\+20\.5"
    assert re.search(line, host.check_output("gpulab")) and re.search(line, play("status").output)


def test_exit_statuses_and_logs(host):
    assert [host.run(f"gpulab {words}").rc for words in ("--help", "doctor", "logs nobody", "nothing")] == [0, 0, 2, 2]
    assert "Serving qwen3.6 on port 3001" in host.check_output("sudo gpulab logs chat")
    host.check_output("sudo systemctl stop llm-chat")
    assert [host.run(f"gpulab {words}").rc for words in ("status", "doctor --json")] == [1, 1]


def test_the_launch_line_works_in_a_shell(host, placement):
    line = host.check_output("gpulab command chat")
    assert "sk-test" not in line and "set it to a key" in host.run("sh -c %s", line).stderr
    host.check_output("sudo systemd-run --unit=pasted --setenv=VLLM_API_KEY=k sh -c %s", line.replace("$", "$$"))
    assert placement(3001)["cards"] == RTX3090S
    host.check_output("sudo systemctl stop pasted")


def test_metrics_and_targets_pass_promtool(host, play, eventually, tmp_path):
    folder, listing = "/var/lib/node exporter", tmp_path / "targets.json"
    listing.write_text('[{"targets": ["other:8000"], "labels": {"host": "other"}}]')
    host.check_output("sudo mkdir %s", folder)
    assert play("site", llm_metrics_dir=folder, llm_file_sd=str(listing)).changed
    metrics = eventually(lambda: host.run("cat %s", f"{folder}/gpulab.prom").stdout)
    assert 'gpulab_model_restarts_total{model="chat"} 0' in metrics and 'gpulab_model_ready{model="coder"} 1' in metrics
    assert promtool.check("metrics", text=metrics).returncode == 0
    assert play("site", llm_metrics_dir=folder, llm_file_sd=str(listing)).changed == 0

    assert [entry["targets"] for entry in json.loads(listing.read_text())] == [
        ["mixed:3001"],
        ["mixed:3000"],
        ["other:8000"],
    ]
    scrape = {"job_name": "llm", "file_sd_configs": [{"files": [str(listing)]}], "authorization": {"credentials": "k"}}
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [scrape]}))
    assert promtool.check("config", tmp_path / "prometheus.yml").returncode == 0
    listing.write_text('[{"targets": "one"}]')
    assert promtool.check("config", tmp_path / "prometheus.yml").returncode != 0  # so it does read that file
