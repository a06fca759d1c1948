"""The order in which a script's statements run: lists, branches and loops."""

from __future__ import annotations

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from ..engines import MENTION
from ..search import LaunchFinder, Skip
from ..words import Line, Note, Word
from .branches import Branch, Leave, choose
from .builtins import assign, declare, expanded
from .conditions import Test, Truth, both, compared, either
from .expansion import Expansion
from .scope import Basis, Scope
from .syntax import SyntaxNode, raw_words, tokens

_MOST_TURNS = 256
Body = Sequence[SyntaxNode]


class Flow(ABC):
    def __init__(self, scope: Scope, search: LaunchFinder) -> None:
        self._scope, self._search = scope, search
        self._calls: list[str] = []

    @abstractmethod
    def _command(self, node: SyntaxNode, later: Body) -> Truth: ...

    @contextmanager
    def _skipping(self, skip: Skip) -> Iterator[None]:
        """What does not run is followed too, so that a launch in it can be named."""
        outside, self._scope = self._scope, self._copy(self._scope)
        with self._search.apart() as found, suppress(Leave):
            yield
        self._scope = outside
        found.launches = [replace(launch, skip=launch.skip or skip) for launch in found.launches]
        found.notes = found.notes if found.launches else []
        self._search.found.add(found)

    @contextmanager
    def _with_doubts(self) -> Iterator[None]:
        """The doubts about a call's arguments, or a loop's values, hold for what it starts."""
        doubts, launches = frozenset(self._scope.met), self._search.found.launches
        count = len(launches)
        try:
            yield
        finally:
            launches[count:] = [launch.noting(doubts) for launch in launches[count:]]

    def _statements(self, nodes: Body, later: Body = ()) -> Truth:
        outcome, statements = Truth(), [at for at, node in enumerate(nodes) if node.inner.is_named]
        for at in statements:
            run = partial(self._statement, nodes[at], later if at == statements[-1] else ())
            try:
                outcome = self._subshell(run) if nodes[at + 1 : at + 2] and nodes[at + 1].type == "&" else run()
            except Leave as leave:
                if at != statements[-1]:
                    reason = (
                        "the script ends here" if leave.word == "exit" else f"a `{leave.word}` here comes before it"
                    )
                    with self._skipping(Skip(nodes[at].line, reason)):
                        self._statements(nodes[at + 1 :], later)
                raise
        return outcome

    def _subshell(self, run: Callable[[], Truth]) -> Truth:
        outside, self._scope = self._scope, self._copy(self._scope)
        try:
            return run()
        except Leave as leave:
            return leave.outcome
        finally:
            self._scope = outside

    def _copy(self, scope: Scope) -> Scope:
        self._search.spend(len(scope.variables) >> 5)
        return scope.copy()

    def _statement(self, node: SyntaxNode, later: Body = ()) -> Truth:
        """`later` is what follows `> log`, which the parser takes for more files."""
        self._search.spend()
        self._scope.met = set()
        scope, search, body = self._scope, self._search, node.field("body")
        match node.type:
            case "command":
                return self._command(node, later)
            case "redirected_statement":
                words = [word for part in node.field("redirect") for word in part.field("destination")[1:]]
                return self._statements(body, [*words, *(n for n in node.named if n.type == "herestring_redirect")])
            case "function_definition" if body:
                scope.functions[node.field("name")[0].text] = body[0]
            case "variable_assignment":
                assign(node, scope, search)
                self._substitutions(node)
            case "declaration_command":
                declare(node, scope, search, in_function=bool(self._calls))
                self._substitutions(node)
            case "unset_command":
                for word in expanded(node.named, scope, search):
                    scope.unset(word.text)
            case "test_command" | "compound_statement" if node.text.startswith(("[", "((")):
                return self._test(node)
            case "negated_command":
                return self._statements(node.children, later).opposite()
            case "subshell":
                return self._subshell(partial(self._statements, node.children))
            case "list" if len(node.named) == 2:
                return self._list(node, later)
            case "if_statement":
                return self._if(node)
            case "case_statement" if node.field("value"):
                return self._case(node)
            case "for_statement" if body:
                self._for(node, body)
            case "while_statement" | "c_style_for_statement" if body:
                self._while(node, body)
            case _:
                return self._statements(node.children, later)
        return Truth()

    def _substitutions(self, node: SyntaxNode) -> None:
        """As in `ID=$(docker run -d ...)`."""
        if node.type == "command_substitution":
            if re.search(r"\b(docker|podman) run\b|\bnohup\b|&\s", node.text):
                self._subshell(partial(self._statements, node.children))
        elif "$(" in node.text:
            for child in node.named:
                self._substitutions(child)

    def _expansion(self, line: Line) -> Expansion:
        return Expansion(self._scope, self._search, line)

    def _test(self, node: SyntaxNode) -> Truth:
        expansion, text = self._expansion(node.line), node.text
        if text.startswith("(("):
            return self._calculation(text[2:-2], node.line)
        if not text.startswith("[["):
            return self._holds([word for raw in tokens(text[1:-1]) for word in expansion.words(raw)], patterns=False)
        raws, words = tokens(text[2:-2]), []
        for before, raw in zip(["", *raws], raws, strict=False):
            if before == "=~" and not re.search(r"""\$\w|\$\{|['"]""", raw):
                words.append(Word(raw, node.line))
            else:
                words.append(expansion.pattern(raw) if before in ("=", "==", "!=") else expansion.word(raw))
        return self._holds(words, patterns=True)

    def _calculation(self, text: str, line: Line) -> Truth:
        number = self._expansion(line).number(text)
        return Truth(number != 0, Basis.GUESS if number is None else Basis.SURE, frozenset(self._scope.met))

    def _holds(self, words: list[Word], *, patterns: bool) -> Truth:
        test = Test(words, self._scope, lambda path: bool(self._search.locate(self._path(path))), patterns=patterns)
        return test.outcome()._replace(doubts=frozenset(self._scope.met))

    def _path(self, path: Word) -> Word:
        relative = self._scope.folder and not path.text.startswith(("/", "~", "$"))
        return path.but(posixpath.join(self._scope.folder or "", path.text)) if relative else path

    def _choose(self, bodies: Sequence[tuple[Truth, Body]], line: Line, later: Body = ()) -> Truth:
        """Every branch is followed, so that a launch in one that is not taken can be named."""
        before, branches = self._scope, []
        has_else = len(bodies) > 1 and bodies[-1][0][:2] == (True, Basis.SURE)
        for condition, body in bodies if has_else else [*bodies, (Truth(), ())]:
            first = next((node for node in body if node.inner.is_named), None)
            place = Skip(
                first.line if first else line, "its branch is not taken", first.inner.start_byte if first else 0
            )
            self._scope, outcome, leave = self._copy(before), Truth(), None
            with self._search.apart() as found:
                try:
                    outcome = self._statements(body, later)
                except Leave as left:
                    leave = left
            branches.append(Branch(condition, place, self._scope, found, outcome, leave))
        taken = choose(branches, before, self._search)
        self._scope = taken.scope
        if taken.leave:
            raise taken.leave
        return taken.outcome

    def _list(self, node: SyntaxNode, later: Body) -> Truth:
        left, right = node.named
        first, is_and = self._statement(left), any(child.type == "&&" for child in node.children)
        if is_and and first.holds and first.basis in (Basis.SURE, Basis.USUAL) and not first.doubts:
            return both(first, self._statement(right, later))
        second = self._choose([(first if is_and else first.opposite(), [right])], node.line, later)
        if first.holds != is_and:  # the right side did not run
            return first
        return both(first, second) if is_and else either(first, second)

    def _if(self, node: SyntaxNode) -> Truth:
        clauses = [child for child in node.named if child.type in ("elif_clause", "else_clause")]
        bodies: list[tuple[Truth, Body]] = []
        for clause in [node, *clauses]:
            parts = [child for child in clause.children if child not in clauses]
            at = next((at for at, part in enumerate(parts) if part.type == "then"), 0)
            is_moot = clause.type == "elif_clause" and any(condition.holds for condition, _ in bodies)
            bodies.append((Truth(False, Basis.GUESS) if is_moot else self._statements(parts[:at]), parts[at:]))
        return self._choose(bodies, node.line)

    def _case(self, node: SyntaxNode) -> Truth:
        expansion, bodies = self._expansion(node.line), list[tuple[Truth, Body]]()
        value = expansion.word(node.field("value")[0].text)
        for item in (child for child in node.named if child.type == "case_item"):
            patterns, outcome = item.field("value"), Truth(False, doubts=frozenset(self._scope.met))
            for raw in raw_words(patterns):
                outcome = either(outcome, compared(value, "=", expansion.pattern(raw.text), patterns=True))
            bodies.append((outcome, [child for child in item.children if child not in patterns]))
            if item.field("fallthrough"):
                self._search.note(item.line, "unresolved", "The branches after `;&` or `;;&` are not followed.")
        return self._choose(bodies, node.line)

    def _turn(self, run: Callable[[], object]) -> bool:
        """Whether the loop goes on."""
        try:
            run()
        except Leave as leave:
            if leave.word not in ("break", "continue"):
                raise
            return leave.word == "continue"
        return True

    def _for(self, node: SyntaxNode, body: Body) -> None:
        has_values = any(child.type == "in" for child in node.children)
        values = expanded(node.field("value"), self._scope, self._search) if has_values else self._scope.arguments
        if node.text.startswith("select"):
            self._scope.met.add(Note(node.line, "unresolved", "`select` asks which one. The first is taken."))
        with self._with_doubts():
            for value in values:
                if re.search(r"[*?]", value.text) and "/" in value.text:
                    value = value._replace(unknown=("the host's files",))
                self._scope.set(node.field("variable")[0].text, value)
                if not self._turn(partial(self._statements, body)):
                    return

    def _while(self, node: SyntaxNode, body: Body) -> None:
        header = node.text.partition("((")[2].partition("))")[0] if node.type != "while_statement" else ""
        start, test, step = [*header.split(";"), "", ""][:3]
        self._expansion(node.line).number(start)
        for turn in range(_MOST_TURNS):
            self._scope.met = set()
            condition = (
                self._calculation(test or "1", node.line) if header else self._statements(node.field("condition"))
            )
            condition = condition.opposite() if node.text.startswith("until") else condition
            if turn and not condition.holds:
                return
            before, count = (dict(self._scope.variables), self._scope.arguments), len(self._search.found.launches)
            if not self._turn(partial(self._choose, [(condition, body)], node.line)):
                return
            self._expansion(node.line).number(step)
            endless = not header and node.field("condition")[0].text in ("true", ":")
            if (
                not condition.holds
                or condition.basis > Basis.SURE
                or before == (self._scope.variables, self._scope.arguments)
            ):
                return
            if endless and len(self._search.found.launches) > count:  # it starts a server anew
                return
        if MENTION.search(node.text):
            self._search.note(node.line, "unresolved", f"Only {_MOST_TURNS} turns of this loop are followed.")
