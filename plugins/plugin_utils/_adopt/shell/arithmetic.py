"""What stands in `(( ))`. Python parses it, and nothing evaluates it but the table below."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from ..words import OUTPUT, Word
from .scope import Scope

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.USub: operator.neg,
    ast.Div: lambda a, b: abs(a) // abs(b) * (1 if a * b > 0 else -1),
    ast.Mod: lambda a, b: abs(a) % abs(b) * (1 if a > 0 else -1),
    ast.Pow: lambda a, b: a**b if 0 <= b < 64 else None, ast.LShift: lambda a, b: a << b if b < 64 else None,
    ast.RShift: operator.rshift, ast.Invert: operator.not_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge, ast.And: lambda *a: all(a), ast.Or: lambda *a: any(a),
}  # fmt: skip
_LONGEST = 200


def calculate(expression: Word, scope: Scope) -> int | None:
    text = re.sub(r"^(\+\+|--)(\w+)$", r"\2\1", before := expression.text.strip())
    change = re.fullmatch(r"([A-Za-z_]\w*)\s*(?:(\+\+|--)|([-+*/]?)=(?!=)(.*))", text)
    if not change:
        return None if expression.unknown else _value(text, scope)
    name, step, sign, other = change.groups()
    old = _value(name, scope)
    new = _value(f"{name}{step[0]}1" if step else f"{name}{sign}({other})" if sign else other, scope)
    scope.set(name, Word(OUTPUT, expression.line, ("a calculation",)) if new is None else expression.but(str(new)))
    return old if step and text == before else new


def _value(text: str, scope: Scope) -> int | None:
    # Python's `~` binds as tightly as the shell's `!`.
    python = re.sub(r"!(?!=)", "~", text.replace("&&", " and ").replace("||", " or ")).strip()
    if len(text) > _LONGEST or re.search(r"[^\w\s()*/%+<>=!&|-]|\d[a-wyzA-Z]", text):
        return None
    try:
        return _evaluate(ast.parse(python, mode="eval").body, scope)
    except (SyntaxError, ValueError, KeyError, TypeError, ZeroDivisionError):
        return None


def _evaluate(node: ast.expr, scope: Scope) -> int:
    action: ast.AST
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name):
            return int(word.text if (word := scope.get(name)) else "")
        case ast.BinOp(left, action, right) | ast.Compare(left, [action], [right]):
            operands = [left, right]
        case ast.UnaryOp(action, operand):
            operands = [operand]
        case ast.BoolOp(action, operands):
            pass
        case _:
            raise ValueError
    result = int(_OPERATORS[type(action)](*(_evaluate(operand, scope) for operand in operands)))
    if abs(result) >= 2**63:
        raise ValueError
    return result
