"""The YAML file with `llm_gateway_users`. Its comments, its other variables and its vaulted values stay."""

from __future__ import annotations

import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from .._config.users import USER_LIMIT, parse_setting
from .._install.packages import require
from .._types.problems import BadInput
from .people import Person

_LIST = "llm_gateway_users"


class UsersFile:
    def __init__(self, path: Path, text: str) -> None:
        self._library = require("ruamel.yaml", "ruamel.yaml", 0)
        self._yaml = self._library.YAML()
        self._yaml.preserve_quotes, self._yaml.width = True, 2**20
        self._yaml.explicit_start = bool(re.search(r"(?m)^---", text))
        self._yaml.indent(mapping=2, sequence=4, offset=2)
        if text.lstrip().startswith("$ANSIBLE_VAULT"):
            raise BadInput(f"{path} is encrypted. It gets only hashes, so name a plain file in `llm_keys_to`.")
        try:
            found = self._yaml.load(text)
        except self._library.YAMLError as error:  # its own words quote the file, which may hold a key
            mark = getattr(error, "problem_mark", None)
            raise BadInput(f"{path} is no valid YAML{f', in line {mark.line + 1}' if mark else ''}. Mend it.") from None
        self._comments = "".join(re.findall(r"(?m)^\s*#.*\n?", text)) if found is None else ""
        self._content = {} if found is None else found
        users = (self._content.get(_LIST) or []) if isinstance(self._content, dict) else None
        if not (isinstance(users, list) and all(isinstance(one, dict) and "name" in one for one in users)):
            raise BadInput(f"{path} is no file of variables with `{_LIST}` as a plain list. Name another file.")
        if "all" in self._content or any(isinstance(one, dict) and "hosts" in one for one in self._content.values()):
            raise BadInput(f"{path} is an inventory. Name a file of variables, such as group_vars/all/users.yml.")
        self._users = self._content[_LIST] = users
        self.entries = {str(entry["name"]): entry for entry in users}

    def add(self, person: Person, key_sha256: str) -> None:
        if len(self._users) >= USER_LIMIT:
            raise BadInput(f"That would make more than {USER_LIMIT} users, which is the limit.")
        given = {"name": person.name, "key_sha256": key_sha256, **person.settings}
        entry = self._library.CommentedMap({key: self._written(value) for key, value in given.items()})
        entry.fa.set_flow_style()
        self._users.append(entry)

    def update(self, person: Person, settings: Collection[str]) -> bool:
        """Whether that has changed anything. An empty cell takes its setting away."""
        entry = self.entries[person.name]
        changed = [key for key in settings if _read(key, entry.get(key)) != person.settings.get(key)]
        for key in changed:
            if key in person.settings:
                entry[key] = self._written(person.settings[key])
            else:
                del entry[key]
        return bool(changed)

    def text(self) -> str:
        self._yaml.dump(self._content, written := io.StringIO())
        return f"{self._comments.rstrip()}\n{written.getvalue()}".lstrip("\n")

    def _written(self, value: object) -> object:
        """In quotes, as Ansible's YAML would read `no` or `0123` as something else. And never as a template."""
        if isinstance(value, tuple):
            return list(map(self._written, value))
        if isinstance(value, str) and re.search(r"\{[{%#]|^#jinja2", value):
            return self._library.comments.TaggedScalar(value, style='"', tag="!unsafe")
        return self._library.scalarstring.DoubleQuotedScalarString(value) if isinstance(value, str) else value


def _read(key: str, value: Any) -> object:
    try:
        plain = [str(item) for item in value] if isinstance(value, list) else str(value)
        return None if value is None else parse_setting(key, plain)
    except BadInput:
        return value
