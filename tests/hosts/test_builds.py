"""Source builds on three hosts, with the real compilers and a tiny tree of llama.cpp's shape."""

import base64
import contextlib
import functools
import hashlib
import http.server
import re
import shlex
import ssl
import subprocess
import threading
from pathlib import PurePosixPath

import pytest
import yaml
from simulation.proxy import Proxy
from testlab import hosts, runs, scenario

NAMES = ("build1", "build2", "build3")
SPEC = {"name": "m", "model": "/srv/models/Llama-8B-Q4_K_M.gguf", "gpus": "cpu", "context": 512, "state": "stopped"}
PROJECT = """
    cmake_minimum_required(VERSION 3.20)
    project(fork C)
    set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
    add_executable(llama-server main.c)
    add_custom_command(TARGET llama-server POST_BUILD COMMAND id -un > bin/built-by COMMAND uname -n > bin/built-on)
"""
# It takes ccache as llama.cpp does, and halts between its two files until the test opens the gate.
GATED = f"""{PROJECT}
    find_program(CCACHE ccache REQUIRED)
    set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE ${{CCACHE}})
    add_library(first STATIC first.c)
    add_custom_command(TARGET first POST_BUILD COMMAND echo once >> bin/first-built)
    add_custom_target(gate COMMAND sh ${{CMAKE_SOURCE_DIR}}/gate.sh DEPENDS first USES_TERMINAL)
    add_dependencies(llama-server gate)
    file(MAKE_DIRECTORY ${{CMAKE_BINARY_DIR}}/bin)
"""
GATE = "until [ -e /opt/open ]; do echo at the gate; sleep 1; done"
# It answers --version, and else becomes the stand-in.
MAIN = """#include <string.h>
    #include <unistd.h>
    int main(int n, char **words) { return strcmp(words[n - 1], "--version") && execv("/opt/stand-in/engine", words); }
"""


class Mirror(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != f"Basic {base64.b64encode(b'lab:s3cret').decode()}":
            return self.send_error(401)
        return super().do_GET()


@contextlib.contextmanager
def private_mirror(folder):
    """Of GitHub: over TLS with a certificate of its own, and behind a password."""
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out ca -subj /CN=lab -addext"
    subprocess.run([*request.split(), "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca", folder / "key")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Mirror, directory=folder)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


class Fleet:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"

    def release(self, name, **files):
        """A variant whose source is an archive of these files."""
        (self.folder / name).mkdir()
        for file, text in (files or {"CMakeLists.txt": PROJECT, "main.c": MAIN}).items():
            (self.folder / name / file).write_text(text)
            (self.folder / name / file).chmod(0o755)
        subprocess.run(["tar", "-czf", f"{name}.tar.gz", name], cwd=self.folder, check=True)
        checksum = hashlib.sha256((self.folder / f"{name}.tar.gz").read_bytes()).hexdigest()
        return {
            "name": "cpu",
            "version": name,
            "source": {"url": f"https://github.com/{name}.tar.gz", "sha256": checksum},
        }

    def site(self, variant, names=NAMES[:1], playbook="site", kill_at="", **spec):
        variables = {"llm_engines": [variant], "llm_models": [{**SPEC, **spec}], "llm_hosts": ",".join(names)}
        return runs.run(self.folder / "inventory.yml", playbook, kill_at=kill_at, **variables)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    fleet = Fleet(tmp_path_factory.mktemp("builds"))
    with contextlib.ExitStack() as stack:
        port, fleet.proxy = stack.enter_context(private_mirror(fleet.folder)), stack.enter_context(Proxy())
        for name in NAMES:
            stack.callback(hosts.down, name)
            scenario.create(name, "bookworm", lab="busy")
            stack.enter_context(hosts.tunnel(name, port, to_controller=port))
            certificate = shlex.quote((fleet.folder / "ca").read_text())
            hosts.check(name, f"echo {certificate} | sudo tee -a /etc/ssl/certs/ca-certificates.crt")
        # The last one reaches the registries through a proxy alone.
        stack.enter_context(hosts.tunnel(NAMES[-1], 3128, to_controller=fleet.proxy.port))
        lines = "http_proxy=http://127.0.0.1:3128 https_proxy=http://127.0.0.1:3128 no_proxy=127.0.0.1"
        hosts.check(NAMES[-1], f"printf '%s\\n' {lines} | sudo tee -a /etc/environment; sudo ip route del default")
        inventory = {
            "hosts": {name: {"ansible_ssh_common_args": f"-F {hosts.ssh_config(name)}"} for name in NAMES},
            "vars": {
                "llm_build_cache": str(fleet.cache),
                "llm_mirrors": {"github": f"https://lab:s3cret@127.0.0.1:{port}"},
            },
        }
        (fleet.folder / "inventory.yml").write_text(yaml.safe_dump({"all": inventory}))
        yield fleet


def beside(run, file, name=NAMES[0]):
    return hosts.check(name, f"cat {PurePosixPath(run.model('m')['argv'][0]).with_name(file)}").strip()


def test_of_three_hosts_that_need_one_build_one_compiles(fleet):
    variant = fleet.release("shared")
    run = fleet.site(variant, NAMES)
    assert run.changed and "s3cret" not in run.output
    assert len({beside(run, "built-on", name) for name in NAMES}) == 1 and beside(run, "built-by") == "gpulab-build"
    assert {port for _, port in fleet.proxy.places} >= {443}
    assert hosts.check(NAMES[1], "find /opt/gpulab/installs ! -user root ! -type l; ls /opt/gpulab/builds") == ""


def test_a_damaged_build_in_the_cache_is_made_anew(fleet):
    variant = fleet.release("damaged")
    assert fleet.site(variant).changed
    next(fleet.cache.glob("*-damaged-*/*.tar.gz")).write_bytes(b"")
    run = fleet.site(variant, NAMES[1:2])
    assert run.changed and "does not match its checksum" in run.output and beside(run, "built-on", NAMES[1]) == NAMES[1]


def test_a_play_of_the_users_own_gives_its_proxy_to_a_build(fleet):
    play = {"hosts": NAMES[1], "become": True, "gather_facts": False, "roles": ["gpulab.llm.serve"]}
    own = fleet.folder / "own.yml"
    own.write_text(yaml.safe_dump([{**play, "environment": {"https_proxy": "http://127.0.0.1:3128"}}]))
    with Proxy() as proxy, hosts.tunnel(NAMES[1], 3128, to_controller=proxy.port):
        assert fleet.site(fleet.release("proxied"), playbook=own).changed
    assert {address for address, _ in proxy.places} == {"127.0.0.1"}  # the mirror


def test_a_source_in_git_is_built_and_a_failure_shows_its_line(fleet):
    hosts.commit(NAMES[0], "/home/admin/fork", "good", {"CMakeLists.txt": PROJECT, "main.c": MAIN})
    hosts.commit(NAMES[0], "/home/admin/fork", "bad", {"main.c": "int main() { return missing; }"})
    failed = fleet.site({"name": "cpu", "source": {"git": "/home/admin/fork", "ref": "bad"}})
    assert failed.status != 0 and re.search(r"compile: \S+main.c:1:\d+: error: .missing. undeclared", failed.output)
    built = fleet.site({"name": "cpu", "source": {"git": "/home/admin/fork", "ref": "good"}})
    assert built.changed and beside(built, "built-by") == "gpulab-build"
    assert not list(fleet.cache.glob("*-good-*"))  # that path may be another repository on another host
    assert hosts.check(NAMES[0], "ls /opt/gpulab/builds") == ""


def test_a_build_outlives_its_run_resumes_where_it_died_and_fills_the_compiler_cache(fleet):
    files = {"CMakeLists.txt": GATED, "main.c": MAIN, "first.c": "int first;", "gate.sh": GATE}
    variant = fleet.release("gated", **files)
    assert fleet.site(variant, kill_at="at the gate").status < 0
    assert "A job is under way: Build llama.cpp gated" in hosts.ssh(NAMES[0], "sudo gpulab doctor").stdout

    hosts.check(NAMES[0], "sudo systemctl kill --signal=KILL 'gpulab-job-*'")
    runs.eventually(lambda: "Build llama.cpp gated for the CPU failed" in hosts.ssh(NAMES[0], "gpulab doctor").stdout)
    assert "gated" not in hosts.check(NAMES[0], "systemctl cat llm-m || true")
    hosts.check(NAMES[0], "sudo touch /opt/open")
    resumed = fleet.site(variant)
    assert resumed.changed and beside(resumed, "first-built") == "once" and compiler_cache()["cache_miss"] >= 2

    before = compiler_cache()
    assert fleet.site(fleet.release("next", **files)).changed
    assert compiler_cache()["direct_cache_hit"] == before["direct_cache_hit"] + 2


def compiler_cache():
    command = "sudo /opt/gpulab/installs/compilers-cpu-*/bin/ccache --dir /opt/gpulab/cache/ccache --print-stats"
    return {name: int(count) for name, count in map(str.split, hosts.check(NAMES[0], command).splitlines())}


def test_installs_are_pruned_but_for_the_last_good_one(fleet):
    program = '#!/bin/sh\ncase "$*" in *--version) ;; *) exec /opt/stand-in/engine "$@" ;; esac\n'
    variants = [fleet.release(f"prebuilt{number}", **{"llama-server": program}) for number in range(3)]
    for variant in variants:
        assert fleet.site(variant, state="started").changed
    left = hosts.check(NAMES[0], "ls /opt/gpulab/installs")
    assert re.findall(r"llama_cpp-(\w+)", left) == ["prebuilt1", "prebuilt2"] and "compilers-cpu" in left
    assert fleet.site(variants[2], state="started").changed == 0
