"""Feeds text files to the C in blocks, and numbers the words that it finds."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wfst_asr._native import ffi, lib
from wfst_asr.errors import FormatError
from wfst_asr.fst.file import MAGIC
from wfst_asr.io.files import StrPath, reading
from wfst_asr.io.text import read_whole_lines
from wfst_asr.lm.arrays import Ids
from wfst_asr.native import pointer

BLOCK_LENGTH = 1 << 20
LINE_END = -1

_PADDING = 8  # the C loads eight bytes at a time
_OPENING = 64  # bytes, which tell another toolkit's model
_OTHER_FORMATS = {
    rb"mmap lm http://kheafield": ("a KenLM binary model", "give the one that build_binary made it from"),
    rb"Trie Language Model[\0-\x08]|[\0\x11]{4}Darpa Trigram LM": (
        "a Sphinx binary model",
        "write one with `sphinx_lm_convert -i FILE -o lm.arpa -ofmt arpa`",
    ),
    re.escape(MAGIC): (
        "a binary OpenFst file, such as an OpenGrm model or Kaldi's G.fst",
        "write one with OpenGrm's `ngramprint --ARPA FILE`, or give the one that it was made from",
    ),
    rb"\0B<ConstArpaLm>": ("a Kaldi binary model", "give the one that arpa-to-const-arpa made it from"),
    rb"SRILM_BINARY_NGRAM": ("an SRILM binary model", "write one with `ngram -order N -lm FILE -write-lm lm.arpa`"),
    rb"\s*(iARPA\s*\n|qARPA \d|Q?blmtI? \d)": (
        "a model in IRSTLM's iARPA, quantized or binary form",
        "write one with `compile-lm --text=yes FILE lm.arpa`",
    ),
}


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
    if os.path.isfile(path):  # a pipe cannot be read twice
        with reading(path) as stream:
            _refuse_other_formats(stream.read(_OPENING), path)
    line = 1
    for lines in read_whole_lines(path, encoding, BLOCK_LENGTH):
        block = Block.of(lines, line)
        if line == 1:
            _refuse_other_formats(block.text[:_OPENING], path)
        yield block
        line += block.n_lines


def _refuse_other_formats(opening: bytes, path: StrPath) -> None:
    for pattern, (name, fix) in _OTHER_FORMATS.items():
        if re.match(pattern, opening):
            raise FormatError(f"{path}: this is {name}, and an ARPA file is needed; {fix}")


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
