"""Reads a transcript as people write it: finds its words, and how each is said."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wfst_asr import ragged
from wfst_asr.graph import Graph
from wfst_asr.graph.pronunciation import GraphemeLexicon, PronunciationModel, UserPronunciations, Variants
from wfst_asr.io.text import compose
from wfst_asr.lexicon.words import fold
from wfst_asr.writing import SPOKEN_MARKS, as_said, is_optional, segmented, split_clusters

_BREAK = re.compile(r"\s+|(?<=[—–…])|(?<=--)(?!-)|(?<=\.\.\.)(?!\.)")
_LONGEST_WORD = 12  # clusters
_AS_WRITTEN = re.compile(r"\d|[&@]|^(\w\.)+\w$")  # as 7:30, R&D and U.S.A
_REMARK = re.compile(r"\[.*\]|<.*>")


class WrittenWord(NamedTuple):
    written: str  # with the punctuation around it
    text: str  # without
    said: str  # a word or phrase to pronounce; empty for a remark such as [laughter]


def written_words(transcript: str | Sequence[str], graph: Graph, given: UserPronunciations) -> list[WrittenWord]:
    """Split a transcript into words. Punctuation that stands alone joins the word before it."""
    lexicon = graph.require_lexicon("alignments")
    words: list[WrittenWord] = []
    for written in _split(compose(transcript if isinstance(transcript, str) else " ".join(transcript)), lexicon, given):
        if written.isalpha():
            words.append(WrittenWord(written, written, written))
            continue
        bare = _stripped(written)
        forms = (written, _stripped(written, keep="'’.[]<>"), _stripped(written, keep="'’"), bare)
        if listed := next((form for form in forms if bare and (fold(form) in given or lexicon.lists(form))), None):
            words.append(WrittenWord(written, listed, listed))
        elif _REMARK.fullmatch(remark := _stripped(written, keep="[]")):
            words.append(WrittenWord(written, remark, ""))
        elif _AS_WRITTEN.search(bare):  # the normaliser reads its marks
            words.append(WrittenWord(written, bare, bare))
        elif not all(map(is_optional, bare)):
            parts = "".join(c if c in "'’" or not _is_punctuation(c) else " " for c in bare).split()
            words.append(WrittenWord(written, bare, " ".join(parts)))
        elif words and written:
            words[-1] = words[-1]._replace(written=f"{words[-1].written} {written}")
    return words


def _split(text: str, lexicon: PronunciationModel, given: UserPronunciations) -> Iterator[str]:
    """Yield words with their punctuation. In an unspaced script each is the longest listed run, or a cluster."""
    is_segmented = segmented(text) == text
    for run in _BREAK.split(text):
        clusters = [run] if _REMARK.fullmatch(run) else split_clusters(run)
        if is_segmented and isinstance(lexicon, GraphemeLexicon) and len(as_said(run).split()) < 2:
            clusters = [run]
        while clusters:
            heads = [_stripped("".join(clusters[:n])) for n in range(2, 1 + min(len(clusters), _LONGEST_WORD))]
            size = max((n for n, head in enumerate(heads, 2) if fold(head) in given or lexicon.lists(head)), default=1)
            yield "".join(clusters[:size])
            del clusters[:size]


def _is_punctuation(character: str) -> bool:
    category = unicodedata.category(character)
    return (category[0] == "P" or category == "Sk") and character not in SPOKEN_MARKS


def _stripped(word: str, keep: str = "") -> str:
    return word.strip("".join(c for c in word if _is_punctuation(c) and c not in keep))


def pronounce(phrases: Sequence[str], graph: Graph, given: UserPronunciations) -> Variants:
    """Return the ways to say each phrase in the labels that are heard. One with none is said as the filler."""
    lexicon, topology = graph.require_lexicon("alignments"), graph.topology
    spoken = np.array([i for i, phrase in enumerate(phrases) if phrase], np.int32)
    found = lexicon.read_aloud([phrases[i] for i in spoken], given).heard(topology.is_heard)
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
