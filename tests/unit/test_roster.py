"""The playbook `keys`, with rosters as spreadsheets save them."""

import csv
import io

import pytest
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.users import hash_of
from ansible_collections.gpulab.llm.plugins.plugin_utils._roster.keys import make_keys
from ansible_collections.gpulab.llm.plugins.plugin_utils._run.variables import read_settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.problems import BadInput

CLEAN = "name,tokens_per_day,expires,models\nZo\u00eb M\u00fcller,2000000,2027-06-30,chat|coder\n0417,,,\n"
SETTINGS = {"tokens_per_day": 2_000_000, "expires": "2027-06-30", "models": ("chat", "coder")}


class Files:
    def __init__(self, folder):
        self.roster, self.to, self.out = folder / "class.csv", folder / "vars/users.yml", folder / "keys.csv"

    def make(self, content, check_mode=False):
        self.roster.write_bytes(content.encode() if isinstance(content, str) else content)
        return make_keys(self.roster, self.to, self.out, check_mode=check_mode)

    @property
    def users(self):
        """As Ansible reads them."""
        held = (loader := DataLoader()).load_from_file(str(self.to), trusted_as_template=True)
        return {one.name: one for one in read_settings(Templar(loader, held), held, "gateway_users").gateway_users}

    @property
    def keys(self):
        return {row["name"]: row["key"] for row in csv.DictReader(io.StringIO(self.out.read_text("utf-8-sig")))}


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", ";").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        f"{CLEAN}Total,2000000,,\n",
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("\u00eb", "e\u0308").replace(" ", "\u00a0").replace(",", " , "),
        "sep=;\nClass of 2027;;;\n\n" + CLEAN.replace(",", ";").replace("\n", ";;\n") + ";;;\n",
        CLEAN.replace("name,tokens_per_day", "Name,Tokens per day").replace("0417", '="0417"'),
        CLEAN.replace("2000000", '"2,000,000"').replace("2027-06-30", "6/30/2027 0:00"),
        CLEAN.replace("chat|coder", '"chat, coder"'),
        CLEAN.replace("models", "models,E-mail").replace("coder", "coder,zoe@example.org"),
    ],
)  # fmt: skip
def test_each_saving_gives_the_same_users(files, saved):
    made = files.make(saved)
    assert {name: one.settings for name, one in files.users.items()} == {"Zo\u00eb M\u00fcller": SETTINGS, "0417": {}}
    assert {name: hash_of(key) for name, key in files.keys.items()} == {n: u.key_sha256 for n, u in files.users.items()}
    assert files.out.stat().st_mode & 0o777 == 0o600
    assert not any(key in files.to.read_text() + str(made) for key in files.keys.values())


def test_a_second_run_changes_no_key_and_loses_none(files):
    files.make(CLEAN)
    keys, written = files.keys, (files.to.read_bytes(), files.out.read_bytes())
    assert not files.make(CLEAN).has_changed and written == (files.to.read_bytes(), files.out.read_bytes())
    made = files.make("name,tokens_per_day\nZo\u00eb M\u00fcller,\nnew,1k\n")
    assert files.keys == {**keys, "new": files.keys["new"]} and "The roster lacks 0417" in made.lines[-1]
    assert all(files.users[name].key_sha256 == hash_of(key) for name, key in files.keys.items())
    assert files.users["Zo\u00eb M\u00fcller"].settings.keys() == {"expires", "models"}


NAMES = ["=1+1", "+49", "-x", "@SUM(A1)", "'=quoted", "a;=b", "{{ 6 * 7 }}", "no", "1:30", "a: b #c"]


def test_odd_names_stay_text_in_both_files_and_through_a_second_run(files):
    roster = "".join(f'"{name}"\n' for name in ["name", *NAMES]).replace("'=", "''=")
    files.make(roster)
    assert sorted(files.users) == sorted(NAMES) and not files.make(roster).has_changed
    files.make(roster + "late\n")
    assert len(files.keys) == len(NAMES) + 1
    for separator in ",;":
        cells = [cell for row in csv.reader(files.out.read_text().splitlines(), delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell[:1] in "=+-@"]


def test_what_else_the_file_holds_stays(files):
    own = """---
# Our people
llm_gateway_groups:
  - {name: course, admin: no}  # for now
llm_api_key: !vault |
  $ANSIBLE_VAULT;1.1;AES256
  3132
llm_gateway_users:
  - name: ann  # the tutor
    key: "{{ vault_ann }}"
"""
    files.to.parent.mkdir()
    files.to.write_text(own)
    files.to.chmod(0o640)
    files.make("name\nann\nbob\n")
    assert files.to.read_text().startswith(own) and list(files.keys) == ["bob"]
    assert files.to.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("roster", "words"),
    [
        ("", "no column `name`"),
        ("ann\nbob\n", "no column `name`"),
        ("name\n", "no people"),
        (b"PK\x03\x04\x14", "Save it as CSV"),
        ("name\nann\n\nann\n", "Line 4 .* in line 2 too"),
        ("name,group\n,course\n", "Line 2 .* `name` must be text"),
        ("name,expires\nann,01/02/2027\n", "Line 2 .* ambiguous"),
        ("name;requests_per_minute\nann;1.000\n", "Line 2 .* ambiguous"),
        ("name,token_per_day\nann,5\n", "Did you mean `tokens_per_day`"),
        ("name,Daily budget\nann,5\n", "Did you mean `tokens_per_day`"),
        ("name,group\nLee, Ann,course\n", "more cells than the head"),
        ("name,key\nann,sk-secret\nbob,sk-secret\n", "same key"),
        ("name\n" + "".join(f"s{number}\n" for number in range(5001)), "The limit is 5000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_and_nothing_is_written(files, roster, words):
    with pytest.raises(BadInput, match=words) as mistake:
        files.make(roster)
    assert not files.to.exists() and not files.out.exists() and "sk-secret" not in mistake.value.message


@pytest.mark.parametrize(
    ("file", "content"),
    [("to", "$ANSIBLE_VAULT;1.1;AES256\n31"), ("to", "a: [sk-secret"), ("to", "llm_gateway_users: '{{ x }}'"),
     ("to", "all:\n  hosts:\n    a:\n"), ("out", "name,grade\nann,1\n")],
)  # fmt: skip
def test_a_file_that_is_not_what_it_should_be_is_left_alone(files, file, content):
    (path := getattr(files, file)).parent.mkdir(exist_ok=True)
    path.write_text(content)
    with pytest.raises(BadInput) as mistake:
        files.make(CLEAN)
    assert path.read_text() == content and "sk-secret" not in mistake.value.message
    assert files.to.exists() != files.out.exists()


def test_check_mode_writes_nothing(files):
    assert files.make(CLEAN, check_mode=True).has_changed and not files.to.exists() and not files.out.exists()
