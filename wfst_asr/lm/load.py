"""Gets a model from whichever a user has: an ARPA file, or text."""

import itertools
import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path

from wfst_asr.io.files import StrPath
from wfst_asr.io.text import as_lines
from wfst_asr.lm.arpa import DATA_MARK, parse_arpa
from wfst_asr.lm.corpus import ENGLISH, Corpus
from wfst_asr.lm.estimate import Estimate
from wfst_asr.lm.ngram import NGram
from wfst_asr.lm.vocabulary import Block, read_blocks
from wfst_asr.text.prose import Prose

log = logging.getLogger(__name__)

_FIRST_SECTION = re.compile(rb"^[ \t]*\\1-grams:", re.MULTILINE)


def load(
    path: StrPath | Iterable[str], encoding: str = "utf-8", order: int = 3, prose: Prose | None = ENGLISH
) -> NGram:
    """Read an ARPA file, or train a Kneser-Ney model of `order` on a file of text or on a list of sentences."""
    if not isinstance(path, str | os.PathLike):
        lines = Block.of(as_lines(path, "lm"))
        return Estimate(Corpus.parse([lines], "lm", prose=prose), order).load()
    rest = read_blocks(path, encoding)
    head = next(rest, Block.of(""))
    blocks = itertools.chain([head], rest)
    # A damaged ARPA file must be refused, and never learnt as if it were prose.
    if ".arpa" in Path(path).suffixes or DATA_MARK.search(head.text) or _FIRST_SECTION.search(head.text):
        return parse_arpa(blocks, path)
    log.info(f"Training a {order}-gram model on {path}")
    return Estimate(Corpus.parse(blocks, str(path), prose=prose), order).load()
