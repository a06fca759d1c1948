import os
import time

import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._adopt.adoption import adopt
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.problems import BadInput
from launches.adopting import adopted, part, read


def test_a_folder_gives_each_server_once():
    files = {
        "a.service": "[Service]\nEnvironment=P=8001\nExecStart=/opt/up.sh",
        "a.service.d/x.conf": "[Service]\nExecStart=\nExecStart=/opt/up.sh /a",
        "up.sh": "vllm serve $1 --port $P --config v.yaml",
        "v.yaml": "max-model-len: 9",
        "b/compose.yml": "services: {b: {image: vllm/vllm-openai, command: org/old}}",
        "b/compose.override.yml": "services: {b: {command: $M}}",
        "b/.env": "M=org/b",
        "broken.yml": "services:\n a: [",
        "README.md": "vllm serve /no",
        ".git/x": "vllm serve /no",
        "weights": b"\0" * 2**19,
    }
    (first, second), notes = read(None, files=files)
    assert part(first, "name", "model", "port", "context") == ("a", "/a", 8001, 9) and second["model"] == "org/b"
    assert (
        "broken.yml: It is not read" in notes and "Nothing is adopted from README.md, broken.yml and weights" in notes
    )


def test_what_was_written_into_the_folder_is_not_read(tmp_path):
    (tmp_path / "up.sh").write_text("llama-server -m /a.gguf")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link.sh").symlink_to("up.sh")
    target = tmp_path / "lab.yml"
    target.write_text(adopt(tmp_path, target).text)
    assert adopt(tmp_path, target).text == target.read_text() and adopt(tmp_path, target).names == ["a"]


def test_no_file_outside_the_folder_is_read():
    (model,), notes = read("source ../n.env; vllm serve /m --seed ${N:-1}", "in/up.sh", {"n.env": "N=2"})
    assert model["args"] == {"seed": 1} and "../n.env is not read" in notes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_what_windows_saves(encoding):
    assert read("vllm serve /é \\\r\n --port 81\r\n".encode(encoding))[0][0]["model"] == "/é"


def test_bytes_that_are_not_utf_8_are_noted_where_they_matter():
    assert "not UTF-8" in read("vllm serve /é".encode("latin-1"))[1]
    assert "not UTF-8" not in read("vllm serve /m # é".encode("latin-1"))[1]


def doubling(first, each):
    return "\n".join([first, *(each.replace("@", f"v{n + 1}").replace("^", f"v{n}") for n in range(40))])


@pytest.mark.parametrize(
    ("text", "files", "words"),
    [
        ("#" * 2**19, {}, "larger than 256 KiB"),
        (None, {str(n): "" for n in range(501)}, "over 500 files"),
        (doubling("v0=x", "@=$^$^"), {}, "grows past 64 KiB"),
        (doubling("v0=(x)", '@=("${^[*]}" ${^[*]})'), {}, "grows past|steps"),
        ("for a in {1..999}; do for b in {1..999}; do :; done; done", {}, "steps"),
        ("for p in {1..300}; do vllm serve /m --port $p; done", {}, "a host takes 256"),
        (doubling("v0: &v0 {a: b}", "@: &@ {<<: [*^, *^]}"), {}, "steps"),
        (doubling("models: {a: {cmd: '${v40}'}}\nmacros:\n v0: x", " @: ${^}${^}"), {}, "nested too deeply"),
        ("services: {a: {command: $v40}}", {".env": doubling("v0=x", "@=$^$^")}, "grows past"),
        ("services: {a: {extends: b}, b: {extends: a}}", {}, "in a circle"),
        (". a", {"a": ". b", "b": ". a"}, "in a circle"),
        ("(" * 5000 + "a" + " )" * 5000, {}, "nested too deeply|starts neither"),
        ("vllm serve /m" + " --a" * 1001, {}, "over 1000 words"),
        ("vllm serve /m\0", {}, "null bytes"),
        ("\n" * 10_001, {}, "over 10000 lines"),
    ],
    ids=range(15),
)
def test_input_past_a_limit_is_refused_quickly(text, files, words):
    start = time.process_time()
    with pytest.raises(BadInput, match=words):
        adopted(text, files=files)
    assert time.process_time() - start < 5


def test_nothing_is_run(tmp_path):
    mark = tmp_path / "mark"
    read(f"touch {mark}; X=$(touch {mark}); eval 'touch {mark}'; vllm serve /m --seed $((open('{mark}', 'w')))")
    assert not mark.exists()


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("set -a; . .env; vllm serve /m --api-key $K", {".env": "K=SECRET\nHF_TOKEN=SECRET\nX=SECRET"}),
        ("vllm serve /m --seed $(cat key.env) --config c.yaml", {"key.env": "SECRET", "c.yaml": "api-key: SECRET"}),
        ("services: {a: {image: vllm/vllm-openai, command: [a/b, --api-key SECRET], environment: [sk-SECRET]}}", {}),
        ("llama-server -mu https://x/a.gguf?token=SECRET; source https://u:SECRET@x/a", {}),
        ("""vllm serve /m --x '{"headers": {"Authorization": "SECRET"}}' --y ${K/SECRET/}""", {}),
        ("[Service]\nEnvironment=VLLM_API_KEY=a SECRET\nExecStart=vllm serve /m", {}),
    ],
)
def test_no_secret_comes_out_of_any_file(text, files):
    adoption = adopted(text, files=files)
    assert "SECRET" not in adoption.text + "".join(adoption.notes)


def test_a_launch_file_in_the_folder_cannot_be_the_target(tmp_path):
    for name in ("a.sh", "b.sh"):
        (tmp_path / name).write_text("llama-server -m /a.gguf")
    with pytest.raises(BadInput, match="Name another"):
        adopt(tmp_path, tmp_path / "b.sh")


def test_a_fenced_log_does_not_hide_the_command_above_it():
    assert read("vllm serve /m\n```\nCUDA out of memory\n```")[0][0]["model"] == "/m"
