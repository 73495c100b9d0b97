"""A model's phones, and how a lexicon's phones map to them."""

import re
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wfst_asr.errors import FormatError
from wfst_asr.io.text import compose
from wfst_asr.lexicon.lexicon import Lexicon
from wfst_asr.lexicon.tokens import Tokens, is_disambiguation
from wfst_asr.ragged import Ints, row_of

SILENCES = ("SIL", "sil", "<SIL>", "<sil>", "[SIL]", "[sil]", "Sil", "pau", "PAU", "h#", "sp", "SP")
NOISES = ("SPN", "NSN")  # Kaldi's names for spoken and other noise

_MARKS = ("_I", "_B", "_E", "_S")  # indexed by (is first) + 2 * (is last)
_STRESS = re.compile(r"(?<=.)[012](?=(_[IBES])?$)")


def without_stress(phone: str) -> str:
    return _STRESS.sub("", phone)


class PhoneSet:
    """A model's phone names by id. `silence` names the optional silence: None looks for it, and "" means none."""

    def __init__(self, names: Sequence[str], silence: str | None = None, source: str = "the model") -> None:
        self.names = list(names)
        self.source = source
        self._ids = {n: i for i, n in enumerate(self.names) if n not in ("", "<eps>") and not is_disambiguation(n)}
        self.positional = any(name.endswith("_B") and f"{name[:-2]}_E" in self._ids for name in self._ids)
        self._forms: dict[str, list[int]] = {}
        if silence is None:
            silence = next((name for name in SILENCES if name in self._ids), "")
        if silence and silence not in self._ids:
            raise FormatError(f"{source} has no phone {silence!r} to serve as silence; name one of its phones")
        self.silence = self._ids.get(silence)

    @classmethod
    def from_tokens(cls, tokens: Tokens, silence: str | None = None) -> Self:
        """Take CTC tokens as phones, whose ids are score columns."""
        names = ["" if column == tokens.blank else compose(name) for column, name in enumerate(tokens.names)]
        return cls(names, silence, "the token list")

    def knows(self, phones: Sequence[str]) -> bool:
        return all(max(self._by_position(phone)) >= 0 for phone in phones)

    def as_known(self, phone: str) -> str:
        """Return `phone` without its stress, if that makes no difference to the model."""
        plain = without_stress(phone)
        return plain if self._by_position(plain) == self._by_position(phone) else phone

    def encode(self, phones: Sequence[str], word: str, place: str) -> list[int]:
        """Return the ids of one word's phones; `word` and `place` are for the error."""
        ids = [self._by_position(phone)[(i == 0) + 2 * (i == len(phones) - 1)] for i, phone in enumerate(phones)]
        if -1 in ids:
            phone = phones[ids.index(-1)]
            raise FormatError(f"{place}: {word!r} uses the phone {phone!r}, which {self.source} {self._lacks(phone)}")
        return ids

    def encode_units(self, phones: Sequence[str], units: NDArray[np.integer], offsets: Ints) -> Ints:
        """Encode many pronunciations, none empty, whose `units` index `phones`. An unknown phone gives -1."""
        positions = np.zeros(len(units), np.uint8)
        positions[offsets[:-1]] += 1
        positions[offsets[1:] - 1] += 2
        return np.array([self._by_position(phone) for phone in phones], np.int32).reshape(-1, 4)[units, positions]

    def encode_lexicon(self, lexicon: Lexicon) -> Ints:
        """Return the id of each of `lexicon.units`."""
        ids = self.encode_units(lexicon.phones, lexicon.units, lexicon.unit_offsets)
        if (unknown := np.flatnonzero(ids < 0)).size:
            variants = row_of(lexicon.unit_offsets, unknown)
            entry, place = lexicon.origin(variants[lexicon.lines[variants].argmin()])
            self.encode(entry.phones, entry.word, place)
        return ids

    def _by_position(self, phone: str) -> list[int]:
        if (forms := self._forms.get(phone)) is None:
            spellings = [phone, without_stress(phone)]
            if phone.endswith(_MARKS):
                spellings += [spelling[:-2] for spelling in spellings]
            candidates = [[name for s in spellings for name in (s + mark, s)] for mark in _MARKS]
            forms = [next((self._ids[name] for name in names if name in self._ids), -1) for names in candidates]
            if max(forms) >= 0:
                self._forms[phone] = forms
        return forms

    def _lacks(self, phone: str) -> str:
        if self.knows([phone]):
            return "lacks at that place in a word; correct the pronunciation"
        plain = dict.fromkeys(n[:-2] if self.positional and n.endswith(_MARKS) else n for n in self._ids)
        if near := [name for name in plain if without_stress(name).lower() == without_stress(phone).lower()]:
            return f"lacks; write {' or '.join(near)}"
        return f"lacks; use its phones: {' '.join(list(plain)[:60])}{' ...' if len(plain) > 60 else ''}"
