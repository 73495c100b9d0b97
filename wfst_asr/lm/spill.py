"""What training may hold in memory, and the temporary files that take the rest."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr.errors import UnsupportedError
from wfst_asr.lm.arrays import BATCH, Ids, group

_IN_MEMORY = 1 << 19  # bytes; small jobs never touch the disk
_RUN = 256  # rows of a part that lie together on disk, on average

# Upper bounds on resident bytes, found by measuring.
_FIXED = 90 << 20  # the interpreter, NumPy and the batches in flight
_PER_WORD = 200
_PER_LETTER = 8
BYTES_PER_NGRAM = 100


class Budget(NamedTuple):
    limit: int | None  # bytes, for the whole process
    used: int = _FIXED

    def after_vocabulary(self, n_words: int, n_letters: int) -> "Budget":
        return self.after(n_words * _PER_WORD + n_letters * _PER_LETTER, f"a vocabulary of {n_words:,} words")

    def after(self, size: int, what: str) -> "Budget":
        """Set `size` bytes aside, or refuse."""
        if size > self.free:
            raise UnsupportedError(
                f"training needs over {(self.used + size) >> 20:,} MB to hold {what}; raise the limit with --memory"
            )
        return Budget(self.limit, self.used + size)

    @property
    def free(self) -> int:
        return (1 << 62 if self.limit is None else self.limit) - self.used


class Spill:
    """Stores arrays, and gives any rows of them back."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._arrays: list[tuple[int, tuple[int, ...], np.dtype]] = []
        weakref.finalize(self, self._file.close)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return map(self.get, range(len(self._arrays)))

    def put(self, array: NDArray[Any]) -> int:
        """Store an array and return its number."""
        self._arrays.append((self._file.seek(0, os.SEEK_END), array.shape, array.dtype))
        try:
            if array.nbytes > _IN_MEMORY:
                self._file.rollover()
            self._file.write(array.ravel().data)
        except OSError as error:
            raise OSError(
                f"{tempfile.gettempdir()}: {error.strerror}; set TMPDIR to a folder with more room"
            ) from error
        return len(self._arrays) - 1

    def get(self, number: int, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        offset, shape, dtype = self._arrays[number]
        array = np.empty(((shape[0] if stop is None else stop) - start, *shape[1:]), dtype)
        self._file.seek(offset + start * array.strides[0])
        self._file.readinto(array.ravel().data)
        return array


class Shuffle:
    """Sorts rows into parts, to be read one part at a time."""

    def __init__(self, n_parts: int) -> None:
        self._n_parts = n_parts
        self._spill = Spill()
        self._starts: list[Ids] = []  # for each stored array, where each part's run is in it
        self._waiting: list[tuple[Ids, Ids]] = []
        self._n_waiting = 0

    @staticmethod
    def bytes_needed(n_parts: int, n_rows: int, width: int) -> int:
        """Return the size of the rows that may be waiting, and of the index. Sorting the former takes twice more."""
        return 4 * (n_parts * _RUN * (width + 1) + n_rows // _RUN)

    def add(self, rows: Ids, parts: Ids) -> None:
        self._waiting.append((rows, parts))
        self._n_waiting += len(rows)
        if self._n_waiting >= self._n_parts * _RUN:
            self._flush()

    def _flush(self) -> None:
        if self._waiting:
            rows, parts = map(np.concatenate, zip(*self._waiting, strict=True))
            self._waiting, self._n_waiting = [], 0
            order, starts = group(parts, self._n_parts)
            self._spill.put(rows.take(order, axis=0))
            self._starts.append(starts)

    def part(self, part: int) -> Iterator[Ids]:
        self._flush()
        pieces, size = [], 0
        for number, starts in enumerate(self._starts):
            start, stop = starts[part : part + 2].tolist()
            if stop > start:
                pieces.append(self._spill.get(number, start, stop))
                size += stop - start
            if size >= BATCH // 2:
                yield np.concatenate(pieces)
                pieces, size = [], 0
        if pieces:
            yield np.concatenate(pieces)
