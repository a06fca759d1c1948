"""A script's commands, each with the variables and the folder that it would have."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ..engines import SETTING_PREFIXES
from ..files import File
from ..search import LaunchFinder, Skip
from ..words import OUTPUT, Command, Line, Note, Word, joined, unresolved, unset
from .branches import Leave
from .builtins import assign, builtin, expanded
from .conditions import Truth
from .flow import Body, Flow
from .repair import repair
from .scope import Basis, Scope
from .syntax import SyntaxNode, mistakes, parse

_FOR_ENGINES = re.compile("|".join(["CUDA_(VISIBLE|DEVICE|LAUNCH|MODULE)|NCCL_|OMP_|HF_", *SETTING_PREFIXES]))
_ASKS = re.compile(r"e?grep|pgrep|which|command|type|hash|curl|ping|nc|nvidia-smi|lspci|lsof|ss|kill|systemctl")
_SETS_UP_PYTHON = re.compile(
    r"/activate$|(conda|mamba)(\.sh$|\W+shell)|pyenv |\.cargo/env$|\.local/bin/env$|^activate$"
)


class Shell(Flow):
    def __init__(
        self,
        outer: Command,
        search: LaunchFinder,
        start: Callable[[Command], None],
        arguments: Sequence[Word] | None = None,
    ) -> None:
        self._outer, self._start, self._arguments = outer, start, arguments
        self._called: set[str] = set()
        super().__init__(self._fresh(), search)

    def _fresh(self) -> Scope:
        line = Line("", 1)
        scope = Scope([unset("@", line)] if self._arguments is None else list(self._arguments))
        scope.variables = {name: {"0": value} for name, value in self._outer.env.items()}
        scope.exported = set(self._outer.env)
        scope.variables |= {"PWD": {"0": Word(self._outer.folder, line)}} if self._outer.folder else {}
        return scope

    def read(self, source: Word) -> None:
        """Each `#!` begins a script of its own."""
        with self._search.deeper():
            for at, root in enumerate(self._parse(source)):
                self._scope = self._fresh() if at else self._scope
                with suppress(Leave):
                    self._statements(root.children)
                for name, body in list(self._scope.functions.items()):
                    if name not in self._called:
                        with self._skipping(Skip(body.line, "nothing calls this function")):
                            self._call(name, [unset("@", body.line)])

    def _parse(self, source: Word) -> Iterator[SyntaxNode]:
        self._search.spend(len(source.text) >> 5)
        for script in repair(source.text, source.line):
            self._search.found.notes += script.notes
            root = parse(script)
            for node in mistakes(root):
                self._search.note(node.line, "unresolved", "This is not shell that can be read here. Check its quotes.")
            yield root

    def _command(self, node: SyntaxNode, later: Body) -> Truth:
        scope, search, nodes = self._scope, self._search, [*node.children, *later]
        assignments = [part for part in nodes if part.type == "variable_assignment"]
        words = expanded([part for part in nodes if part not in assignments], scope, search)
        self._documents(node)
        if not words:
            return self._statements(assignments)
        hidden, scope.hidden = scope.hidden, {}
        scope.exported.update([assign(part, scope, search, local=True) for part in assignments])
        for_this_command, scope.hidden = scope.hidden, hidden
        try:
            return self._run(words, nodes)
        finally:
            hidden, self._scope.hidden = self._scope.hidden, for_this_command
            self._scope.reveal()
            self._scope.hidden = hidden

    def _documents(self, node: SyntaxNode) -> None:
        for document in node.source.script.documents:
            if node.line <= document.opened <= node.source.lines[node.inner.end_byte - 1]:
                text = document.text if document.quoted else self._expansion(node.line).document(document.text).text
                self._search.found.documents.append(File("", text, document.opened.plus(1)))

    def _run(self, words: list[Word], nodes: Body) -> Truth:
        program, rest = words[0].text, words[1:]
        if program in self._scope.functions and program not in self._calls:
            return self._call(program, rest)
        if program in ("exit", "return", "break", "continue"):
            outcome = Truth(not rest or rest[0].text == "0", Basis.GUESS if rest and rest[0].unknown else Basis.SURE)
            raise Leave(program, outcome)
        if program == "test":
            return self._holds(rest, patterns=False)
        if program in ("source", ".", "eval") and rest:
            return self._include(
                program, rest, is_setup=any(_SETS_UP_PYTHON.search(node.text.rstrip("\"'")) for node in nodes)
            )
        piped = next(
            (part.text.removeprefix("<<<").strip() for part in nodes if part.type == "herestring_redirect"), None
        )
        given = self._expansion(words[0].line).word(piped) if piped else None
        if result := builtin(words, given, self._scope, self._search):
            return result
        self._start(self._as_command(words, lost_backslashes=nodes[0].source.script.lost_backslashes))
        if program == "exec" and rest:
            raise Leave("exit", Truth())
        return Truth(True, Basis.GUESS if _ASKS.fullmatch(program) else Basis.USUAL)

    def _as_command(self, words: list[Word], *, lost_backslashes: bool) -> Command:
        scope = self._scope
        self._search.spend(len(scope.variables) >> 5)
        env, folder = scope.environment, scope.folder
        notes = {note for name, doubts in scope.doubts.items() if _FOR_ENGINES.match(name) for note in doubts}
        for name, value in scope.variables.items():
            if _FOR_ENGINES.match(name) and name not in env and name not in scope.read and "0" in value:
                # With a backslash lost, it stood in front of the command.
                env |= {name: value["0"]} if lost_backslashes else {}
                verdict = "It is taken as meant." if lost_backslashes else "It is left out."
                message = f"`{name}` is not exported, so a real shell hid it from the engine. {verdict}"
                notes.add(Note(value["0"].line, "hazard", message))
        return replace(self._outer, words=words, env=env, folder=folder, notes=self._outer.notes | notes | scope.met)

    def _include(self, program: str, words: list[Word], *, is_setup: bool) -> Truth:
        source = joined(words, words[0].line, " ")
        if program != "eval":
            if is_setup or not (file := self._search.beside(self._path(words[0]))):
                return Truth(True, Basis.USUAL)
            source = Word(file.text, file.start)
        elif source.text == OUTPUT:
            self._search.found.notes += [] if is_setup else [unresolved(source, "What `eval` runs")]
            return Truth(True, Basis.USUAL)
        arguments, passes = self._scope.arguments, program != "eval" and len(words) > 1
        self._scope.arguments = words[1:] if passes else arguments
        try:
            with self._search.deeper(), self._with_doubts():
                for root in self._parse(source):
                    self._statements(root.children)
        except Leave as leave:
            if leave.word != "return" or program == "eval":
                raise
        self._scope.arguments = arguments if passes else self._scope.arguments
        return Truth(True, Basis.USUAL)

    def _call(self, name: str, arguments: list[Word]) -> Truth:
        self._called.add(name)
        self._calls.append(name)
        scope = self._scope
        outside = scope.arguments, scope.hidden, scope.returns_on
        scope.arguments, scope.hidden, scope.returns_on = arguments, {}, Basis.SURE
        try:
            with self._with_doubts():
                outcome = self._statement(scope.functions[name])
        except Leave as leave:
            if leave.word != "return":
                raise
            outcome = leave.outcome
        finally:
            scope, basis = self._scope, self._scope.returns_on
            self._calls.pop()
            scope.reveal()
            scope.arguments, scope.hidden, scope.returns_on = outside
        return outcome._replace(basis=max(basis, outcome.basis))
