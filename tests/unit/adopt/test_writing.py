import json
import shlex

from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar, trust_as_template
from ansible_collections.gpulab.llm.plugins.plugin_utils._adopt.writing import inventory
from hypothesis import example, given, settings
from hypothesis import strategies as st
from launches.adopting import adopted

SEEDED = settings(max_examples=200)
TRAPS = ["{{ 1 }}", "{% x", "{#", "#jinja2:", "\n", "\r", "\x85", "\u2028", "\ufeff", "\0", "\x1b", " #", ": ", "- "]
TRAPS += ["---", "<<", "=", "!x", "*a", "&a", "'", '"', "\\", "no", "~", "1:2", "0x1", "1e3", "1٢", "2020-01-01", " "]
TEXTS = st.lists(st.sampled_from(TRAPS) | st.text(max_size=4), max_size=5).map("".join)


def as_ansible_reads(text):
    """An inventory's text is trusted, and so templated."""
    loader = DataLoader()
    return Templar(loader).template(loader.load(trust_as_template(text)))


def test_the_reader_of_these_tests_does_template():
    assert as_ansible_reads("a: '{{ 1 + 1 }}'") == {"a": 2}


@SEEDED
@given(TEXTS)
@example("#jinja2:variable_start_string:'['\n[ 1 }}")
def test_any_text_reads_back_as_a_value_a_key_and_a_comment(text):
    keys = {"name": text, "served_names": [text, text], "args": {text: {text: [text]}}, "last": text * 200}
    written = inventory([text, f"a {text}b: c"], [([f"{text}- name: x"], keys)])
    assert as_ansible_reads(written) == {"llm_models": [keys]}
    assert all(line.isprintable() for line in written.split("\n"))


@SEEDED
@given(TEXTS)
def test_any_text_in_a_launch_file_reads_back(text):
    quoted = json.dumps(f"x{text}".replace("$", "$$"), ensure_ascii=False)
    quoted = "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)
    service = (
        f"image: vllm/vllm-openai, command: [a/b, --served-model-name, {quoted}], environment: {{NCCL_X: {quoted}}}"
    )
    # The second service puts the text into a note.
    source = f"services: {{a: {{{service}}}, {quoted}: {{image: redis}}}}"
    (model,) = as_ansible_reads(adopted(source).text)["llm_models"]
    assert (model["served_names"], model["env"]) == ([f"x{text}"], {"NCCL_X": f"x{text}"})


def test_only_plain_digits_become_numbers_and_only_whole_characters_json():
    half = json.dumps({"a": "\ud800"})
    read = as_ansible_reads(adopted(f"vllm serve /m --seed 1٢ --hf-overrides {shlex.quote(half)}", "a\nb: c").text)
    assert list(read) == ["llm_models"] and read["llm_models"][0]["args"] == {"seed": "1٢", "hf-overrides": half}
