"""Word and character error rates, and their split between biased words and the rest."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import zip_longest
from operator import add

from rapidfuzz.distance import Levenshtein

from wfst_asr.io.lists import Entry, as_entries
from wfst_asr.io.text import fields
from wfst_asr.lexicon.words import fold
from wfst_asr.text import normalizer_for
from wfst_asr.text.normalizer import Readings
from wfst_asr.text.prose import Prose
from wfst_asr.writing import SPOKEN_MARKS, split_clusters

Pair = tuple[str | None, str | None]
Transcripts = Mapping[str, str | Sequence[str]]
Phrases = Iterable[str | Entry]


@dataclass
class Errors:
    length: int = 0  # of the reference
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        """Errors per 100 reference words. An empty reference counts as one word."""
        return 100 * self.errors / max(self.length, 1)

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(*map(add, astuple(self), astuple(other)))


@dataclass
class Score:
    biased: Errors = field(default_factory=Errors)
    unbiased: Errors = field(default_factory=Errors)
    compared: dict[str, tuple[str, str]] = field(default_factory=dict, repr=False)  # by id: units, with spaces between
    missing: list[str] = field(default_factory=list)  # ids with no hypothesis: all their words count as deleted
    extra: list[str] = field(default_factory=list)  # ids with no reference, which are not scored

    @property
    def total(self) -> Errors:
        return self.biased + self.unbiased

    @property
    def utterances(self) -> int:
        return len(self.compared)

    @property
    def wrong_utterances(self) -> int:
        return sum(said != heard for said, heard in self.compared.values())

    @cached_property
    def alignments(self) -> dict[str, list[Pair]]:
        return {key: align(fields(said), fields(heard)) for key, (said, heard) in self.compared.items()}


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Pair]:
    """Pair words, compared as they are, with the fewest edits. None stands opposite a deleted or inserted word."""
    pairs: list[Pair] = []
    for edit in Levenshtein.opcodes(reference, hypothesis):
        said, heard = reference[edit.src_start : edit.src_end], hypothesis[edit.dest_start : edit.dest_end]
        pairs += zip_longest(said, heard)
    return pairs


def score(
    references: Transcripts,
    hypotheses: Transcripts,
    *,
    bias: Phrases | Mapping[str, Phrases] | None = None,
    ignore_punctuation: bool = False,
    characters: bool = False,
    normalize: bool = False,
    language: str | None = None,
) -> Score:
    """Compare transcripts by id, ignoring case. `bias` is one list, or a list for each id.

    An error counts as biased if its reference word, or the word that it inserts, is in a phrase of the list.
    With `normalize`, both sides are compared as they are said in `language`.
    """
    units = partial(scored_units, ignore_punctuation=ignore_punctuation, characters=characters)
    prose = Prose(normalizer_for(language)) if normalize else None

    def listed(phrases: Phrases) -> set[str]:
        texts = [entry.text for entry in as_entries(phrases)]
        return set(units([_spoken(_readings(text, prose), "") for text in texts] if prose else texts))

    result = Score(
        missing=[key for key in references if key not in hypotheses],
        extra=[key for key in hypotheses if key not in references],
    )
    shared = set() if bias is None or isinstance(bias, Mapping) else listed(bias)
    for key, reference in references.items():
        biased = listed(bias.get(key, ())) if isinstance(bias, Mapping) else shared
        pair = reference, hypotheses.get(key, "")
        said, heard = map(units, _normalized(*pair, prose) if prose else pair)
        result.compared[key] = " ".join(said), " ".join(heard)
        n_biased = sum(map(biased.__contains__, said)) if biased else 0
        result.biased.length += n_biased
        result.unbiased.length += len(said) - n_biased
        for edit in Levenshtein.editops(said, heard) if said != heard else ():
            word = heard[edit.dest_pos] if edit.tag == "insert" else said[edit.src_pos]
            errors = result.biased if word in biased else result.unbiased
            errors.insertions += edit.tag == "insert"
            errors.deletions += edit.tag == "delete"
            errors.substitutions += edit.tag == "replace"
    return result


def _normalized(reference: str | Sequence[str], hypothesis: str | Sequence[str], prose: Prose) -> tuple[str, str]:
    """Return both as spoken words. Where there are several readings, each side takes one that the other has."""
    said, heard = _readings(reference, prose), _readings(hypothesis, prose)
    spoken = _spoken(said, _spoken(heard, ""))
    return spoken, _spoken(heard, spoken)


def _readings(text: str | Sequence[str], prose: Prose) -> list[Readings]:
    tokens = fields(prose.normalizer.tied(text if isinstance(text, str) else " ".join(text)))
    parts = (ways for token in tokens for ways in prose.parts(token))
    return [prose.normalizer.readings(ways[0]) if _may_be_short(ways, prose) else ways for ways in parts]


def _may_be_short(ways: Readings, prose: Prose) -> bool:
    """Transcripts often have initialisms and abbreviations with no stops."""
    word = ways[0]
    return len(ways) == 1 and word.isalpha() and (word.isupper() or word.lower() in prose.normalizer.abbreviations)


def _spoken(parts: list[Readings], other: str) -> str:
    """Take the longest reading of each part that is in `other`, or else the usual one."""
    other = f" {other} "
    chosen = (
        max((way for way in map(fold, ways) if f" {way} " in other), key=len, default=fold(ways[0])) for ways in parts
    )
    return " ".join(cluster for word in " ".join(chosen).split() for cluster in split_clusters(word))


def scored_units(text: str | Sequence[str], ignore_punctuation: bool = False, characters: bool = False) -> list[str]:
    """Return the words or characters of a transcript, as they are compared."""
    words = fields(fold(text if isinstance(text, str) else " ".join(text)))
    if ignore_punctuation:
        words = [part for word in words for part in _without_punctuation(word)]
    return list("".join(words)) if characters else words


@lru_cache(maxsize=1 << 16)
def _without_punctuation(word: str) -> list[str]:
    """Split `word` at dashes and slashes, and drop other punctuation but for an apostrophe inside a word."""
    kept = []
    for character in word:
        category = unicodedata.category(character)
        if category == "Pd" or character == "/":
            kept.append(" ")
        elif category[0] != "P" or character in SPOKEN_MARKS or character == "'":
            kept.append(character)
    return [part for piece in fields("".join(kept)) if (part := piece.strip("'"))]
