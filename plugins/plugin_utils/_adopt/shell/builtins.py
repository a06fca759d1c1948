"""Assignments, and the shell's own commands that change its state."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from ..._engines.base.adopter import whole_number
from ..search import LaunchFinder
from ..words import OUTPUT, Word, joined, part_of, unresolved
from .conditions import Truth
from .expansion import Expansion
from .scope import Basis, Scope
from .syntax import SyntaxNode, raw_words

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\[(.*?)\])?(\+?)=(.*)", re.DOTALL)


def expanded(nodes: Sequence[SyntaxNode], scope: Scope, search: LaunchFinder) -> list[Word]:
    return [word for raw in raw_words(nodes) for word in Expansion(scope, search, raw.line).words(raw.text)]


def assign(node: SyntaxNode, scope: Scope, search: LaunchFinder, *, local: bool = False) -> str:
    """Gives the variable's name."""
    if not (parts := _ASSIGNMENT.fullmatch(node.text)):
        return ""
    name, index, adds, raw = parts.groups()
    expansion = Expansion(scope, search, node.line)
    if local:
        scope.hide(name)
    if arrays := [value for value in node.field("value") if value.type == "array"]:
        elements = dict(scope.elements(name) or {}) if adds else {}
        for item in raw_words(arrays[0].named):
            expansion = Expansion(scope, search, item.line)
            if keyed := re.fullmatch(r"\[(.*?)\]=(.*)", item.text, re.DOTALL):
                elements[expansion.index(name, keyed[1]) or "?"] = expansion.word(keyed[2])
            else:
                elements |= {str(at): word for at, word in enumerate(expansion.words(item.text), len(elements))}
        scope.set_all(name, elements)
        return name
    key, value = "0" if index is None else expansion.index(name, index) or "?", expansion.word(raw)
    earlier = (scope.elements(name) or {}).get(key) if adds else None
    scope.set(name, search.limited(joined([earlier, value], node.line)) if earlier else value, key)
    return name


def declare(node: SyntaxNode, scope: Scope, search: LaunchFinder, *, in_function: bool) -> None:
    """`export`, `local`, `declare`, `typeset` and `readonly`."""
    keyword, parts = node.children[0].text, node.named
    flags = "".join(part.text for part in parts if re.fullmatch(r"-\w+", part.text))
    local = in_function and keyword not in ("export", "readonly") and "g" not in flags
    names = []
    for part in parts:
        if "A" in flags:
            scope.associative.add(part.text.partition("=")[0])
        if part.type == "variable_assignment":
            names.append(assign(part, scope, search, local=local))
    for word in expanded([part for part in parts if part.type != "variable_assignment"], scope, search):
        name, has_value, value = word.text.partition("=")
        if re.fullmatch(r"[A-Za-z_]\w*", name):
            names.append(name)
            if local:
                scope.hide(name)
            if has_value or local:
                scope.set_all(name, {"0": part_of(word, value)} if has_value else {})
        elif word.unknown:
            search.found.notes.append(unresolved(word, f"What `{keyword}` sets"))
    if keyword == "export" and "n" in flags:
        scope.exported.difference_update(names)
    elif keyword == "export" or "x" in flags:
        scope.exported.update(names)


def builtin(words: Sequence[Word], piped: Word | None, scope: Scope, search: LaunchFinder) -> Truth | None:
    """None for any other command."""
    program, rest = words[0], list(words[1:])
    match program.text:
        case "cd" | "pushd":
            _change_folder(next((word for word in rest if not re.match(r"-[-LP]", word.text)), program.but("~")), scope)
        case "popd":
            _change_folder(program.but("-"), scope)
        case "set":
            _set(rest, scope)
        case "shift":
            count = min((whole_number(rest[0].text) or 0) if rest else 1, len(scope.given))
            scope.arguments = scope.arguments[count:]
        case "let":
            for word in rest:
                Expansion(scope, search, word.line).number(word.text)
        case "getopts" if len(rest) > 1:
            return Truth(_next_option(rest[0].text, rest[1], scope))
        case "read" | "mapfile" | "readarray":
            _read(program, rest, piped, scope)
            return Truth(True, Basis.GUESS)
        case "printf" if len(rest) > 1 and rest[0].text == "-v":
            scope.set(rest[1].text, Word(OUTPUT, program.line, ("a command's output",)))
        case ":" | "true" | "echo" | "printf" | "wait" | "trap":
            pass
        case "false":
            return Truth(False)
        case _:
            return None
    return Truth()


def _change_folder(target: Word, scope: Scope) -> None:
    earlier, folder = scope.get("PWD"), target
    if target.text == "-":
        folder = scope.get("OLDPWD") or Word("$OLDPWD", target.line, ("$OLDPWD",))
    elif not target.text.startswith(("/", "~", "$")):
        folder = joined([earlier, target] if earlier else [target], target.line, "/")
    scope.variables["OLDPWD"] = {"0": earlier} if earlier else {}
    scope.variables["PWD"] = {"0": folder.but(posixpath.normpath(folder.text))}


def _set(words: list[Word], scope: Scope) -> None:
    while words and re.fullmatch(r"[-+]\w+", words[0].text):
        flags = words.pop(0).text
        option = words.pop(0).text if flags.endswith("o") and words else ""
        if "a" in flags or option == "allexport":
            scope.exports_all = flags[0] == "-"
    if words:
        scope.arguments = words[words[0].text == "--" :]


def _next_option(letters: str, name: Word, scope: Scope) -> bool:
    at = (whole_number(index.text) or 1) if (index := scope.get("OPTIND")) else 1
    rest = scope.given[at - 1 :]
    if found := re.fullmatch(r"-(\w)(.*)", rest[0].text) if rest else None:
        takes_next = f"{found[1]}:" in letters and not found[2] and len(rest) > 1
        scope.set(name.text, name.but(found[1]))
        scope.set("OPTARG", rest[1] if takes_next else rest[0].but(found[2]))
        at += 1 + takes_next
    scope.set("OPTIND", name.but(str(at)))
    return bool(found)


def _read(program: Word, words: list[Word], piped: Word | None, scope: Scope) -> None:
    names, as_array = list[str](), program.text != "read"
    while words:
        text = words.pop(0).text
        if re.fullmatch(r"-\w*[dinNptu]", text) and program.text == "read":
            del words[:1]
        as_array |= bool(re.fullmatch(r"-\w*a", text))
        names += re.findall(r"^[A-Za-z_]\w*$", text)
    if not piped or piped.unknown or program.text != "read":
        for name in names:
            scope.set_all(name, {"0": Word(OUTPUT, program.line, ("what the script reads",))})
        return
    separators = given.text if (given := scope.get("IFS")) else " \t"
    pattern = rf"\s*[{re.escape(separators)}]\s*" if separators else "(?!)"
    fields = re.split(pattern, piped.text.partition("\n")[0].strip(), maxsplit=0 if as_array else len(names) - 1 or -1)
    for at, name in enumerate(names):
        values = [field for field in fields if field] if as_array else fields[at : at + 1] or [""]
        scope.set_all(name, {str(index): piped.but(value) for index, value in enumerate(values)})
