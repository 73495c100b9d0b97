"""Parses the ABNF form of SRGS."""

from pathlib import Path
from typing import Any

from wfst_asr.grammar.bnf.expansions import TERMINALS, Builder, Expansion, Reference, Tag, words
from wfst_asr.grammar.bnf.srgs_form import Form, repeat
from wfst_asr.grammar.source import Place, Source, Syntax
from wfst_asr.io.text import compose

_NO_OPERATOR = "write a repeat as <0->, <1-> or <0-1>, and put a word that has this sign in quotes"


class _Builder(Builder):
    declarations = declaration = rules = list

    def quoted(self, parts: list[Any]) -> Expansion:
        return words(parts[0][1:-1])

    def reference(self, parts: list[Any]) -> Expansion:
        return Reference(compose(parts[0][1:]), parts[0].start_pos)

    def external(self, parts: list[Any]) -> Expansion:
        return Reference(compose(parts[0][1:-1]), parts[0].start_pos, True, parts[1] and parts[1][1:-1])

    def tag(self, parts: list[Any]) -> Expansion:
        return Tag(compose(parts[0][3:-3] if parts[0].startswith("{!{") else parts[0][1:-1]))

    def repeat(self, parts: list[Any]) -> Expansion:
        bounds, slash, probability = parts[1][1:-1].partition("/")
        probability = probability.rstrip().removesuffix("/")
        return repeat(parts[0], bounds, probability if slash else None, parts[1].start_pos)


_ABNF = Syntax(
    Path(__file__).with_name("abnf.lark"),
    _Builder(),
    TERMINALS | {"HEADER": "the line '#ABNF 1.0;'", "SCOPE": "a scope", "_LANGUAGE": "a language"},
    {"=": "end the rule before this one with ';'", **dict.fromkeys("*+?", _NO_OPERATOR)},
)


def parse_abnf(source: Source) -> Form:
    _, declarations, rules = _ABNF.parse(source)
    settings, meta_base = {}, {}
    for keyword, *values in declarations:
        if keyword in settings:
            raise Place(source, keyword.start_pos).error(f"{keyword} is declared twice; keep one")
        if keyword in ("language", "mode", "root", "tag-format", "base"):
            settings[str(keyword)] = compose(values[0].strip("$<>")), values[0].start_pos
        elif keyword == "meta" and values[0][1:-1] == "base":
            meta_base["base"] = values[-1][1:-1], values[-1].start_pos
    return Form("application/srgs", meta_base | settings, rules)
