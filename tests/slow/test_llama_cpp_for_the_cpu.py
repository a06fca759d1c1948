"""The default for a CPU, which is built for it, and the same with TLS."""

import shlex

import parsers
from testlab import hosts

HOST, LAB, RESUMES = "native", None, True
SMOL = {"name": "smol", "model": "HuggingFaceTB/SmolLM2-135M-Instruct", "port": 8000, "verify": {"expect": "Paris"}}


def test_it_is_built_by_default_and_serves_tls_too(play):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=localhost"
    hosts.check(HOST, f"cd /srv && sudo {request} && sudo chmod a+r key")
    run = play(llm_models=[{**SMOL, "args": "--ssl-cert-file /srv/cert --ssl-key-file /srv/key"}])
    assert run.status == 0 and run.model("smol")["variant"] == "cpu-native", run.output
    assert "ok" in hosts.check(HOST, "curl -fsS --cacert /srv/cert https://localhost:8000/health")
    server = run.model("smol")["argv"][0]
    parsers.check_llama_cpp(lambda argv: hosts.ssh(HOST, shlex.join([server, *argv])).returncode)
