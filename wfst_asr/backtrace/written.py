"""Gives words the capitals, digits and punctuation with which a model wrote them."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wfst_asr.lexicon import Tokens
from wfst_asr.lexicon.words import fold


class WrittenWord(NamedTuple):
    """What a model wrote for one word of a path."""

    before: str  # marks that stand alone before it, with a space in front; they belong to the word before
    opening: str
    core: str
    closing: str


class Writer:
    def __init__(self, tokens: Tokens) -> None:
        self._pieces, self._decode = tokens.unit_bytes, tokens.decode
        letters = b"".join(self._pieces).decode(errors="ignore")
        self.has_case = letters not in (letters.lower(), letters.upper())
        self.has_marks = any(map(_is_mark, set(letters))) or tokens.has_bytes

    def text(self, columns: Sequence[int]) -> str:
        return self._decode(b"".join([self._pieces[column] for column in columns]))

    def ending(self, columns: Sequence[int]) -> str:
        """Return what follows a path's last word: marks that stand alone, but not a word that is only begun."""
        word = self.word(columns)
        return f"{word.before} {word.opening}".rstrip() if not word.core else word.before

    def word(self, columns: Sequence[int]) -> WrittenWord:
        text = self.text(columns).rstrip()
        start = next((i for i, letter in enumerate(text) if not (_is_mark(letter) or letter == " ")), len(text))
        end = next((i for i in range(len(text), start, -1) if not (_is_mark(text[i - 1]) or text[i - 1] == " ")), start)
        before, _, opening = text[:start].rpartition(" ")
        return WrittenWord(f" {before.strip()}".rstrip(), opening, text[start:end], text[end:])

    def form(self, word: WrittenWord, known: str, is_listed: bool, in_case: Callable[[str], str]) -> str:
        """Return a word with the model's marks around it. `known` is its text in the graph, or in a user's list."""
        if not word.core:  # a lattice's word, with no units
            return known
        core = word.core
        if _letters(known) != _letters(core):  # it sounds unlike its spelling
            core = known
        elif is_listed:  # an entry in lower case says nothing of capitals
            core = core if self.has_case and known == core.lower() else known
        elif not self.has_case:
            core = known if fold(known) == fold(core) else in_case(core)
        # An entry may have marks of its own, as Yahoo! has.
        opening = word.opening.removesuffix(core[: len(core) - len(core.lstrip(word.opening))])
        return opening + core + word.closing.removeprefix(core[len(core.rstrip(word.closing)) :])


def _is_mark(letter: str) -> bool:
    return unicodedata.category(letter)[0] == "P" and letter != "'"


def _letters(text: str) -> str:
    return fold("".join(letter for letter in text if not _is_mark(letter)))
