"""A script's syntax tree, with the text and the line of each node."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..._install.packages import require
from ..words import Line, Word
from .repair import Script


class ScriptText:
    def __init__(self, script: Script) -> None:
        self.script, self.bytes = script, script.text.encode(errors="replace")
        self.lines = [
            line
            for character, line in zip(script.text, script.lines, strict=True)
            for _ in character.encode(errors="replace")
        ]


class SyntaxNode(NamedTuple):
    inner: Any
    source: ScriptText

    @property
    def type(self) -> str:
        return str(self.inner.type)

    @property
    def text(self) -> str:
        return self.source.bytes[self.inner.start_byte : self.inner.end_byte].decode(errors="replace")

    @property
    def line(self) -> Line:
        return self.source.lines[min(self.inner.start_byte, len(self.source.lines) - 1)]

    @property
    def children(self) -> list[SyntaxNode]:
        return [SyntaxNode(child, self.source) for child in self.inner.children]

    @property
    def named(self) -> list[SyntaxNode]:
        return [SyntaxNode(child, self.source) for child in self.inner.named_children]

    def field(self, name: str) -> list[SyntaxNode]:
        return [SyntaxNode(child, self.source) for child in self.inner.children_by_field_name(name)]


def parse(script: Script) -> SyntaxNode:
    library = require("tree_sitter", "tree-sitter", 0)
    language = library.Language(require("tree_sitter_bash", "tree-sitter-bash", 0).language())
    source = ScriptText(script)
    return SyntaxNode(library.Parser(language).parse(source.bytes).root_node, source)


def mistakes(node: SyntaxNode) -> Iterator[SyntaxNode]:
    """Tests and substitutions are read from their text, so the parser's trouble with them does not count."""
    if node.type == "ERROR" or node.inner.is_missing:
        yield node
    elif node.inner.has_error and node.type not in ("test_command", "expansion", "arithmetic_expansion"):
        for child in node.children:
            yield from mistakes(child)


def raw_words(nodes: Sequence[SyntaxNode]) -> list[Word]:
    """Not yet expanded. The parser sometimes cuts one word in two."""
    words: list[Word] = []
    end = None
    for node in nodes:
        if end == node.inner.start_byte and not node.type.endswith("redirect"):
            words[-1] = words[-1].but(words[-1].text + node.text)
        elif node.text and not node.type.endswith("redirect"):
            words.append(Word(node.text, node.line))
        else:
            continue
        end = node.inner.end_byte
    return words


def closing(raw: str, start: int) -> int:
    """Where the quote or the bracket that opens at `start` has ended."""
    ends = {"(": ")", "{": "}", "'": "'", '"': '"', "`": "`"}
    stack, at = [ends[raw[start]]], start + 1
    while stack and at < len(raw):
        character = raw[at]
        if character == "\\" and stack[-1] != "'":
            at += 1
        elif character == stack[-1]:
            stack.pop()
        elif stack[-1] == '"':
            stack += [ends[character]] if character in "({" and raw[at - 1] == "$" else []
        elif stack[-1] in ")}" and character in ends and ends[character] in (stack[-1], "'", '"'):
            stack.append(ends[character])
        at += 1
    return min(at, len(raw))


def tokens(raw: str) -> list[str]:
    """Split at the spaces that stand outside quotes and substitutions."""
    found, start, at = [], 0, 0
    while at < len(raw):
        if raw[at].isspace():
            found.append(raw[start:at])
            start = at = at + 1
        elif raw[at] in "'\"`" or (raw[at] in "({" and raw[at - 1 : at] == "$"):
            at = closing(raw, at)
        else:
            at += 1 + (raw[at] == "\\")
    return [token for token in (*found, raw[start:]) if token]
