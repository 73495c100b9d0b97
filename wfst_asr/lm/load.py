"""Gets a model from whichever a user has: an ARPA file, or text."""

import itertools
import logging
import re
from pathlib import Path

from wfst_asr.io.files import StrPath
from wfst_asr.lm.arpa import DATA_MARK, parse_arpa
from wfst_asr.lm.corpus import Corpus
from wfst_asr.lm.estimate import Estimate
from wfst_asr.lm.ngram import NGram
from wfst_asr.lm.vocabulary import Block, read_blocks

log = logging.getLogger(__name__)

_FIRST_SECTION = re.compile(rb"^[ \t]*\\1-grams:", re.MULTILINE)


def load(path: StrPath, encoding: str = "utf-8", order: int = 3) -> NGram:
    """Read an ARPA file, or train a Kneser-Ney model of `order` on text with one sentence a line."""
    rest = read_blocks(path, encoding)
    head = next(rest, Block.of(""))
    blocks = itertools.chain([head], rest)
    # A damaged ARPA file must be refused, and never learnt as if it were prose.
    if ".arpa" in Path(path).suffixes or DATA_MARK.search(head.text) or _FIRST_SECTION.search(head.text):
        return parse_arpa(blocks, path)
    log.info(f"Training a {order}-gram model on {path}")
    return Estimate(Corpus.parse(blocks, str(path)), order).load()
