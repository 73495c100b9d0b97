"""Feeds text files to the C in blocks, and numbers the words that it finds."""

import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.io.files import StrPath, reading
from wfst_asr.io.text import MAX_LINE_LENGTH, compose, not_text
from wfst_asr.lm._native import ffi, lib
from wfst_asr.lm.arrays import Ids, c

BLOCK_LENGTH = 1 << 20
LINE_END = -1

_PADDING = 8  # the C loads eight bytes at a time


class Block(NamedTuple):
    """Whole lines of UTF-8, cleaned as `io.text.read_lines` cleans them."""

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
    with reading(path) as stream:
        text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        line = 1
        try:
            while lines := text.read(BLOCK_LENGTH):
                rest = text.readline(MAX_LINE_LENGTH)
                if len(rest) == MAX_LINE_LENGTH:
                    line += lines.count("\n")
                    raise FormatError(f"{path}:{line}: a line has {MAX_LINE_LENGTH:,} characters or more; split it")
                lines += rest if rest.endswith("\n") else rest + "\n"
                if "\ufeff" in lines:
                    lines = lines.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                lines = compose(lines)
                try:
                    block, flaw = Block.of(lines, line), lines.find("\0")
                except UnicodeEncodeError as error:
                    flaw = error.start
                if flaw >= 0:
                    line += lines.count("\n", 0, flaw)
                    raise not_text(f"{path}:{line}", encoding)
                yield block
                line += block.n_lines
        except UnicodeError as error:
            raise not_text(str(path), encoding) from error
        finally:
            text.detach()


class Vocabulary:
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
        return ids[: allocated(lib.lm_tokenize(self.struct, block.text, block.size, c(ids)))]


def allocated(result: int) -> int:
    """Return the result of a C function that gives -1 when memory runs out."""
    if result < 0:
        raise MemoryError
    return result
