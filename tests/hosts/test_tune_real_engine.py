"""`tune` with real llama.cpp that was given far too many threads."""

import json

import yaml
from testlab import hosts, runs, scenario

NAME = "tuning_real"
MODEL = {
    "name": "m",
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "variant": "cpu",
    "context": 512,
    "concurrency": 1,
}


def test_it_finds_the_cure_and_its_lines_give_that_speed(tmp_path, request):
    request.addfinalizer(lambda: hosts.down(NAME))
    scenario.create(NAME, "trixie")
    inventory = runs.inventory(tmp_path, NAME)
    slow = {**MODEL, "args": f"-t {32 * int(hosts.check(NAME, 'nproc'))} --temp 0.5"}
    assert runs.run(inventory, llm_models=[slow]).changed
    run = runs.run(inventory, "tune", llm_models=[slow], llm_tune="m", llm_tune_to=str(tmp_path / "found.json"))
    found = json.loads((tmp_path / "found.json").read_text())
    pasted = yaml.safe_load(run.printed.partition("run site.yml:\n\n")[2].partition("\n  [")[0])
    assert run.changed == 0 and pasted == found["best"] and "--temp 0.5 --threads " in pasted["args"], run.output

    assert runs.run(inventory, llm_models=[{**slow, **pasted}]).changed
    served = json.loads(hosts.check(NAME, "sudo gpulab bench m --json"))["alone"]
    before, after = (next(one for one in found["trials"] if one["keys"] == keys) for keys in ({}, pasted))
    print(run.printed, f"It serves {served} tokens a second.")
    # On a logarithmic scale it is nearer to the winner than to where it was. How near is a matter for the benchmark.
    assert served**2 > after["tokens_per_second"] * (before["tokens_per_second"] or 0)
    command = hosts.check(NAME, "ps -o args= -C llama-server").strip() + " "
    assert f" {pasted['args']} " in command and " -t " not in command and command.count(" --threads ") == 1, command
    assert (" --spec-type ngram" in command) == (pasted.get("speculation") == "ngram"), command
