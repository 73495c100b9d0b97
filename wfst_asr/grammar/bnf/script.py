"""Reads the tags of JSGF and SRGS as marks. Script is never run: assignments, sums and products are understood."""

import json
import re
from typing import Any

from wfst_asr.grammar import tags

Operand = tuple[str, Any]  # a kind and its operand, as `tags` evaluates them

_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_FIELD = r"""(?:\.\w+|\["[^"]+"\]|\['[^']+'\])"""
_ASSIGNMENT = re.compile(
    rf"""\s*+(?: (?:out|\$) (?P<fields>{_FIELD}{{,20}}+) \s*+ (?P<operator>[+*]?) | (?P<name>\w[\w-]*+) \s*+ )
         [=:] \s*+ (?P<value>(?:{_STRING}|[^;,"'])++) (?:[;,]\s*+|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT = re.compile(rf"({_STRING})|(?<![^\s;])//[^\n]*|/\*.*?\*/", re.DOTALL)
_FACTOR = re.compile(rf"""((?:{_STRING}|[^+*"'])++)([+*]|\Z)""", re.DOTALL)
_RULE_VALUE = re.compile(
    rf"(?:(?P<latest>rules\.latest\(\)|\$\$)|\$(?P<rule>\w+)|(?P<own>out|\$)|rules(?={_FIELD}))(?P<fields>{_FIELD}*+)"
)
_RULE_TEXT = re.compile(r"meta\.(?:latest\(\)|(?P<own>current\(\))|(?P<rule>\w+))\.text")
_JSON_VALUE = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?")
_NEW_OBJECT = re.compile(r"new Object(?:\(\))?|\{\s*\}")
_SCRIPT = re.compile(r"[=;()$+]|\b(?:out|rules|meta)(?:\.\w|\[|--)")


def is_name(tag: str) -> bool:
    """Tell whether a JSGF tag names what it follows, as `{room}` does."""
    return bool(re.fullmatch(r"[^\W\d][\w.-]*", tag.strip()))


def read_tag(tag: str, literal: bool) -> list[str] | None:
    """Return the marks for a tag, or None if it is script that only a JavaScript engine could follow."""
    tag = (tag if literal else _COMMENT.sub(lambda found: found[1] or "", tag)).strip()
    if not tag:
        return []
    if literal:
        return [_mark([], "literal", tag)]
    marks, position = [], 0
    while assignment := _ASSIGNMENT.match(tag, position):
        value, name = assignment["value"].strip(), assignment["name"]
        if not (operand := _expression(value, bare=bool(name))):
            return None
        target = [name] if name else _fields(assignment["fields"])
        if operator := assignment["operator"]:
            old = ("value", [".", *target])
            operand = "sum", [[old], [operand]] if operator == "+" else [[old, operand]]
        marks.append(_mark(target, *operand))
        position = assignment.end()
    if position == len(tag):
        return marks
    operand = _expression(tag, bare=True)
    return operand and [_mark([], *operand)]


def _expression(text: str, bare: bool) -> Operand | None:
    """Read a value, or a sum of products of values. With `bare`, other text that is not script stands for itself."""
    if (single := _operand(text)) and not (bare and text == "out"):
        return single
    if bare and not _SCRIPT.search(text):
        return "literal", text
    terms: list[list[Operand]] = [[]]
    position = 0
    while (factor := _FACTOR.match(text, position)) and (operand := _operand(factor[1].strip())):
        terms[-1].append(operand)
        if not factor[2]:
            return "sum", terms
        terms += [[]] if factor[2] == "+" else []
        position = factor.end()
    return None


def _operand(value: str) -> Operand | None:
    if re.fullmatch(_STRING, value, re.DOTALL):
        return "literal", re.sub(r"\\(u[0-9a-fA-F]{4}|.)", _unescape, value[1:-1], flags=re.DOTALL)
    if _JSON_VALUE.fullmatch(value):
        return "literal", json.loads(value)
    if _NEW_OBJECT.fullmatch(value):
        return "literal", {}
    if reference := _RULE_VALUE.fullmatch(value):
        rule = ["."] if reference["own"] else [""] if reference["latest"] else []
        return "value", rule + _fields(reference["rule"] or "") + _fields(reference["fields"])
    if reference := _RULE_TEXT.fullmatch(value):
        return "text", ["." if reference["own"] else reference["rule"] or ""]
    return None


def _fields(path: str) -> list[str]:
    return ["".join(groups) for groups in re.findall(r"""\["([^"]+)"\]|\['([^']+)'\]|(\w+)""", path)]


def _unescape(escape: re.Match[str]) -> str:
    return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else {"n": "\n", "t": "\t"}.get(escape[1], escape[1])


def _mark(target: list[str], kind: str, operand: Any) -> str:
    return tags.mark(tags.ASSIGN, json.dumps([target, kind, operand]).replace("$", "\\u0024"))  # it is not a slot
