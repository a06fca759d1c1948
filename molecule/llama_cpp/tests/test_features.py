"""Tools, a draft, a projector and a head for speculation, each served by real llama.cpp under our unit."""

import base64
import json
import sys

from testlab import agents, hosts

sys.path.insert(0, str(hosts.ROOT / "tests/gpu"))
import random_models
from simulation.chat_templates import HERMES

PLAIN = "{% for message in messages %}{{ message.content }}{% endfor %}"
PICTURE = "data:image/x-portable-pixmap;base64," + base64.b64encode(b"P6 32 32 255\n" + bytes(3072)).decode()
# The launcher refuses an answer that repeats one token, as random weights tend to.
RANDOM = "--presence-penalty 1000 --ignore-eos --threads 1 --spec-draft-p-min 0"


def chat(host, port, content):
    body = json.dumps({"messages": [{"role": "user", "content": content}], "max_tokens": 8})
    return json.loads(host.check_output("curl -fsS --json %s %s", body, f"localhost:{port}/v1/chat/completions"))


def test_each_is_served(host, name, play, models, tmp_path):
    tiny = random_models.SHAPES["tiny"]
    random_models.write(tmp_path / "tiny.gguf", tiny, PLAIN)
    random_models.write(tmp_path / "head.gguf", tiny._replace(architecture="qwen35", layers=4, has_head=True), PLAIN)
    random_models.write_projector(tmp_path / "projector.gguf", tiny)
    (tmp_path / "chat_template.jinja").write_text(HERMES)
    hosts.unpack(name, hosts.archive("-C", tmp_path, "."), "/srv/more")
    host.check_output("sudo cp -r /var/lib/gpulab/weights/hub/HuggingFaceTB*/*/ /srv/tools")
    host.check_output("sudo cp /srv/more/chat_template.jinja /srv/tools")
    small = {"model": "/srv/more/tiny.gguf", "context": 512, "args": RANDOM}
    more = [
        {"name": "tools", "model": "/srv/tools", "context": 1024, "port": 8020, "args": "--threads 1"},
        {**small, "name": "drafted", "draft": "/srv/more/tiny.gguf", "port": 8021},
        {**small, "name": "head", "model": "/srv/more/head.gguf", "speculation": "mtp", "port": 8022},
        {**small, "name": "seeing", "args": f"{RANDOM} --mmproj /srv/more/projector.gguf", "port": 8023},
    ]
    assert play("site", llm_models=[*models, *more]).changed

    with hosts.tunnel(name, 8020) as local:
        agents.assert_both_clients_get_a_call(f"http://127.0.0.1:{local}", "none", "tools")
    assert all(chat(host, port, "Hello")["timings"]["draft_n"] > 0 for port in (8021, 8022))
    seen = chat(host, 8023, [{"type": "image_url", "image_url": {"url": PICTURE}}])
    assert seen["usage"]["prompt_tokens"] > chat(host, 8023, "")["usage"]["prompt_tokens"]
    features = {one["name"]: one["features"] for one in json.loads(host.check_output("gpulab --json"))["models"]}
    assert (features["tools"], features["seeing"], features["smol"]) == (["tools"], ["images"], [])
    assert play("site").changed
