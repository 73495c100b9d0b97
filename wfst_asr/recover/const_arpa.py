"""Reads G.carpa, the n-gram that Kaldi's arpa-to-const-arpa writes for rescoring.

It is one array of int32. A history holds its log-probability, its back-off weight, a count, and that many pairs of a
word and a child. An even child is a log-probability's bits. An odd one is twice the distance to the child's own
history plus one, or minus that for an index into a table of places.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr.io.files import StrPath
from wfst_asr.io.kaldi_objects import KaldiReader, reading_object
from wfst_asr.lm.ngram import MAX_NGRAMS, MAX_ORDER, NGram
from wfst_asr.symbols import SENTENCE_END, SENTENCE_START

_HEADER = 3
_NO_PLACE = -1


def read_const_arpa(path: StrPath, names: Mapping[int, str]) -> NGram:
    """`names` is the graph's words.txt."""
    with reading_object(path) as reader:
        reader.expect("<ConstArpaLm>")
        reader.expect("<LmInfo>")
        start, end, _, order = (reader.integer() for _ in range(4))
        reader.expect("</LmInfo>")
        cells = _section(reader, "LmStates", "<i4")
        unigrams, far = (_section(reader, name, "<i8") - 1 for name in ("LmUnigram", "LmOverflow"))
        reader.expect("</ConstArpaLm>")
        labels = np.flatnonzero(unigrams != _NO_PLACE)
        names = {**names, start: SENTENCE_START, end: SENTENCE_END}
        words = [names.get(label, "") for label in labels.tolist()]
        if not all(words) or len({*words, SENTENCE_START, SENTENCE_END}) != len(words):
            raise reader.error("its words are not those of words.txt", "keep the files of one model together")
        ids = np.full(len(unigrams), -1, np.int32)
        ids[labels] = np.arange(len(labels))
        try:
            return _model(words, cells, unigrams[labels], far, ids, order)
        except (IndexError, ValueError) as error:
            raise reader.error("its n-grams are damaged") from error


def _section(reader: KaldiReader, name: str, dtype: str) -> NDArray[Any]:
    reader.expect(f"<{name}>")
    if (size := reader.raw(1)[0]) not in (4, 8) or (count := int.from_bytes(reader.raw(size), "little")) >> 40:
        raise reader.error(f"<{name}> has no size")
    values = np.frombuffer(reader.raw(count * np.dtype(dtype).itemsize), dtype)
    reader.expect(f"</{name}>")
    return values


def _model(
    words: list[str], cells: NDArray[Any], places: NDArray[Any], far: NDArray[Any], ids: NDArray[Any], order: int
) -> NGram:
    """Children are listed by word, so each order comes out sorted as `NGram` has it."""
    reals = cells.view("<f4")
    model = NGram.from_unigrams(words, -reals[places], -reals[places + 1])
    parts, bounds = [(model.context, model.word, model.cost, model.backoff)], [*model.bounds]
    nodes = np.arange(*bounds, dtype=np.int32)
    while len(bounds) <= min(order, MAX_ORDER) and (counts := cells[places + 2]).any():
        if places.min() < 0 or bounds[-1] + counts.sum() > min(len(cells), MAX_NGRAMS):
            raise ValueError
        pairs = (places + _HEADER - 2 * (counts.cumsum() - counts)).repeat(counts) + 2 * np.arange(counts.sum())
        context, word, children = nodes.repeat(counts), ids[cells[pairs]], cells[pairs + 1]
        if word.min() < 0 or ((word[1:] <= word[:-1]) & (context[1:] == context[:-1])).any():
            raise ValueError
        inner = np.flatnonzero(children & 1)
        steps, is_far = np.abs(children[inner]) >> 1, children[inner] < 0
        places = places.repeat(counts)[inner] + steps
        places[is_far] = far[steps[is_far]]
        cost, backoff = -children.view("<f4"), np.zeros(len(word), np.float32)
        cost[inner], backoff[inner] = -reals[places], -reals[places + 1]
        parts.append((context, word, cost, backoff))
        nodes = (bounds[-1] + inner).astype(np.int32)
        bounds.append(bounds[-1] + len(word))
    context, word, cost, backoff = map(np.concatenate, zip(*parts, strict=True))
    if not (cost.min() > -np.inf and np.isfinite(backoff).all()):
        raise ValueError
    cost[1 + model.start_word], backoff[bounds[-2] :] = np.inf, 0
    return NGram(words, tuple(bounds), context, word, cost, backoff)
