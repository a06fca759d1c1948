"""Text stays text: each target is read back, and holds the same value and no added line."""

import argparse
import socket
import subprocess

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._cli.tables import finding_text
from ansible_collections.gpulab.llm.plugins.module_utils._contract.unit_files import launch_in
from ansible_collections.gpulab.llm.plugins.module_utils._launcher import status
from ansible_collections.gpulab.llm.plugins.module_utils._system import escaping
from hypothesis import assume, example, given
from hypothesis import strategies as st
from planning import Lab, known_model
from prometheus_client.parser import text_string_to_metric_families
from readers import environment_file, nginx_words, unit_settings, unit_words
from simulation.hardware import RTX3090, cards

PIECES = [*"\"'\\%$;#:{}-=` \t\n\r\x1b\x7f\x85\u2028é", "%h", "$HOME", "${X}", "\\n", "--", "\nUser=root", " \\\n"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=8).map("".join)
VALID = TEXTS.filter(escaping.is_valid_text)
SMALL, GGUF = "/srv/models/Qwen3-0.6B", "/srv/models/Llama-8B-Q4_K_M.gguf"


def has_control(text):
    return any(ord(character) < 32 or character == "\x7f" for character in text)


def plan_with_file(path, model=SMALL, **keys):
    """A model one of whose files is a link to `path`."""
    lab = Lab(cards(RTX3090))
    lab.paths[model] = {**known_model(model), "binds": [path]}
    return lab.plan({"model": model, **keys})


def names_of(unit):
    return [name for name, _ in unit_settings(unit)]


@given(VALID, VALID)
def test_a_unit_gives_the_engine_its_arguments_and_variables(argument, variable):
    def plan(argument, variable):
        spec = {"model": GGUF, "args": {"chat-template": argument}, "env": {"X": variable}}
        return Lab(cards(RTX3090)).plan(spec)["m"]

    model = plan(argument, variable)
    settings = unit_settings(model["unit"])
    assert names_of(model["unit"]) == names_of(plan("a", "b")["unit"])
    assert unit_words(dict(settings)["ExecStart"], variables=True)[-2:] == ["--chat-template", argument]
    assert [f"X={variable}"] in [unit_words(value) for name, value in settings if name == "Environment"]
    assert launch_in(model["unit"])[1:] == (model["argv"], model["env"])


@given(TEXTS)
@example("x\nExecStartPre=+/bin/touch /pwned\n#")
@example("not UTF-8: \udce9")
def test_the_target_of_a_link_is_bound_as_it_is_or_refused_by_name(name):
    path = f"/home/a/{name}"
    plan = plan_with_file(path)
    if has_control(name) or not escaping.is_valid_text(name):
        assert escaping.printable(path) in plan.refusal("input")
        return
    bind = dict(unit_settings(plan["m"]["unit"]))["BindReadOnlyPaths"]
    assert unit_words(bind, c_escapes=False, separators=" \t:") == [f"-{path}"]
    assert names_of(plan["m"]["unit"]) == names_of(plan_with_file("/home/a/b")["m"]["unit"])


@pytest.mark.parametrize("keys", [{"engine": "llama_cpp"}, {"ignore": ["weights"]}, {"state": "stopped"}])
def test_no_way_leads_around_that_refusal(keys):
    assert "line break" in plan_with_file("/home/a/x\nUser=root", **keys).refusal("input")


def test_a_hubs_answer_adds_no_line_to_a_unit():
    lab = Lab(cards(RTX3090))
    lab.hub["org/repo", "main"] = ("\nUser=root\n#", "Qwen3-0.6B")
    assert "line break" in lab.plan({"model": "org/repo"}).refusal("input")


@given(VALID)
def test_an_environment_file(value):
    assert environment_file(escaping.environment_line("A", value) + "B=2\n") == {"A": value, "B": "2"}


def test_a_secret_that_cannot_be_written_is_not_shown():
    with pytest.raises(escaping.Unescapable, match=r"^`TOKEN` cannot(?!.*secret)"):
        escaping.environment_line("TOKEN", "secret\0")


@given(st.lists(VALID | st.sampled_from(["-1", "-.5", "--trust-remote-code", "-q", "--"]), min_size=1, max_size=3))
def test_argparse_takes_no_value_for_a_flag(values):
    parser = argparse.ArgumentParser(exit_on_error=False)
    parser.add_argument("--name", nargs="+")
    parser.add_argument("--trust-remote-code", "-q", action="store_true")
    try:
        words = escaping.flag_words("--name", values, "joined")
    except escaping.Unescapable:
        assert values == ["--"] or (len(values) > 1 and any(value.startswith("-") for value in values))
    else:
        assert vars(parser.parse_args(words)) == {"name": values, "trust_remote_code": False}


@pytest.mark.parametrize(
    "spec",
    [
        {"model": SMALL, "served_names": ["a", "--trust-remote-code"]},
        {"model": SMALL, "args": {"allowed-media-domains": ["a", "--trust-remote-code"]}},
        {"model": GGUF, "args": {"flag-of-a-fork": "--trust-remote-code"}},
    ],
)
def test_a_value_that_would_become_a_flag_is_refused(spec):
    assert "`--trust-remote-code` cannot be written into a command line" in Lab(cards(RTX3090)).plan(spec).refusal(
        "input"
    )


@given(st.lists(VALID, min_size=1, max_size=5))
def test_a_line_for_a_shell(words):
    line = " ".join(map(escaping.shell_word, words))
    assert subprocess.check_output(["sh", "-c", f"printf '%s\\0' {line}"]).decode().split("\0")[:-1] == words
    assert not has_control(line.replace("\n", "").replace("\t", ""))


@given(TEXTS)
def test_a_word_for_the_nginx_of_an_on_demand_model(text):
    if "$" in text or has_control(text) or not escaping.is_valid_text(text):
        with pytest.raises(escaping.Unescapable):
            escaping.nginx_word(f"/{text}")
    else:
        words = nginx_words(f"ssl_certificate {escaping.nginx_word(f'/{text}')};")
        assert words[1] == f"/{text}" and len(words) == len(nginx_words("ssl_certificate a;"))


@given(VALID)
def test_a_label_for_prometheus(value):
    (family,) = text_string_to_metric_families(f"up{{model={escaping.prometheus_label(value)}}} 1\n")
    assert [sample.labels for sample in family.samples] == [{"model": value}]


@given(TEXTS)
def test_a_terminal_gets_one_line_with_no_control_character(text):
    shown = escaping.printable(text)
    assert not has_control(shown) and len(f"{shown}.".splitlines()) == 1
    assume("\\" not in text)
    assert shown.encode("ascii", "backslashreplace").decode("unicode_escape") == text


def test_a_process_name_forges_no_line_of_the_plan_or_of_doctor():
    name = "\nTo do:\x1b[2J"
    plan = Lab(cards(RTX3090)).stranger(0, 22, name=name).plan({"model": SMALL, "ignore": ["memory"]})
    assert r"\nTo do:\x1b[2J" in " ".join(plan.text.split()) and "\x1b" not in plan.text
    assert finding_text({"model": None, "severity": "error", "message": name}) == r"Error: \nTo do:\x1b[2J"


def test_a_process_name_tells_systemd_nothing(tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
        status.notify("STATUS", "x\nREADY=1")
        assert systemd.recv(100) == rb"STATUS=x\nREADY=1"
