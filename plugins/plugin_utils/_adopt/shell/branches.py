"""Which branch of an `if`, a `case` or an `&&` counts, and what is said of the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..search import Found, LaunchFinder, Skip
from ..words import Note
from .conditions import Truth
from .scope import Basis, Scope


class Leave(Exception):
    """`exit`, `return`, `break` or `continue`."""

    def __init__(self, word: str, outcome: Truth) -> None:
        super().__init__(word)
        self.word, self.outcome = word, outcome


@dataclass
class Branch:
    """After it was followed on a copy of the state."""

    condition: Truth
    place: Skip
    scope: Scope
    found: Found
    outcome: Truth
    leave: Leave | None

    @property
    def gives_up(self) -> bool:
        return bool(self.leave and self.leave.word != "break" and not self.found.starts and not self.found.documents)


def choose(branches: Sequence[Branch], before: Scope, search: LaunchFinder) -> Branch:
    """One of the conditions holds. Its branch counts, unless that is a check which would keep all from starting."""
    first = next(at for at, branch in enumerate(branches) if branch.condition.holds)
    taken, conditions = branches[first], [branch.condition for branch in branches[: first + 1]]
    basis, inherited = max(c.basis for c in conditions), frozenset[Note]().union(*(c.doubts for c in conditions))
    possible = [branch for branch in branches[:first] if branch.condition.basis > Basis.SURE]
    for branch in branches[first + 1 :] if taken.condition.basis > Basis.SURE else ():
        possible += [branch] if branch.condition.holds or branch.condition.basis > Basis.SURE else []
        if branch.condition.holds and branch.condition.basis == Basis.SURE:
            break
    guessed = basis > Basis.UNSET
    refuses = bool(taken.leave and (taken.leave.word == "exit" or not taken.leave.outcome.holds))
    if overruled := taken.gives_up and (guessed or (refuses and not search.has_started)):
        others = [branch for branch in possible or branches if not branch.gives_up]
        if overruled := bool(others):
            if basis == Basis.SURE:
                message = "As it stands, the script ends here. It is read as if it went on."
                inherited |= {Note(taken.place.line, "unresolved", message)}
                search.note(taken.place.line, "unresolved", message)
            others.sort(key=lambda branch: not branch.found.starts)
            taken, possible = others[0], [taken, *others[1:]]
    is_open = overruled or (guessed and not taken.found.starts)
    rivals = [branch for branch in possible if not branch.gives_up]
    for branch in branches:
        counts = branch is taken or (is_open and any(branch is other for other in possible))
        unsure = counts and (branch is not taken or (bool(rivals) and (guessed or overruled)))
        _report(branch, search, counts=counts, unsure=unsure, inherited=inherited)
        if branch.leave and branch.leave.word == "exit" and branch is not taken:
            continue
        for name in _changed(before, branch.scope):
            doubts = set(inherited)
            if unsure if branch is taken else any(branch is other for other in possible):
                verdict = "It is taken as set." if branch is taken else "That value is not taken."
                doubts.add(Note(branch.place.line, "unresolved", f"`{name}` is set under a condition. {verdict}"))
            taken.scope.doubts[name] = taken.scope.doubts.get(name, frozenset()) | doubts
    taken.outcome = taken.outcome._replace(basis=max(basis, taken.outcome.basis))
    if any(branch.leave and branch.leave.word == "return" for branch in branches):
        taken.scope.returns_on = max(taken.scope.returns_on, basis)
    return taken


def _report(branch: Branch, search: LaunchFinder, *, counts: bool, unsure: bool, inherited: frozenset[Note]) -> None:
    for launch in branch.found.launches:
        message = "It starts under a condition. Take it out if it should not run."
        launch = launch.noting(inherited | ({Note(branch.place.line, "unresolved", message)} if unsure else set()))
        skip = launch.skip if counts else branch.place
        search.found.launches.append(replace(launch, skip=skip, passed=launch.passed | {branch.place}))
    search.found.notes += branch.found.notes if counts or branch.found.launches else []
    search.found.documents += branch.found.documents


def _changed(before: Scope, after: Scope) -> Iterator[str]:
    for name in before.variables.keys() | after.variables.keys():
        was, now = before.variables.get(name), after.variables.get(name)
        if was is not now or (name in before.exported) != (name in after.exported):
            yield name
