"""What each score column of a CTC model stands for."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.io.text import compose
from wfst_asr.lexicon.spelling import Alphabet, Spellings, stand_ins
from wfst_asr.ragged import Ints, flatten

BLANKS = ("<blk>", "<blank>", "<b>", "<ctc_blank>", "<ctc>", "[blank]", "", "[pad]", "<pad>", "<eps>", "<epsilon>")
SEPARATORS = ("|", " ", "<space>", "<spc>", "[space]", "<sp>")
CASES = ("upper", "lower", "exact")

_SPECIAL = re.compile(r"<.+>|\[.+\]|⁇")
_CONTINUES = "##"  # WordPiece marks the pieces that do not start a word
_BYTE_SPACE = "Ġ"

# Byte-level BPE writes a printable Latin-1 byte as itself, and the others, in order, from U+0100.
_HIDDEN = [byte for byte in range(256) if byte == 32 or not chr(byte).isprintable()]
_BYTE_LETTERS = {byte: 256 + index for index, byte in enumerate(_HIDDEN)}
_LETTER_BYTES = {letter: byte for byte, letter in _BYTE_LETTERS.items()}


def is_disambiguation(name: str) -> bool:
    """Tell whether `name` is one of Kaldi's `#0`, `#1`..., which symbol tables list but no model scores."""
    return name[:1] == "#" and name[1:].isdigit()


class Tokens:
    """Token names by column, with what can be read from them. Each keyword overrides that reading.

    `blank` is a token or a column, which may be the one after the last token. `boundary` is a token that ends words,
    a mark that starts pieces, or "" for none. With `case` upper or lower, words and tokens alike are taken in that
    case, so a model that writes both cases may spell a word in either; with `exact`, nothing is.
    """

    def __init__(
        self,
        names: Iterable[str],
        *,
        blank: str | int | None = None,
        boundary: str | None = None,
        case: str | None = None,
    ) -> None:
        self.names = list(names)
        if not self.names or not all(isinstance(name, str) for name in self.names):
            raise FormatError("the tokens are not a list of strings; give one name for each score column")
        self.blank = _find_blank(self.names, blank)
        if self.blank == len(self.names):
            self.names.append("<blank>")
        spoken = ["" if column == self.blank else compose(name) for column, name in enumerate(self.names)]

        self.boundary = _find_boundary(spoken) if boundary is None else boundary
        marked = [column for column, name in enumerate(spoken) if self.boundary and name.startswith(self.boundary)]
        if self.boundary and not marked:
            raise FormatError(f"no token is or starts with the word boundary {self.boundary!r}; name one that does")
        self.separator = marked[0] if [spoken[column] for column in marked] == [self.boundary] else None
        self.special = np.array([not name or bool(_SPECIAL.fullmatch(name)) for name in spoken])
        self.special[[self.blank, *marked]] = False
        self.starts_word = np.zeros(len(spoken), bool)
        if self.separator is None:
            self.starts_word[marked] = True
        if self.boundary == _CONTINUES:
            self.starts_word = ~self.starts_word & ~self.special
            self.starts_word[self.blank] = False

        self._in_bytes = self.boundary == _BYTE_SPACE
        pieces = ["" if skip else n.removeprefix(self.boundary) for n, skip in zip(spoken, self.special, strict=True)]
        self.case = case or ("upper" if "".join(pieces).replace("ß", "").isupper() else "lower")
        if self.case not in CASES:
            raise FormatError(f"{case!r} is not a letter case; choose from {', '.join(CASES)}")
        self._pieces = pieces
        self.letters = ["".join(map(self._token_letter, piece)) for piece in pieces]
        self.alphabet = [" ", *sorted(set("".join(self.letters)) - {" "})]
        self._alphabet = Alphabet(self.alphabet, self._forms, "no token has")

    def __len__(self) -> int:
        return len(self.names)

    def settings(self) -> dict[str, Any]:
        """Return the keywords, fit for JSON, that make these tokens again."""
        return {"names": self.names, "blank": self.blank, "boundary": self.boundary, "case": self.case}

    @cached_property
    def piece_letters(self) -> tuple[Ints, Ints]:
        """The letter ids of all columns, and their offsets."""
        return flatten([[self._alphabet.ids[letter] for letter in letters] for letters in self.letters])

    @cached_property
    def is_characters(self) -> bool:
        """Whether columns and letters pair off, so that a word has just one spelling in tokens."""
        return not self.starts_word.any() and sorted(filter(None, self.letters)) == self.alphabet[1:]

    @cached_property
    def letter_columns(self) -> Ints:
        """For each letter id, the column that spells that letter alone within a word, or -1."""
        columns = {letters: column for column, letters in enumerate(self.letters) if not self.starts_word[column]}
        columns[" "] = -1 if self.separator is None else self.separator
        return np.array([columns.get(letter, -1) for letter in self.alphabet], np.int32)

    def spell(self, word: str) -> list[int]:
        """Return the letter ids of a word or phrase. Letter 0 is the space."""
        letters: list[int] = []
        for character in compose(word):
            if (ids := self._alphabet.spell_character(character)) is None:
                raise FormatError(f"{word!r} cannot be spelled: no token has {character!r}; write it as it sounds")
            letters += ids
        if not letters:
            raise FormatError(f"{word!r} cannot be spelled: it has no letters; write it as it sounds")
        return letters

    def spell_all(self, words: Sequence[str]) -> Spellings:
        return self._alphabet.spell_all(words)

    def write(self, letters: Iterable[int]) -> str:
        """Return the text that letter ids spell."""
        text = "".join(self.alphabet[letter] for letter in letters)
        if self._in_bytes:
            text = text.translate(_LETTER_BYTES).encode("latin-1", "replace").decode(errors="replace")
        return compose(text)

    def piece_bytes(self, column: int, as_written: bool = False) -> bytes:
        """Return the UTF-8 of a column's letters, after a space if it parts words. It may cut a character."""
        text = " " * bool(self.starts_word[column] or column == self.separator)
        text += self._pieces[column] if as_written else self.letters[column]
        if self._in_bytes:
            return text.translate(_LETTER_BYTES).encode("latin-1", "replace")
        return text.replace("▁", " ").encode(errors="replace")

    def _in_case(self, text: str) -> str:
        return text if self.case == "exact" else text.upper() if self.case == "upper" else text.lower()

    def _token_letter(self, letter: str) -> str:
        changed = self._in_case(letter)
        return changed if len(changed) == 1 and (letter.isascii() or not self._in_bytes) else letter

    def _forms(self, character: str) -> list[str]:
        if character == " ":
            return [" " if self.boundary else ""]
        forms = [form for text in stand_ins(character) if " " not in text for form in (self._in_case(text), text)]
        if self._in_bytes:
            return [form.encode(errors="replace").decode("latin-1").translate(_BYTE_LETTERS) for form in forms]
        return [character, *forms]


def byte_tokens() -> Tokens:
    """Return a token for each byte, in which any word can be spelled."""
    return Tokens([chr(_BYTE_LETTERS.get(byte, byte)) for byte in range(256)], blank=256, boundary=_BYTE_SPACE)


def _find_blank(names: list[str], blank: str | int | None) -> int:
    if isinstance(blank, str):
        if blank in names:
            return names.index(blank)
        if not blank.isdecimal():
            raise FormatError(f"the blank {blank!r} is not among the tokens; name one of them, or its column")
    if blank is not None:
        if not 0 <= int(blank) <= len(names):
            raise FormatError(f"the blank cannot be column {blank}; with {len(names)} tokens, give 0 to {len(names)}")
        return int(blank)
    lowered = [name.lower() for name in names]
    for name in BLANKS:
        if name in lowered:
            return lowered.index(name)
    # These two are also letters, so only their place tells.
    if names[0] in ("_", "-"):
        return 0
    return len(names) - 1 if names[-1] == "_" and not any(n.startswith("▁") for n in names) else len(names)


def _find_boundary(names: list[str]) -> str:
    for mark in ("▁", _BYTE_SPACE, " ", _CONTINUES):
        if any(name.startswith(mark) and name != mark for name in names):
            return mark
    by_lowered = {name.lower(): name for name in names}
    return next((by_lowered[name] for name in (*SEPARATORS, "▁") if name in by_lowered), "")
