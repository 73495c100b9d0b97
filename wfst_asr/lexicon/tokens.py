"""What each score column of a CTC model stands for."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.io.text import compose
from wfst_asr.lexicon import byte_pieces
from wfst_asr.lexicon.byte_pieces import BYTE_SPACE, GPT2, ICEFALL
from wfst_asr.lexicon.hangul import as_syllables, is_in_jamo
from wfst_asr.lexicon.spelling import Alphabet, Spellings, in_context, stand_ins
from wfst_asr.ragged import Ints, flatten
from wfst_asr.writing import has_unspaced, is_ignorable, is_optional, is_unspaced, split_scripts

BLANKS = ("<blk>", "<blank>", "<b>", "<ctc_blank>", "<ctc>", "[blank]", "", "[pad]", "<pad>", "<eps>", "<epsilon>")
SEPARATORS = ("|", " ", "<space>", "<spc>", "[space]", "<sp>")
CASES = ("upper", "lower", "exact")

_SPECIAL = re.compile(r"<.+>|\[.+\]|⁇")
_CONTINUES = "##"  # WordPiece marks the pieces that do not start a word,
_GOES_ON = "@@"  # and subword-nmt those that do not end one
_ENDINGS = (_GOES_ON, "</w>", "▁")
_JOINER = "\N{ZERO WIDTH NON-JOINER}"


class Character(NamedTuple):
    """A character of a piece, or the bytes of one that the piece cuts."""

    text: str  # empty if it is cut
    letters: str
    data: bytes  # as written

    @property
    def is_unspaced(self) -> bool:
        return is_unspaced(self.text) if self.text else byte_pieces.begins_unspaced(self.data)


def is_disambiguation(name: str) -> bool:
    """Tell whether `name` is one of Kaldi's `#0`, `#1`..., which symbol tables list but no model scores."""
    return name[:1] == "#" and name[1:].isdigit()


class Tokens:
    """Token names by column, with what can be read from them. Each keyword overrides that reading.

    `blank` is a token or a column, which may be the one after the last token. `boundary` is a token that ends words,
    the mark on pieces, or "" for none. With `case` upper or lower, words and tokens alike are taken in that case, so a
    model that writes both cases may spell a word in either; with `exact`, nothing is. With `legacy` they are read as
    graphs of formats 1 and 2 have them: pieces are marked only at their starts, and only GPT-2's bytes spell anything.
    """

    def __init__(
        self,
        names: Iterable[str],
        *,
        blank: str | int | None = None,
        boundary: str | None = None,
        case: str | None = None,
        legacy: bool = False,
    ) -> None:
        self.names, self.legacy = list(names), legacy
        if not self.names or not all(isinstance(name, str) for name in self.names):
            raise FormatError("the tokens are not a list of strings; give one name for each score column")
        self.blank = _find_blank(self.names, blank)
        if self.blank == len(self.names):
            self.names.append("<blank>")
        spoken = ["" if column == self.blank else compose(name) for column, name in enumerate(self.names)]
        self.boundary = _find_boundary(spoken) if boundary is None else boundary
        self._pieces = self._unmarked(spoken)

        written = "".join(self._pieces)
        is_icefall = not legacy and byte_pieces.is_icefall(set(written))
        self._bytes = GPT2 if self.boundary == BYTE_SPACE else ICEFALL if is_icefall else None
        self.case = case or ("upper" if written.replace("ß", "").isupper() else "lower")
        if self.case not in CASES:
            raise FormatError(f"{case!r} is not a letter case; choose from {', '.join(CASES)}")
        for column in () if legacy or self._bytes else np.flatnonzero(self.special).tolist():
            if letter := byte_pieces.fallback_letter(spoken[column]):
                self._pieces[column], self.special[column] = letter, False
        in_case = {ord(letter): self._token_letter(letter) for letter in set("".join(self._pieces))}
        self.letters = [piece.translate(in_case) for piece in self._pieces]
        self.alphabet = [" ", *sorted(set(in_case.values()) - {" "})]
        self._alphabet = Alphabet(self.alphabet, self._forms, "no token has")

    def _unmarked(self, spoken: list[str]) -> list[str]:
        """Note which columns start or end words, and which are special. Return the pieces without their marks."""
        mark = self.boundary
        at_ends = not self.legacy and _marks_ends(mark, spoken)
        pieces = [name.removesuffix(mark) if at_ends else name.removeprefix(mark) for name in spoken]
        is_marked = np.array([piece != name for piece, name in zip(pieces, spoken, strict=True)])
        marked = np.flatnonzero(is_marked).tolist()
        if mark and not marked:
            raise FormatError(f"no token is or has the word boundary {mark!r}; name one that does")
        self.separator = marked[0] if [spoken[column] for column in marked] == [mark] else None
        self.special = ~is_marked & [not name or bool(_SPECIAL.fullmatch(name)) for name in spoken]
        parts_words = ~is_marked & ~self.special if mark in (_CONTINUES, _GOES_ON) else is_marked
        if self.separator is not None and mark != _CONTINUES:
            parts_words[:] = False
        self.starts_word, self.ends_word = parts_words & (not at_ends), parts_words & at_ends
        pieces = ["" if skip else piece for piece, skip in zip(pieces, self.special.tolist(), strict=True)]
        self.special[self.blank] = False
        return pieces

    def __len__(self) -> int:
        return len(self.names)

    def settings(self) -> dict[str, Any]:
        """Return the keywords, fit for JSON, that make these tokens again."""
        return {name: getattr(self, name) for name in ("names", "blank", "boundary", "case", "legacy")}

    @property
    def has_pieces(self) -> bool:
        return bool(self.starts_word.any() or self.ends_word.any())

    @cached_property
    def has_bytes(self) -> bool:
        return bool(self._bytes) or any("\udc80" <= letter <= "\udcff" for letter in self.alphabet)

    @cached_property
    def has_unspaced(self) -> bool:
        """Whether the model can write a script that has no spaces."""
        return self.has_bytes or has_unspaced("".join(self.alphabet))

    @cached_property
    def piece_letters(self) -> tuple[Ints, Ints]:
        """The letter ids of all columns, and their offsets."""
        return flatten([self.ids_of(letters) for letters in self.letters])

    def ids_of(self, letters: str) -> list[int]:
        return list(map(self._alphabet.ids.__getitem__, letters))

    def characters(self, column: int) -> list[Character]:
        characters, rest = [], self.letters[column]
        for text, data in byte_pieces.characters_of(self._data(self._pieces[column])):
            size = len(data) if self._bytes else 1
            characters.append(Character(text, rest[:size], data))
            rest = rest[size:]
        return characters

    @cached_property
    def parts(self) -> dict[int, list[list[Character]]]:
        """The pieces inside which a word of an unspaced script may end, split at each such place."""
        long = [column for column, letters in enumerate(self.letters) if letters[1:] and not letters.isascii()]
        split = {column: _split(self.characters(column)) for column in long if self.has_unspaced}
        return {column: parts for column, parts in split.items() if len(parts) > 1}

    @cached_property
    def unit_bytes(self) -> list[bytes]:
        """What each unit writes: each column, the end of the utterance, and then each of the `parts`."""
        units = [*(self.piece_bytes(column, as_written=True) for column in range(len(self))), b""]
        for column, parts in self.parts.items():
            texts = [b"".join(character.data for character in part) for part in parts]
            texts[0] = b" " * units[column].startswith(b" ") + texts[0]
            texts[-1] += b" " * units[column].endswith(b" ")
            units += texts
        return units

    def spell(self, word: str) -> list[int]:
        """Return the letter ids of a word or phrase. Letter 0 is the space."""
        letters: list[int] = []
        for character in self._prepared(word):
            if (ids := self._alphabet.spell_character(character)) is None:
                raise FormatError(f"{word!r} cannot be spelled: no token has {character!r}; write it as it sounds")
            letters += ids
        if not letters:
            raise FormatError(f"{word!r} cannot be spelled: it has no letters; write it as it sounds")
        return letters

    def spell_all(self, words: Sequence[str]) -> Spellings:
        return self._alphabet.spell_all(words if "".join(words).isascii() else list(map(self._prepared, words)))

    def other_writings(self, word: str) -> list[str]:
        """Return the other ways in which the model may write a word: with Turkish case, or apart at a non-joiner."""
        ways = [word.replace(_JOINER, " ").strip()] if _JOINER in word and self.boundary else []
        if self._is_turkic:
            ways.append(word.replace("i", "İ") if self.case == "upper" else word.replace("I", "ı"))
        return [way for way in ways if way != word]

    def with_other_writings(self, words: Sequence[str]) -> list[int]:
        """Return the indices of the words that have `other_writings`."""
        may = self._is_turkic or _JOINER in "".join(words)
        return [index for index, word in enumerate(words) if self.other_writings(word)] if may else []

    def write(self, letters: Iterable[int]) -> str:
        """Return the text that letter ids spell."""
        return self.decode(self._data("".join(self.alphabet[letter] for letter in letters)))

    def decode(self, data: bytes) -> str:
        """Return what pieces wrote as people write it."""
        text = compose(data.decode(errors="replace"))
        return as_syllables(text) if self._in_jamo else text

    def piece_bytes(self, column: int, as_written: bool = False) -> bytes:
        """Return the UTF-8 of a column's letters, with a space where it parts words. It may cut a character."""
        text = self._pieces[column] if as_written else self.letters[column]
        before = b" " if self.starts_word[column] or column == self.separator else b""
        after = b" " if self.ends_word[column] and not (text and is_unspaced(text[-1])) else b""
        return before + self._data(text.replace("▁", " ")) + after

    @cached_property
    def _in_jamo(self) -> bool:
        return is_in_jamo(self._alphabet.ids)

    @cached_property
    def _is_turkic(self) -> bool:
        """Whether its language has a dotless i. A model of many languages has far more letters."""
        return self.case != "exact" and len(self.alphabet) < 100 and not {"ı", "İ"}.isdisjoint(self.alphabet)

    def _data(self, letters: str) -> bytes:
        if self._bytes:
            return self._bytes.decode(letters)
        return letters.encode(errors="surrogateescape" if self.has_bytes else "replace")

    def _prepared(self, word: str) -> str:
        """Return a word as it is spelled a character at a time. A model may put a space where scripts meet."""
        if word.isascii():
            return word
        word = in_context(word, self.case == "lower")
        return word if self.legacy else " ".join(split_scripts(word))

    def _in_case(self, text: str) -> str:
        return text if self.case == "exact" else text.upper() if self.case == "upper" else text.lower()

    def _token_letter(self, letter: str) -> str:
        if self._bytes and not letter.isascii():
            return letter
        changed = self._in_case(letter)
        if changed == "i\u0307" and not self.legacy:  # Turkish İ
            return "i"
        return changed if len(changed) == 1 else letter

    def _forms(self, character: str) -> list[str]:
        if character == " ":
            return [" " if self.boundary else ""]
        forms = [form for text in stand_ins(character) if " " not in text for form in (self._in_case(text), text)]
        # No column spells a mark in bytes, as none does in letters.
        in_bytes = [form for form in forms if form.isascii() or not is_ignorable(form[0])]
        if self._bytes:
            forms = list(map(self._bytes.encode, in_bytes))
        elif self.has_bytes and not is_ignorable(character):  # exact bytes before any looser form
            forms = [character, *forms[:2], *map(byte_pieces.fallback_letters, in_bytes[:2]), *forms]
        else:
            forms = [character, *forms]
        return [*forms, ""] if is_optional(character) else forms


def _split(characters: list[Character]) -> list[list[Character]]:
    parts: list[list[Character]] = [[]]
    last = None
    for character in characters:
        if not (character.text and is_ignorable(character.text)):
            if last and (last.is_unspaced or character.is_unspaced):
                parts.append([])
            last = character
        parts[-1].append(character)
    return parts


def byte_tokens() -> Tokens:
    """Return a token for each byte, in which any word can be spelled."""
    return Tokens(GPT2.all, blank=256, boundary=BYTE_SPACE)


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


def _marks_ends(mark: str, names: list[str]) -> bool:
    """Tell whether `mark` stands after more pieces than before."""
    return bool(mark) and sum(name.endswith(mark) - name.startswith(mark) for name in names) > 0


def _find_boundary(names: list[str]) -> str:
    for mark in ("▁", BYTE_SPACE, " ", _CONTINUES):
        if any(name.startswith(mark) and name != mark for name in names):
            return mark
    if ending := next((mark for mark in _ENDINGS if _marks_ends(mark, names)), None):
        return ending
    by_lowered = {name.lower(): name for name in names}
    return next((by_lowered[name] for name in (*SEPARATORS, "▁") if name in by_lowered), "")
