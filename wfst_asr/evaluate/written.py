"""Reads a transcript as people write it: finds its words, and how each is said."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wfst_asr import ragged
from wfst_asr.graph import Graph
from wfst_asr.graph.sounds import Given, Spoken, Variants
from wfst_asr.graph.topology import Ctc
from wfst_asr.io.text import compose
from wfst_asr.lexicon.spelling import SPOKEN_MARKS
from wfst_asr.lexicon.words import fold

_BREAK = re.compile(r"\s+|(?<=[—–…])|(?<=--)(?!-)|(?<=\.\.\.)(?!\.)")
_REMARK = re.compile(r"\[.*\]|<.*>")


class Token(NamedTuple):
    written: str  # with the punctuation around it
    text: str  # without
    said: str  # a word or phrase to pronounce; empty for a remark such as [laughter]


def tokens_of(transcript: str | Sequence[str], graph: Graph, given: Given) -> list[Token]:
    """Split a transcript into words. Punctuation that stands alone joins the word before it."""
    sounds = graph.require_sounds("alignments")
    known = sounds.lexicon if isinstance(sounds, Spoken) else ()
    tokens: list[Token] = []
    for written in _BREAK.split(compose(transcript if isinstance(transcript, str) else " ".join(transcript))):
        if written.isalpha():
            tokens.append(Token(written, written, written))
            continue
        bare = _stripped(written)
        forms = (written, _stripped(written, keep="'’.[]<>"), _stripped(written, keep="'’"), bare)
        if listed := next((form for form in forms if bare and (fold(form) in given or form in known)), None):
            tokens.append(Token(written, listed, listed))
        elif _REMARK.fullmatch(remark := _stripped(written, keep="[]")):
            tokens.append(Token(written, remark, ""))
        elif bare:
            parts = "".join(c if c in "'’" or not _is_punctuation(c) else " " for c in bare).split()
            tokens.append(Token(written, bare, " ".join(parts)))
        elif tokens and written:
            tokens[-1] = tokens[-1]._replace(written=f"{tokens[-1].written} {written}")
    return tokens


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character) in ("Pc", "Pd", "Ps", "Pe", "Pi", "Pf", "Po", "Sk") and (
        character not in SPOKEN_MARKS
    )


def _stripped(word: str, keep: str = "") -> str:
    return word.strip("".join(c for c in word if _is_punctuation(c) and c not in keep))


def pronounce(phrases: Sequence[str], graph: Graph, given: Given) -> Variants:
    """Return the ways to say each phrase. One with none, such as a number in digits, is said as the filler."""
    sounds, topology = graph.require_sounds("alignments"), graph.topology
    spoken = np.array([i for i, phrase in enumerate(phrases) if phrase], np.int32)
    found = sounds.variants([phrases[i] for i in spoken], given)
    usable = np.ones(len(found.owners), bool)
    if isinstance(topology, Ctc):  # a token that no word of the graph has may spell nothing
        is_heard = np.zeros(topology.n_labels + 1, bool)
        is_heard[topology.letters] = is_heard[sounds.gap] = True
        usable[ragged.row_of(found.offsets, np.flatnonzero(~is_heard[found.labels]))] = False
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
