"""Parses the XML form of SRGS. Nothing outside the file is read: no DTD, no schema and no external entity."""

import math
import re
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

from wfst_asr.errors import warn
from wfst_asr.grammar.bnf.expansions import Choice, Expansion, Reference, Series, Tag, words
from wfst_asr.grammar.bnf.srgs_form import Form, number, repeat
from wfst_asr.grammar.source import MAX_NESTING, Fault, Place, Source
from wfst_asr.io.text import compose

NAMESPACE = "http://www.w3.org/2001/06/grammar"

_XML = "http://www.w3.org/XML/1998/namespace"
_SETTINGS = {
    "mode": "mode",
    "root": "root",
    "tag-format": "tag-format",
    f"{_XML} lang": "language",
    f"{_XML} base": "base",
}


@dataclass
class _Element:
    namespace: str
    name: str
    attributes: dict[str, str]
    place: Place
    content: list["_Element | str"] = field(default_factory=list)

    def text(self) -> str:
        if not all(isinstance(part, str) for part in self.content):
            raise self.place.error(f"<{self.name}> holds another element; keep only text in it")
        return compose("".join(map(str, self.content)))

    def elements(self) -> list["_Element"]:
        if any(isinstance(part, str) and part.strip() for part in self.content):
            raise self.place.error(f"<{self.name}> holds loose text; put it in an <item> of a rule")
        return [part for part in self.content if isinstance(part, _Element)]


def parse_xml(source: Source) -> Form:
    try:
        return _form(_read_tree(source))
    except Fault as fault:
        raise fault.within(source) from None


def _form(grammar: _Element) -> Form:
    if (grammar.namespace, grammar.name, grammar.attributes.get("version")) != (NAMESPACE, "grammar", "1.0"):
        raise grammar.place.error(f'this is not SRGS 1.0; begin with <grammar xmlns="{NAMESPACE}" version="1.0" ...>')
    form, offset = Form("application/srgs+xml"), grammar.place.offset
    form.settings = {
        _SETTINGS[key]: (compose(value), offset) for key, value in grammar.attributes.items() if key in _SETTINGS
    }
    for element in grammar.elements():
        if element.name == "rule":
            name, scope = element.attributes.get("id"), element.attributes.get("scope", "private")
            if not name or scope not in ("public", "private"):
                raise element.place.error(
                    'this rule is malformed; give it an id, and no scope but "public" or "private"'
                )
            if not (body := _series(element)).items:
                raise element.place.error(f'rule {name} is empty; put <ruleref special="NULL"/> in it if that is meant')
            form.rules.append((compose(name), body, scope == "public", element.place.offset))
        elif element.name == "meta" and element.attributes.get("name") == "base":
            form.settings.setdefault("base", (element.attributes.get("content", ""), element.place.offset))
        elif element.name not in ("meta", "metadata", "lexicon", "tag"):
            raise element.place.error(f"<{element.name}> cannot stand in <grammar>; put it in a <rule>")
    return form


def _series(parent: _Element) -> Series:
    items: list[Expansion] = []
    for part in parent.content:
        if isinstance(part, str):
            items += words(part.replace('"', " ")).items
        elif part.name != "example":
            items.append(_expansion(part))
    return Series(tuple(items))


def _expansion(element: _Element) -> Expansion:
    attributes, place = element.attributes, element.place
    match element.name:
        case "item" if "repeat" in attributes:
            return repeat(_series(element), attributes["repeat"], attributes.get("repeat-prob"), place.offset)
        case "item":
            return _series(element)
        case "token":
            return words(element.text())
        case "tag":
            return Tag(element.text())
        case "one-of":
            items = element.elements()
            if not items or any(item.name != "item" for item in items):
                raise place.error("<one-of> needs one <item> or more, and nothing else; wrap each alternative in one")
            weights = [(item.attributes.get("weight", "1"), item.place.offset) for item in items]
            return Choice(
                tuple([_expansion(item) for item in items]),
                tuple(number(text, math.inf, "weight", at) for text, at in weights),
            )
        case "ruleref" if "uri" in attributes and "special" not in attributes:
            return Reference(compose(attributes["uri"]), place.offset, True, attributes.get("type"))
        case "ruleref" if "uri" not in attributes and attributes.get("special") in ("NULL", "VOID", "GARBAGE"):
            return Reference(attributes["special"], place.offset)
        case "ruleref":
            raise place.error('<ruleref> is malformed; give it either uri="#RULE" or special="NULL", VOID or GARBAGE')
    raise place.error(f"<{element.name}> cannot stand in a rule; use item, one-of, ruleref, token, tag or example")


def _read_tree(source: Source) -> _Element:
    """Return the top element, without the elements of other namespaces inside it."""
    parser = expat.ParserCreate(namespace_separator=" ")
    parser.buffer_text = True
    starts = [0, *(end.end() for end in re.finditer("\n", source.text))]
    stack = [_Element("", "", {}, Place(source, 0))]
    ignored: list[_Element] = []

    def here() -> Place:
        return Place(source, starts[parser.CurrentLineNumber - 1] + parser.CurrentColumnNumber)

    def begin(tag: str, attributes: dict[str, str]) -> None:
        if len(stack) > MAX_NESTING:
            raise here().error(f"elements nest more than {MAX_NESTING} deep; split the rule")
        namespace, _, name = tag.rpartition(" ")
        parent, element = stack[-1], _Element(namespace, name, attributes, here())
        if namespace == NAMESPACE or len(stack) == 1:
            parent.content.append(element)
        elif parent.namespace == NAMESPACE and parent.name != "metadata":
            ignored.append(element)
            text(" ")
        stack.append(element)

    def text(characters: str) -> None:
        content = stack[-1].content
        if content and isinstance(content[-1], str):
            content[-1] += characters
        else:
            content.append(characters)

    def outside(*_: Any) -> int:
        raise here().error("this entity's text lies outside the file, and is never read; write it in its place")

    parser.StartElementHandler, parser.CharacterDataHandler = begin, text
    parser.EndElementHandler = lambda _: stack.pop()
    parser.ExternalEntityRefHandler = parser.SkippedEntityHandler = outside
    try:
        parser.Parse(source.text, True)
    except expat.ExpatError as error:
        raise here().error(f"{expat.ErrorString(error.code)}; correct the XML") from None
    if ignored:
        warn(f"{ignored[0].place}: ignored {len(ignored)} element(s) that are not SRGS, such as <{ignored[0].name}>")
    return next(part for part in stack[0].content if isinstance(part, _Element))
