"""Catches the slip of writing `"turn" "on"` in Thrax, which makes the one word `turnon`."""

import re
import unicodedata
from collections.abc import Iterable

from wfst_asr.errors import warn
from wfst_asr.grammar.rules import Rules
from wfst_asr.grammar.source import Place
from wfst_asr.io.text import compose

_WORD = re.compile(r"[aAI]|\$\*|\$\w+|[^\W\d_](?:[^\W\d_]|['’])+")
_ENDINGS = frozenset({"ed", "en", "er", "es", "est", "eth", "ies", "ieth", "ing", "ly", "teen", "th", "ths", "ty"})
_LONGEST = 200


def warn_of_joins(words: Iterable[str], rules: Rules) -> None:
    """Warn of words that no string holds, and that come from whole words meeting at the ends of strings."""
    known: set[str] = set()
    open_ends: dict[str, Place] = {}
    open_starts: set[str] = set()
    for string, place in rules.strings:
        if tokens := compose(string).split():
            known.update(tokens)
            if not string[-1].isspace() and _is_word(tokens[-1]):
                open_ends.setdefault(tokens[-1], place)
            if not string[0].isspace() and _is_word(tokens[0]):
                open_starts.add(tokens[0])
    open_starts -= _ENDINGS
    suspects = (word for word in words if word not in known and len(word) <= _LONGEST)
    joins = [parts for word in suspects if (parts := _take_apart(word, open_ends, open_starts))] if open_ends else []
    if joins:
        parts = min(joins, key=len)
        others = f" (one of {len(joins):,} such words)" if len(joins) > 1 else ""
        warn(
            f"{open_ends[parts[0]]}: {' and '.join(map(repr, parts))} are joined with no space, "
            f"into {''.join(parts)!r}{others}; end each string with a space or, if it is meant, write it as one string"
        )


def _is_word(token: str) -> bool:
    return bool(_WORD.fullmatch(token)) and unicodedata.east_asian_width(token[0]) != "W"  # Chinese has no spaces


def _take_apart(word: str, open_ends: dict[str, Place], open_starts: set[str]) -> list[str] | None:
    prefixes: dict[int, list[str]] = {0: []}
    for begin in range(len(word)):
        if (parts := prefixes.get(begin)) is None:
            continue
        if parts and word[begin:] in open_starts and len(word) > len(parts) + 1:
            return [*parts, word[begin:]]
        for end in range(begin + 1, len(word)):
            if (part := word[begin:end]) in open_ends and (not parts or part in open_starts):
                prefixes.setdefault(end, [*parts, part])
    return None
