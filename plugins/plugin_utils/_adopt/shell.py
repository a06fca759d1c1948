"""A shell script's commands, each with the variables and the folder that it would have."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from .._packages import require
from .repair import repair
from .words import Command, Note, Word, expand

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_ARRAY = re.compile(r'"?\$\{(\w+)\[[@*]\]\}"?')
# With a backslash lost, one of these on a line of its own was meant for the next command.
_FOR_ENGINES = re.compile(r"CUDA_(VISIBLE|DEVICE|LAUNCH|MODULE)|VLLM_|NCCL_|GGML_|LLAMA_A|PYTORCH_|OMP_|HF_")
_MOST_STEPS = 100_000  # loops in loops
_BRANCHES = ("if_statement", "case_statement", "while_statement", "c_style_for_statement")


class Shell:
    def __init__(self, outer: Command, notes: list[Note], arguments: Sequence[Word] | None = None) -> None:
        self._outer, self._notes, self._folder = outer, notes, outer.folder
        self._variables, self._exported = dict(outer.env), set(outer.env)
        self._arrays: dict[str, list[Word]] = {} if arguments is None else {"@": list(arguments)}
        self._in_branch = False
        self._functions: dict[str, Any] = {}
        self._unexported: set[str] = set()
        self._steps = 0

    def commands(self, source: str, first_line: int = 1) -> list[Command]:
        script = repair(source, first_line)
        self._notes += script.notes
        self._bytes = script.text.encode()
        self._lines = [
            line for character, line in zip(script.text, script.lines, strict=True) for _ in character.encode()
        ]
        library = require("tree_sitter", "tree-sitter", 0)
        language = library.Language(require("tree_sitter_bash", "tree-sitter-bash", 0).language())
        self._called: set[str] = set()
        found = list(self._walk(library.Parser(language).parse(self._bytes).root_node))
        uncalled = [body for name, body in self._functions.items() if name not in self._called]
        return found + [command for body in uncalled for command in self._walk(body)]

    def _raw(self, node: Any) -> str:
        return self._bytes[node.start_byte : node.end_byte].decode()

    def _walk(self, node: Any) -> Iterator[Command]:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise RecursionError
        body = node.child_by_field_name("body")
        if node.type == "function_definition" and body:
            self._functions[self._raw(node.child_by_field_name("name"))] = body
        elif node.type == "command":
            yield from self._command(node.children)
        elif node.type == "redirected_statement" and body and body.type == "command":
            # The parser takes all that follows `> log` for more files.
            later = [word for part in node.children[1:] for word in part.children_by_field_name("destination")[1:]]
            yield from self._command([*body.children, *later])
        elif node.type == "variable_assignment":
            self._assign(node)
        elif node.type == "declaration_command":
            names = [
                self._assign(part) if part.type == "variable_assignment" else self._raw(part)
                for part in node.named_children
            ]
            if self._raw(node).startswith(("export", "declare -x")):
                self._exported.update(names)
                self._unexported.difference_update(names)
        elif node.type == "unset_command":
            for part in node.named_children:
                self._variables.pop(self._raw(part), None)
        elif node.type == "for_statement" and body:
            for value in self._words(node.children_by_field_name("value"))[:64]:
                self._variables[self._raw(node.child_by_field_name("variable"))] = value
                yield from self._walk(body)
        else:
            yield from self._walk_inside(node)

    def _walk_inside(self, node: Any) -> Iterator[Command]:
        if node.type == "ERROR" and self._raw(node).strip():
            self._notes.append(Note(self._lines[node.start_byte], "unresolved", "This is not shell. Check its quotes."))
        is_test = node.type == "list" and self._raw(node).startswith(("[", "test "))
        outside = dict(self._variables), set(self._exported), self._folder
        in_branch, self._in_branch = self._in_branch, self._in_branch or node.type in _BRANCHES or is_test
        for child in node.named_children:
            yield from self._walk(child)
        self._in_branch = in_branch
        if node.type == "subshell":
            self._variables, self._exported, self._folder = outside

    def _assign(self, node: Any) -> str:
        line, value = self._lines[node.start_byte], node.child_by_field_name("value")
        if not (parts := _ASSIGNMENT.fullmatch(self._raw(node))):
            return ""
        name, adds, raw = parts.groups()
        if self._in_branch:
            self._notes.append(Note(line, "unresolved", f"`{name}` is set under a condition. It is taken as set."))
        if value is not None and value.type == "array":
            self._arrays[name] = [*self._arrays.get(name, []) * bool(adds), *self._words(value.named_children)]
        else:
            self._variables[name] = expand(f"${{{name}:-}}" * bool(adds) + raw, line, self._variables, split=False)[0]
            if _FOR_ENGINES.match(name) and name not in self._exported:
                self._unexported.add(name)
        return name

    def _words(self, nodes: Sequence[Any]) -> list[Word]:
        spans: list[list[int]] = []
        for node in nodes:  # the parser sometimes cuts one word in two
            if spans and spans[-1][1] == node.start_byte:
                spans[-1][1] = node.end_byte
            elif not node.type.endswith("redirect") and node.end_byte > node.start_byte:
                spans.append([node.start_byte, node.end_byte])
        words = []
        for start, end in spans:
            raw = self._bytes[start:end].decode()
            if span := re.fullmatch(r"\{(\d{1,5})\.\.(\d{1,5})\}", raw):
                words += [Word(str(n), self._lines[start]) for n in range(int(span[1]), int(span[2]) + 1)[:64]]
                continue
            array = "@" if raw in ('"$@"', "$@", '"${@}"') else found[1] if (found := _ARRAY.fullmatch(raw)) else ""
            words += self._arrays[array] if array in self._arrays else expand(raw, self._lines[start], self._variables)
        return words

    def _command(self, nodes: Sequence[Any]) -> Iterator[Command]:
        env = {name: value for name, value in self._variables.items() if name in self._exported | self._unexported}
        for node in nodes:
            if node.type == "variable_assignment" and (parts := _ASSIGNMENT.fullmatch(self._raw(node))):
                env[parts[1]] = expand(parts[3], self._lines[node.start_byte], {**self._variables, **env}, split=False)[
                    0
                ]
        words = self._words([node for node in nodes if node.type != "variable_assignment"])
        program, rest = (words[0].text, words[1:]) if words else ("", [])
        if program == "cd":
            known = rest and not rest[0].unknown and (self._folder or rest[0].text.startswith("/"))
            self._folder = (
                posixpath.join(self._folder or "", rest[0].text) if known and rest[0].text[:1] != "~" else None
            )
        elif program in ("source", ".") and rest and not re.search(r"activate$|conda\.sh$", rest[0].text):
            self._notes.append(Note(words[0].line, "unresolved", f"{rest[0].text} is not read. It may set variables."))
        elif program in self._functions:
            yield from self._call(program, rest, env)
        elif words:
            for name in self._unexported & {name for name in env if env[name] is self._variables.get(name)}:
                message = f"`{name}` is not exported, so a real shell hid it from the engine. It is taken as meant."
                self._notes.append(Note(env[name].line, "hazard", message))
            yield replace(self._outer, words=words, env=env, folder=self._folder, conditional=self._in_branch)

    def _call(self, function: str, arguments: list[Word], env: dict[str, Word]) -> Iterator[Command]:
        self._called.add(function)
        outside = self._variables, self._exported, self._arrays
        self._variables = {**self._variables, **env, **{str(n): word for n, word in enumerate(arguments, 1)}}
        self._exported, self._arrays = self._exported | env.keys(), {**self._arrays, "@": arguments}
        yield from self._walk(self._functions[function])
        if arguments:  # else it may be there to set variables
            self._variables, self._exported, self._arrays = outside
