"""Reads a transcript as people write it: finds its words, and how each is said."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wfst_asr import ragged
from wfst_asr.graph import Graph
from wfst_asr.graph.pronunciation import UserPronunciations, Variants
from wfst_asr.io.text import compose
from wfst_asr.lexicon.spelling import SPOKEN_MARKS
from wfst_asr.lexicon.words import fold

_BREAK = re.compile(r"\s+|(?<=[—–…])|(?<=--)(?!-)|(?<=\.\.\.)(?!\.)")
_REMARK = re.compile(r"\[.*\]|<.*>")


class WrittenWord(NamedTuple):
    written: str  # with the punctuation around it
    text: str  # without
    said: str  # a word or phrase to pronounce; empty for a remark such as [laughter]


def written_words(transcript: str | Sequence[str], graph: Graph, given: UserPronunciations) -> list[WrittenWord]:
    """Split a transcript into words. Punctuation that stands alone joins the word before it."""
    lexicon = graph.require_lexicon("alignments")
    words: list[WrittenWord] = []
    for written in _BREAK.split(compose(transcript if isinstance(transcript, str) else " ".join(transcript))):
        if written.isalpha():
            words.append(WrittenWord(written, written, written))
            continue
        bare = _stripped(written)
        forms = (written, _stripped(written, keep="'’.[]<>"), _stripped(written, keep="'’"), bare)
        if listed := next((form for form in forms if bare and (fold(form) in given or lexicon.lists(form))), None):
            words.append(WrittenWord(written, listed, listed))
        elif _REMARK.fullmatch(remark := _stripped(written, keep="[]")):
            words.append(WrittenWord(written, remark, ""))
        elif bare:
            parts = "".join(c if c in "'’" or not _is_punctuation(c) else " " for c in bare).split()
            words.append(WrittenWord(written, bare, " ".join(parts)))
        elif words and written:
            words[-1] = words[-1]._replace(written=f"{words[-1].written} {written}")
    return words


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character) in ("Pc", "Pd", "Ps", "Pe", "Pi", "Pf", "Po", "Sk") and (
        character not in SPOKEN_MARKS
    )


def _stripped(word: str, keep: str = "") -> str:
    return word.strip("".join(c for c in word if _is_punctuation(c) and c not in keep))


def pronounce(phrases: Sequence[str], graph: Graph, given: UserPronunciations) -> Variants:
    """Return the ways to say each phrase in the labels that are heard. One with none is said as the filler."""
    lexicon, topology = graph.require_lexicon("alignments"), graph.topology
    spoken = np.array([i for i, phrase in enumerate(phrases) if phrase], np.int32)
    found = lexicon.variants([phrases[i] for i in spoken], given)
    usable = np.ones(len(found.owners), bool)
    usable[
        ragged.row_of(found.offsets, np.flatnonzero(~topology.is_heard[found.labels] & (found.labels != lexicon.gap)))
    ] = False
    owners = spoken[found.owners[usable]]
    silent = np.flatnonzero(np.bincount(owners, minlength=len(phrases)) == 0).astype(np.int32)
    if not len(silent) and usable.all():
        return found
    order = np.argsort(owners := np.r_[owners, silent], kind="stable")
    rows = np.r_[np.flatnonzero(usable), np.full(len(silent), len(usable))][order]  # the filler's is a new last row
    labels = np.r_[found.labels, topology.n_labels].astype(np.int32)
    labels, offsets = ragged.take(labels, np.r_[found.offsets, len(labels)].astype(np.int32), rows)
    costs, failures = np.pad(found.costs, (0, 1))[rows], dict.fromkeys(silent.tolist(), "it has no pronunciation")
    return Variants(owners[order], labels, offsets, costs, failures, found.guessed)
