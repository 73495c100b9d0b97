"""Feeds text files to the C in blocks, and numbers the words that it finds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wfst_asr._native import ffi, lib
from wfst_asr.io.files import StrPath
from wfst_asr.io.text import read_whole_lines
from wfst_asr.lm.arrays import Ids
from wfst_asr.native import pointer

BLOCK_LENGTH = 1 << 20
LINE_END = -1

_PADDING = 8  # the C loads eight bytes at a time


class Block(NamedTuple):
    """Whole lines of UTF-8."""

    text: bytes  # padded
    size: int
    first_line: int
    n_lines: int

    @classmethod
    def of(cls, lines: str, first_line: int = 1) -> "Block":
        text = (lines + "\0" * _PADDING).encode()
        n_lines = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        return cls(text, len(text) - _PADDING, first_line, n_lines)

    def line_at(self, offset: int) -> int:
        return self.first_line + self.text.count(b"\n", 0, offset)


def read_blocks(path: StrPath, encoding: str = "utf-8") -> Iterator[Block]:
    line = 1
    for lines in read_whole_lines(path, encoding, BLOCK_LENGTH):
        yield (block := Block.of(lines, line))
        line += block.n_lines


class WordIds:
    """Gives each word the next id when it is first met. `<unk>` is one word in any case."""

    def __init__(self) -> None:
        self.struct = ffi.gc(ffi.new("LmVocabulary *"), lib.lm_vocabulary_free)

    def __len__(self) -> int:
        return self.struct.size

    def words(self, start: int = 0) -> list[str]:
        """Return the words from id `start` on."""
        if start >= len(self):
            return []
        text = ffi.buffer(self.struct.text, self.struct.text_size)[self.struct.starts[start] :]
        return text.decode().split("\n")[:-1]

    def tokenize(self, block: Block) -> Ids:
        """Return the ids of the block's words, with LINE_END after each line."""
        ids = np.empty(block.size + 1, np.int32)
        return ids[: allocated(lib.lm_tokenize(self.struct, block.text, block.size, pointer(ids)))]


def allocated(result: int) -> int:
    """Return the result of a C function that gives -1 when memory runs out."""
    if result < 0:
        raise MemoryError
    return result
