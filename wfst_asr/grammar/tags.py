"""The marks that a grammar's output side carries among its text, and the dictionary that they make.

A mark is OPEN, a letter, its argument, and CLOSE. These are lone surrogates, so no decoded text can pass for one.
Compiled graphs store marks, so a letter's meaning never changes.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

OPEN, CLOSE = "\ud800", "\ud801"

RULE = "R"  # the rule that matched
TAG, END_TAG = "T", "t"  # the text between them is the value of a tag
SET = "S"  # `name=value`, where the value is not written
ENTER, CONTINUE, LEAVE = "E", "C", "e"  # a rule's own scope; CONTINUE enters one that ends with the present one
ASSIGN = "A"  # JSON: [field of the rule's value or null, "literal" or "value" or "text", operand]

_MARK = re.compile(f"{OPEN}(.)([^{OPEN}{CLOSE}]*){CLOSE}", re.DOTALL)
_BLANKS = re.compile("[ \t\r\n]{2,}|[\t\r\n]")


def mark(letter: str, argument: str = "") -> str:
    return f"{OPEN}{letter}{argument}{CLOSE}"


def tidy(text: str) -> str:
    """Return `text` with single spaces between its words and none at its ends."""
    if "  " in text or not text.isprintable():
        text = _BLANKS.sub(" ", text)
    return text.strip(" ")


@dataclass
class _Scope:
    name: str
    first: int  # of the pieces of text
    continues: bool = False
    text: str = ""
    value: Any = None
    tags: dict[str, Any] = field(default_factory=dict)
    inner: list["_Scope"] = field(default_factory=list)
    used: bool = False  # an assignment took its value, so its tags do not pass up as well

    def add(self, name: str, value: Any) -> None:
        """Give a tag one more value; several make a list."""
        if name in self.tags:
            value = [item for one in (self.tags[name], value) for item in (one if isinstance(one, list) else [one])]
        self.tags[name] = value

    def close(self, text: str) -> None:
        self.text, own, self.tags = tidy(text), self.tags, {}
        for scope in self.inner:
            if not scope.used:
                for name, value in scope.result().items():
                    self.add(name, value)
        self.tags |= own

    def result(self) -> dict[str, Any]:
        if self.value is None:
            return self.tags
        return self.tags | (self.value if isinstance(self.value, dict) else {self.name: self.value})

    def meaning(self) -> Any:
        """Return the rule's value, as a reference to it from a tag gives it."""
        if self.value is not None:
            return self.value
        if len(self.inner) == 1 and self.inner[0].text == self.text and self.tags == self.inner[0].result():
            return self.inner[0].meaning()
        return self.tags or self.text

    def assign(self, name: str | None, kind: str, operand: Any, text: str) -> None:
        value = operand if kind == "literal" else self._look_up(kind, operand, text)
        if name is None:
            self.value = value
        elif value is not None:
            self.tags[name] = value

    def _look_up(self, kind: str, path: list[str], text: str) -> Any:
        """`path` is a rule's name (empty for the latest rule, "." for this one), then fields of its value."""
        if path[0] == ".":
            return tidy(text)
        scope = next((scope for scope in reversed(self.inner) if path[0] in ("", scope.name)), None)
        if scope is None or kind == "text":
            return scope and scope.text
        scope.used, value = True, scope.meaning()
        for name in path[1:]:
            value = value.get(name) if isinstance(value, dict) else None
        return value


def read_marks(output: str, fill: Callable[[str], str] | None) -> tuple[str, str, dict[str, Any]]:
    """Return the written form, the rule and the tags. `fill` puts what was heard in the place of slots."""
    first, *parts = _MARK.split(output)
    pieces = [fill(first) if fill else first]
    scopes, begun = [_Scope("", 0)], []

    def leave() -> bool:
        scope = scopes.pop()
        scope.close("".join(pieces[scope.first :]))
        scopes[-1].inner.append(scope)
        return scope.continues

    for letter, argument, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        scope = scopes[-1]
        if letter == TAG:
            begun.append((argument, len(pieces)))
        elif letter == END_TAG and begun:
            name, since = begun.pop()
            if value := tidy("".join(pieces[since:])):
                scope.add(name.strip(), value)
        elif letter == SET:
            name, _, value = argument.partition("=")
            scope.tags[name.strip()] = tidy(fill(value) if fill else value)
        elif letter == RULE:
            scope.name = argument
        elif letter in (ENTER, CONTINUE):
            scopes.append(_Scope(argument, len(pieces), continues=letter == CONTINUE))
        elif letter == LEAVE:
            while len(scopes) > 1 and leave():
                pass
        elif letter == ASSIGN:
            target, kind, operand = json.loads(argument)
            scope.assign(target, kind, operand, "".join(pieces[scope.first :]))
        pieces.append(fill(text) if fill else text)
    while len(scopes) > 1:
        leave()
    root = scopes[0]
    root.close("".join(pieces))
    return root.text, root.name, root.result()
