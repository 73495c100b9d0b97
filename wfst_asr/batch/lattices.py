"""The output that takes lattices in Kaldi's text form."""

from contextlib import AbstractContextManager
from typing import NamedTuple

from wfst_asr.batch.outputs import Write
from wfst_asr.lattice.kaldi import writing_lattices
from wfst_asr.lexicon import WordTable


class Lattices(NamedTuple):
    path: str
    words: WordTable

    def open(self) -> AbstractContextManager[Write]:
        return writing_lattices(self.path, self.words)
