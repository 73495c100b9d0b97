"""Parses the ABNF form of SRGS."""

from pathlib import Path
from typing import Any

from wfst_asr.grammar.bnf.expansions import TERMINALS, Builder, Expansion, Reference, Tag
from wfst_asr.grammar.bnf.srgs_form import Form, repeat
from wfst_asr.grammar.source import Place, Source, Syntax
from wfst_asr.io.text import compose

_NO_OPERATOR = "write a repeat as <0->, <1-> or <0-1>, and put a word that has this sign in quotes"


class _Builder(Builder):
    declarations = rules = list

    def __init__(self, source: Source) -> None:
        self.source, self.form = source, Form("application/srgs")
        self._meta_base: dict[str, tuple[str, int]] = {}

    def start(self, parts: list[Any]) -> Form:  # type: ignore[override]
        return Form(self.form.media_type, self._meta_base | self.form.settings, parts[2])

    def declaration(self, parts: list[Any]) -> None:
        keyword, value = parts[0], parts[-1]
        if keyword in self.form.settings:
            raise Place(self.source, keyword.start_pos).error(f"{keyword} is declared twice; keep one")
        if keyword in ("language", "mode", "root", "tag-format", "base"):
            self.form.settings[str(keyword)] = compose(value.strip("$<>")), value.start_pos
        elif keyword == "meta" and parts[1][1:-1] == "base":
            self._meta_base["base"] = value[1:-1], value.start_pos

    def word(self, parts: list[Any]) -> Expansion:
        return self.form.words(parts[0].strip('"'))

    quoted = word

    def reference(self, parts: list[Any]) -> Expansion:
        return Reference(compose(parts[0][1:]), parts[0].start_pos)

    def external(self, parts: list[Any]) -> Expansion:
        return Reference(compose(parts[0][1:-1]), parts[0].start_pos, True, parts[1] and parts[1][1:-1])

    def tag(self, parts: list[Any]) -> Expansion:
        return Tag(compose(parts[0][3:-3] if parts[0].startswith("{!{") else parts[0][1:-1]))

    def repeat(self, parts: list[Any]) -> Expansion:
        bounds, slash, probability = parts[1][1:-1].partition("/")
        place = Place(self.source, parts[1].start_pos)
        return repeat(parts[0], bounds, probability.rstrip().removesuffix("/") if slash else None, place)


def parse_abnf(source: Source) -> Form:
    terminals = TERMINALS | {
        "HEADER": "the line '#ABNF 1.0;'",
        "SCOPE": "'public' or 'private'",
        "_LANGUAGE": "a language",
    }
    hints = {"=": "end the rule before this one with ';'", **dict.fromkeys("*+?", _NO_OPERATOR)}
    return Syntax(Path(__file__).with_name("abnf.lark"), _Builder(source), terminals, hints).parse(source)
