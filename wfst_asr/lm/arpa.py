"""Reads and writes n-gram models in the ARPA text format."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from wfst_asr._native import ffi, lib
from wfst_asr.errors import FormatError, warn
from wfst_asr.io.files import StrPath, writing
from wfst_asr.io.text import fields
from wfst_asr.lm.arrays import batches
from wfst_asr.lm.ngram import MAX_ORDER, NGram, Rows
from wfst_asr.lm.vocabulary import Block, WordIds, allocated, read_blocks
from wfst_asr.native import pointer
from wfst_asr.symbols import SENTENCE_END, SENTENCE_START

DATA_MARK = re.compile(rb"^[ \t]*\\data\\[ \t]*\n", re.MULTILINE)
_COUNT = re.compile(r"ngram[ \t]+([0-9]{1,9})[ \t]*=[ \t]*([0-9]{1,18})")


def read_arpa(path: StrPath, encoding: str = "utf-8") -> NGram:
    """Read an ARPA file, plain or compressed. Each kind of flaw that can be mended gives one warning."""
    return parse_arpa(read_blocks(path, encoding), path)


def parse_arpa(blocks: Iterator[Block], path: StrPath) -> NGram:
    reader = _Reader(blocks, path)
    model = reader.read()
    for flaw, count in reader.flaws.items():
        if count:
            warn(f"{path}: {flaw}: {count:,}")
    return model


class Listable(Protocol):
    """A model that can list its n-grams, and so need not fit in memory."""

    @property
    def words(self) -> list[str]: ...

    @property
    def counts(self) -> list[int]: ...

    def rows(self, order: int) -> Iterator[Rows]: ...


def write_arpa(model: Listable, path: StrPath) -> None:
    words, counts = model.words, model.counts
    text = "".join(words).encode()
    if not all(words) or re.search(rb"[ \t\r\n]", text):
        word = next(word for word in words if not re.fullmatch(r"[^ \t\r\n]+", word))
        raise FormatError(f"{path}: ARPA cannot hold the word {word!r}; join its parts with an underscore")
    text += bytes(16)
    lengths = np.fromiter((len(word.encode()) for word in words), np.int64, len(words))
    starts = np.concatenate([[0], np.cumsum(lengths)])
    with writing(path) as stream:
        stream.write(b"\\data\\\n" + b"".join(b"ngram %d=%d\n" % pair for pair in enumerate(counts, 1)))
        for order in range(1, len(counts) + 1):
            stream.write(b"\n\\%d-grams:\n" % order)
            for rows in (part.take(batch) for part in model.rows(order) for batch in batches(len(part.ids))):
                out = np.empty(lengths[rows.ids].sum() + len(rows.ids) * (order + 64), np.uint8)
                columns = (pointer(np.ascontiguousarray(column)) for column in rows)
                size = lib.lm_format_ngrams(text, pointer(starts), len(rows.ids), order, *columns, ffi.from_buffer(out))
                stream.write(out[:size].data)
        stream.write(b"\n\\end\\\n")


class _Reader:
    def __init__(self, blocks: Iterator[Block], path: StrPath) -> None:
        self.blocks, self.path = blocks, path
        self.block, self.offset = Block.of(""), 0
        self.vocabulary = WordIds()
        self.flaws: Counter[str] = Counter()
        self.n_rows = 0

    def read(self) -> NGram:
        counts = self._header()
        model = self._unigrams(self._section(1, counts))
        orphans: list[list[Rows]] = []
        for order in range(2, len(counts) + 1):
            model, lost = model.with_next_order(self._within_sentences(self._section(order, counts), model))
            orphans += [lost] if lost else []
        if self._peek() != "\\end\\":
            raise self._error(f"expected \\end\\, as the header ends at order {len(counts)}; correct the header")
        for _ in self.blocks:  # a compressed file's checksum is at its end
            pass
        model = self._adopt(model, orphans)
        self.flaws["repeated n-grams, of which the first is used"] = self.n_rows - sum(model.counts)
        model.cost[1 + model.start_word] = np.inf
        return model

    def _header(self) -> list[int]:
        for block in self.blocks:
            if mark := DATA_MARK.search(block.text):
                self.block, self.offset = block, mark.end()
                break
        else:
            raise FormatError(f"{self.path}: no line says \\data\\; give an ARPA file, as `wfst-asr lm train` writes")
        counts: list[int] = []
        while not (line := self._peek()).startswith("\\") or not counts:
            match = _COUNT.fullmatch(line)
            if not match or int(match[1]) != len(counts) + 1:
                raise self._error(f"expected `ngram {len(counts) + 1}=COUNT`; correct the header")
            if len(counts) == MAX_ORDER:
                raise self._error(f"the order is above {MAX_ORDER}; train a model of lower order")
            counts.append(int(match[2]))
            self._skip()
        return counts

    def _section(self, order: int, counts: list[int]) -> Iterator[Rows]:
        found = 0
        if self._peek() == f"\\{order}-grams:":
            self._skip()
            while not self._peek().startswith("\\"):
                rows = self._parse(order)
                found += len(rows.ids)
                self.flaws["probabilities above 1, read as 1"] += int(np.count_nonzero(rows.cost < 0))
                np.maximum(rows.cost, 0, out=rows.cost)
                if order == len(counts):
                    self.flaws["back-off weights at the top order, ignored"] += int(np.count_nonzero(rows.backoff))
                    rows.backoff[:] = 0
                yield rows
        elif counts[order - 1]:
            raise self._error(f"expected \\{order}-grams:, which the header promises; restore it or correct the header")
        self.n_rows += found
        self.flaws["orders with no n-grams"] += not found
        self.flaws[f"the header promises {counts[order - 1]:,} {order}-grams, and is off by"] = abs(
            found - counts[order - 1]
        )

    def _parse(self, order: int) -> Rows:
        block, offset = self.block, ffi.new("int64_t *", self.offset)
        rows = Rows(np.empty((block.n_lines, order), np.int32), *np.empty((2, block.n_lines), np.float32))
        n = allocated(
            lib.lm_parse_ngrams(self.vocabulary.struct, block.text, block.size, offset, order, *map(pointer, rows))
        )
        if not n:
            words = f"{order} words" if order > 1 else "a word"
            raise self._error(f"expected a log probability, {words} and perhaps a back-off weight; correct the line")
        self.offset = offset[0]
        return rows.take(slice(n))

    def _unigrams(self, section: Iterator[Rows]) -> NGram:
        parts = list(section)
        words = self.vocabulary.words()
        for mark, role in ((SENTENCE_START, "start"), (SENTENCE_END, "end")):
            if mark not in words:
                raise FormatError(
                    f"{self.path}: the 1-grams lack {mark}, so no sentence can {role}; "
                    f"train the model with {SENTENCE_START} and {SENTENCE_END} around each sentence"
                )
        rows = _joined(parts)
        first = np.unique(rows.ids, return_index=True)[1]
        return NGram.from_unigrams(words, rows.cost[first], rows.backoff[first])

    def _within_sentences(self, section: Iterator[Rows], model: NGram) -> Iterator[Rows]:
        start, end = model.start_word, model.end_word
        for rows in section:
            across = np.zeros(len(rows.ids), bool)
            for before, after in zip(rows.ids.T, rows.ids.T[1:], strict=False):
                across |= (before == end) | (after == start)
            count = int(np.count_nonzero(across))
            self.flaws["n-grams that run from one sentence into the next, ignored"] += count
            self.n_rows -= count
            yield rows.take(~across) if count else rows

    def _adopt(self, model: NGram, orphans: list[list[Rows]]) -> NGram:
        """Add the n-grams whose context or word is not listed, and with them what they lack."""
        if words := self.vocabulary.words(len(model.words)):
            model = model.with_words(words)
        missing = len(words)
        for rows in map(_joined, orphans):
            size = len(model.word)
            model = model.with_ngrams(rows.ids[:, :-1])
            missing += len(model.word) - size
            model = model.with_ngrams(rows.ids)
            nodes, first = np.unique(model.find(rows.ids), return_index=True)
            model.cost[nodes], model.backoff[nodes] = rows.cost[first], rows.backoff[first]
        self.flaws["missing parents of longer n-grams, filled in by backing off"] = missing
        self.n_rows += missing
        return model

    def _peek(self) -> str:
        """Move to the next line that is not blank, and return it."""
        while not (match := re.compile(rb"[^ \t\n].*").search(self.block.text, self.offset, self.block.size)):
            if not (block := next(self.blocks, None)):
                raise FormatError(f"{self.path}: the file stops before \\end\\; copy or write it again")
            self.block, self.offset = block, 0
        self.offset = match.start()
        return match[0].decode().rstrip(" \t")

    def _skip(self) -> None:
        self.offset = self.block.text.index(b"\n", self.offset) + 1

    def _error(self, problem: str) -> FormatError:
        line = " ".join(fields(self._peek()[:60]))
        return FormatError(f"{self.path}:{self.block.line_at(self.offset)}: found {line!r}, but {problem}")


def _joined(parts: list[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))
