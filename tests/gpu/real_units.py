"""`make test-gpu`: `site` deploys real llama.cpp as real units, and CUDA in each sees exactly its card.

Needs root and the kit, besides what real_llama_cpp.py needs. The units run on a host from private_host.py.
"""

import inspect
import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import private_host
import random_models
from private_host import inside
from real_cards import cards_that_cuda_sees, facts
from real_llama_cpp import KEY, ROOT, install, planned, setUpModule  # noqa: F401

# isort: split
from ansible_collections.gpulab.llm.plugins.module_utils._contract.paths import HOMES
from ansible_collections.gpulab.llm.plugins.module_utils._contract.records import mark_finished

# The engine of each unit. It asks CUDA with the launcher's variables, and again without them, so that only the device
# filter hides a card. Then it becomes llama-server.
WITNESS = """#!/usr/bin/python3 -I
import ctypes, json, os, subprocess, sys, uuid
{cards_that_cuda_sees}
if sys.argv[-1] == "--version":
    os.execve({server!r}, [{server!r}, *sys.argv[1:]], {{**os.environ, "LD_LIBRARY_PATH": {libraries!r}}})
if sys.argv[1:] == ["ask"]:
    sys.exit(print(*cards_that_cuda_sees()))
free = {{name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}}
status = open("/proc/self/status").read()
seen = {{
    "cards": subprocess.check_output([sys.argv[0], "ask"], text=True).split(),
    "cards within reach": subprocess.check_output([sys.argv[0], "ask"], text=True, env=free).split(),
    "unit": open("/proc/self/cgroup").read().partition("0::")[2].strip().rpartition("/")[2],
    "is root": os.geteuid() == 0,
    "is sandboxed": "NoNewPrivs:\\t1" in status and bool(os.statvfs("/usr").f_flag & os.ST_RDONLY),
}}
with open(os.path.expanduser("~/seen.json"), "w") as file:
    json.dump(seen, file)
os.execve({server!r}, [{server!r}, *sys.argv[1:]], {{**os.environ, "LD_LIBRARY_PATH": {libraries!r}}})
"""
QUESTION = """
import json, sys, urllib.request
body = json.dumps({"prompt": "Hello", "max_tokens": 16, "temperature": 0}).encode()
url, key = f"http://127.0.0.1:{sys.argv[1]}/v1/completions", {"Authorization": f"Bearer {sys.argv[2]}"}
print(json.load(urllib.request.urlopen(urllib.request.Request(url, body, key), timeout=300))["choices"][0]["text"])
"""
PORTS = {"always-on": 8000, "on-demand": 8001, "no-card": 8002}
PREFIX = "/opt/gpulab"


def library_folders(server):
    """Of llama.cpp and its backends, which may lead to a toolkit anywhere."""
    listing = subprocess.run(["ldd", server, *server.parent.glob("libggml*.so")], capture_output=True, text=True).stdout
    return list(dict.fromkeys(Path(path).parent.resolve() for path in re.findall(r"=> (/.+) \(0x", listing)))


def driver_folders():
    """Wherever this process has found the driver. A unit inherits no LD_LIBRARY_PATH."""
    maps = Path("/proc/self/maps").read_text()
    return sorted(set(map(Path, re.findall(r"(?m) (/.*)/lib(?:cuda|nvidia-ml)\.so[.\d]*$", maps))))


def usable_cards(model):
    """Those that the build has code for, and that have room."""
    cards, ((first, claim),) = facts()["cards"], model.saved.placement.claims.items()
    kind = next(card["compute_capability"] for card in cards if card["uuid"] == first)
    alike = [card for card in cards if card["state"] == "ok" and card["compute_capability"] == kind]
    return [card["uuid"] for card in alike if card["uuid"] == first or card["memory"]["free"] > 3 * claim]


def inventory(folder, cards):
    """With no `llm_power_limits`: only their unit changes a card's settings, persistence mode among them."""
    # The launcher refuses an answer that repeats one token, as random weights tend to.
    args = "--presence-penalty 1000 --ignore-eos --threads 1"
    common = {"model": f"{folder}/m.gguf", "context": 2048, "args": args, "start_timeout": 90}
    models = [{**common, "name": name, "port": port, "gpus": cards[name] or "cpu"} for name, port in PORTS.items()]
    models[1]["state"], models[2]["variant"] = "on_demand", "cpu"
    variables = {
        "ansible_connection": "local",
        "ansible_python_interpreter": "/usr/bin/python3",
        "llm_api_key": KEY,
        "llm_models": models,
        "llm_engines": [{"name": name, "source": {"path": f"{folder}/engine"}} for name in ("cuda12", "cuda13", "cpu")],
    }
    return json.dumps({"all": {"hosts": {"here": variables}}})


class RealUnits(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        private_host.check_needs()
        os.umask(0o022)
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        random_models.write(folder / "m.gguf", random_models.SHAPES["tiny"]._replace(context=2048))
        model = planned({"model": str(folder / "m.gguf"), "state": "on_demand"}).models[0]
        install(model)
        usable = usable_cards(model)
        # This also loads the driver's UVM module, as any use of CUDA does. The host may load none.
        assert usable[0] in cards_that_cuda_sees(), "CUDA does not see the card even outside a unit."
        cls.cards = {"always-on": usable[-1:], "on-demand": usable[:1], "no-card": []}

        server = Path(model.launch.program).resolve()
        libraries, drivers = library_folders(server), driver_folders()
        witness = WITNESS.format(
            cards_that_cuda_sees=inspect.getsource(cards_that_cuda_sees),
            server=str(inside(server)),
            libraries=":".join(str(inside(one)) for one in libraries),
        )
        private_host.write(folder / "engine", witness, 0o755)
        (folder / "inventory.json").write_text(inventory(inside(folder), cls.cards))
        (folder / "ld.so.conf").write_text("".join(f"{inside(one)}\n" for one in drivers) + "include /etc/ld.so.conf\n")
        # `site` would download nginx, so it finds the kit's copy of the same package installed.
        nginx = Path(model.launch.on_demand.nginx)
        installed = folder / "installs" / nginx.parents[1].name
        (installed / "sbin").mkdir(parents=True)
        (installed / "sbin/nginx").symlink_to("/kit/sbin/nginx")
        mark_finished(installed, "nginx", ["sbin/nginx"])

        run = cls.enterClassContext(private_host.booted([ROOT, folder, server.parent, *libraries, *drivers]))
        cls.host = staticmethod(run)
        run("ldconfig", "-X", "-f", inside(folder / "ld.so.conf"))
        run("mkdir", PREFIX)
        run("cp", "-R", inside(folder / "installs"), PREFIX)
        print(f"\n{run('systemctl', '--version').splitlines()[0]}, on Linux {os.uname().release}", flush=True)
        cls.inventory = inside(folder / "inventory.json")
        try:
            cls.play("site")
        except AssertionError:
            print(run("journalctl", "--no-pager", "--lines=150"), flush=True)
            raise
        print("site has deployed:", *run("find", "/etc/systemd/system", "-type", "f", "-printf", "%f\n").split())

    @classmethod
    def play(cls, playbook, *options):
        ansible = ["timeout", "300", "python3", "-u", "-m", "ansible", "playbook", "-i", cls.inventory, *options]
        config = f"ANSIBLE_CONFIG={inside(ROOT)}/ansible.cfg"
        return cls.host("env", config, *ansible, inside(ROOT) / f"playbooks/{playbook}.yml")

    def check(self, name):
        answer = self.host("python3", "-c", QUESTION, str(PORTS[name]), KEY)
        seen = json.loads(self.host("cat", f"{HOMES}/llm-{name}/seen.json"))
        print(f"\n{name} answers {answer.strip()!r}, and has seen {seen}", flush=True)
        self.assertIn("w", answer)  # all the words of this model begin so
        self.assertEqual(seen["cards"], self.cards[name], "CUDA does not see exactly the unit's card")
        self.assertEqual(seen["cards within reach"], self.cards[name], "the device filter lets a further card through")
        self.assertEqual((seen["unit"], seen["is root"], seen["is sandboxed"]), (f"llm-{name}.service", False, True))

    def test_an_always_on_model_sees_exactly_its_card(self):
        self.check("always-on")

    def test_a_model_that_a_request_wakes_sees_exactly_its_card(self):
        self.host("/usr/local/bin/gpulab", "unload", "on-demand")
        self.host("rm", f"{HOMES}/llm-on-demand/seen.json")  # of the load that `site` made
        self.check("on-demand")

    def test_a_model_on_the_cpu_sees_no_card(self):
        # On a machine with one card, only this shows that the filter denies anything.
        self.check("no-card")

    def test_tune_measures_other_settings_on_its_card_and_gives_it_back(self):
        printed = self.play("tune", "-e", "llm_tune=always-on llm_tune_time=1m llm_tune_to=/run/tuned.json")
        print(printed, flush=True)
        trials = json.loads(self.host("cat", "/run/tuned.json"))["trials"]
        self.assertTrue(trials[0]["memory"]["used"] and trials[1:], "it has not measured on the card")
        self.check("always-on")


if __name__ == "__main__":
    unittest.main(verbosity=2)
