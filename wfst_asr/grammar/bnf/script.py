"""Reads the tags of JSGF and SRGS as marks. Script code is never run: only plain assignments are understood."""

import json
import re
from typing import Any

from wfst_asr.grammar import tags

_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_FIELDS = r"(?P<fields>(?:\.\w+)*+)"
_ASSIGNMENT = re.compile(
    rf"""\s*+(?: (?:out|\$) (?: \.(?P<field>\w+) | \[["'](?P<key>[^"']+)["']\] )? | (?P<name>\w[\w-]*+) )
         \s*+ [=:] \s*+ (?P<value>{_STRING}|[^;,"']++) \s*+ (?:[;,]\s*+|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_RULE_VALUE = re.compile(rf"(?:rules\.latest\(\)|\$\$|(?:rules\.|\$)(?P<rule>\w+)){_FIELDS}")
_RULE_TEXT = re.compile(r"meta\.(?:latest\(\)|(?P<own>current\(\))|(?P<rule>\w+))\.text")
_JSON_VALUE = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?")
_NEW_OBJECT = re.compile(r"new Object(?:\(\))?|\{\s*\}")
_PLAIN = re.compile(r"[^=;(){}$+]*")


def is_name(tag: str) -> bool:
    """Tell whether a JSGF tag names what it follows, as `{room}` does."""
    return bool(re.fullmatch(r"[^\W\d][\w.-]*", tag.strip()))


def read_tag(tag: str, literal: bool) -> list[str] | None:
    """Return the marks for a tag, or None if it is script that only a JavaScript engine could follow."""
    tag = tag.strip()
    if not tag:
        return []
    if literal:
        return [_mark(None, "literal", tag)]
    marks, position = [], 0
    while assignment := _ASSIGNMENT.match(tag, position):
        value = assignment["value"].strip()
        if not _NEW_OBJECT.fullmatch(value):
            if not (operand := _operand(value, bare=bool(assignment["name"]))):
                return None
            marks.append(_mark(assignment["field"] or assignment["key"] or assignment["name"], *operand))
        position = assignment.end()
    if position == len(tag):
        return marks
    operand = _operand(tag, bare=True)
    return operand and [_mark(None, *operand)]


def _operand(value: str, bare: bool) -> tuple[str, Any] | None:
    if re.fullmatch(_STRING, value, re.DOTALL):
        return "literal", re.sub(r"\\(u[0-9a-fA-F]{4}|.)", _unescape, value[1:-1], flags=re.DOTALL)
    if _JSON_VALUE.fullmatch(value):
        return "literal", json.loads(value)
    if reference := _RULE_VALUE.fullmatch(value):
        return "value", [reference["rule"] or "", *reference["fields"].split(".")[1:]]
    if reference := _RULE_TEXT.fullmatch(value):
        return "text", ["." if reference["own"] else reference["rule"] or ""]
    return ("literal", value) if bare and _PLAIN.fullmatch(value) else None


def _unescape(escape: re.Match[str]) -> str:
    return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else {"n": "\n", "t": "\t"}.get(escape[1], escape[1])


def _mark(target: str | None, kind: str, operand: Any) -> str:
    return tags.mark(tags.ASSIGN, json.dumps([target, kind, operand]).replace("$", "\\u0024"))  # it is not a slot
