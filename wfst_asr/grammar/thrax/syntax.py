"""Parses Thrax into a tree. Offsets count characters of the file."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wfst_asr.grammar.source import Syntax


class Node(NamedTuple):
    """`kind` is a rule of thrax.lark, and `value` the text, name, weight or bounds that belong to it."""

    kind: str
    offset: int
    value: Any = None
    operands: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.operands


class Statement(NamedTuple):
    name: str | None  # None for `return`
    offset: int
    body: Node
    exported: bool = False


class Function(NamedTuple):
    name: str
    offset: int
    parameters: list[str]
    body: list[Statement]


class Import(NamedTuple):
    path: str
    offset: int
    alias: str


def _unquote(token: str) -> str:
    """Only an escaped quote is undone here: the string compiler reads the other escapes."""
    return re.sub(r"\\(.)", lambda m: m[1] if m[1] == token[0] else m[0], token[1:-1], flags=re.DOTALL)


def _operator(kind: str) -> Callable[[Any, list[Node]], Node]:
    return lambda _, operands: Node(kind, operands[0].offset, None, tuple(operands))


class _Builder:
    start = imports = definitions = parameters = body = list
    rewrite, union, compose = _operator("rewrite"), _operator("union"), _operator("compose")
    difference, concat = _operator("difference"), _operator("concat")

    def import_(self, parts: list[Any]) -> Import:
        return Import(_unquote(parts[0]), parts[0].start_pos, str(parts[1]))

    def function(self, parts: list[Any]) -> Function:
        return Function(str(parts[0]), parts[0].start_pos, list(map(str, parts[1])), parts[2])

    def rule(self, parts: list[Any]) -> Statement:
        return Statement(str(parts[0]), parts[0].start_pos, parts[1])

    def export(self, parts: list[Any]) -> Statement:
        return self.rule(parts)._replace(exported=True)

    def return_(self, parts: list[Any]) -> Statement:
        return self.rule(parts)._replace(name=None)

    def weighted(self, parts: list[Any]) -> Node:
        return Node("weighted", parts[1].start_pos, parts[1][1:-1], (parts[0],))

    def closure(self, parts: list[Any]) -> Node:
        return Node("repeat", parts[1].start_pos, {"*": (0, 0), "+": (1, 0), "?": (0, 1)}[parts[1]], (parts[0],))

    def range(self, parts: list[Any]) -> Node:
        return Node("repeat", parts[1].start_pos, (int(parts[1]), int(parts[-1])), (parts[0],))

    def text(self, parts: list[Any]) -> Node:
        return Node("text", parts[0].start_pos, _unquote(parts[0]))

    def string(self, parts: list[Any]) -> Node:
        return Node("string", parts[0].start_pos, _unquote(parts[0]), tuple(parts[1:]))

    def name(self, parts: list[Any]) -> Node:
        return Node("text" if parts[0] in ("byte", "utf8") else "name", parts[0].start_pos, str(parts[0]))

    def call(self, parts: list[Any]) -> Node:
        return Node("call", parts[0].start_pos, str(parts[0]), tuple(parts[1:]))


THRAX = Syntax(
    Path(__file__).with_name("thrax.lark"),
    _Builder(),
    terminals={
        "CLOSURE": "a repeat",
        "INTEGER": "a count",
        "NAME": "a name",
        "STRING": "a string",
        "TEXT": "a string",
        "WEIGHT": "a weight",
    },
    hints={
        "=": "end the rule before this one with ';'",
        "“": 'use plain quotes, "',
        '"': "close each string, and put an alternative that has a weight in parentheses",
        "|": "put something on both sides, and an alternative that has a weight in parentheses",
        ":": "put each rewrite in parentheses",
    },
)
