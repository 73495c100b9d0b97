"""Tells which format a grammar has, and prepares its reader."""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pynini

from wfst_asr.errors import FormatError
from wfst_asr.fst.file import MAGIC
from wfst_asr.grammar.rules import Rules
from wfst_asr.io.files import StrPath, reading

_FAR_MAGICS = tuple(magic.to_bytes(4, sys.byteorder) for magic in (2125656924, 5656924))
_COMPRESSED = (".gz", ".bz2", ".xz")
_BY_SUFFIX = {
    ".grm": "thrax",
    ".far": "archive",
    ".fst": "fst",
    ".fsg": "fsg",
    ".jsgf": "jsgf",
    ".gram": "jsgf",
    ".abnf": "srgs",
    ".grxml": "srgs",
    ".srgs": "srgs",
    ".xml": "srgs",
}
_BY_OPENING = {rb"#JSGF": "jsgf", rb"#ABNF|<\?xml|<!|<grammar\s": "srgs", rb"(#.*\n\s*)*+FSG_BEGIN": "fsg"}


def format_of(source: StrPath | pynini.Fst) -> str:
    """A header decides, since JSGF and SRGS share `.gram`; then the suffix; and anything else is a list."""
    if isinstance(source, pynini.Fst):
        return "fst"
    path = Path(source)
    if path.exists() and not path.is_file():
        raise FormatError(f"{path}: a grammar must be a file; save it as one")
    with reading(path) as stream:
        opening = stream.read(1024)
    if opening.startswith((MAGIC, *_FAR_MAGICS)):
        return "fst" if opening.startswith(MAGIC) else "archive"
    letters = opening.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff").lstrip()
    by_suffix = _BY_SUFFIX.get(
        (path.with_suffix("") if path.suffix in _COMPRESSED else path).suffix.lower(), "sentences"
    )
    return next((name for pattern, name in _BY_OPENING.items() if re.match(pattern, letters)), by_suffix)


def reader(source: StrPath | pynini.Fst, rule: str | None, encoding: str) -> Callable[[], Rules]:
    """Importing a format builds its parser, so only the one that is needed is imported."""
    match format_of(source):
        case "fst":
            from wfst_asr.grammar.thrax.load import read_single

            return partial(read_single, source if isinstance(source, pynini.Fst) else Path(source), rule)
        case "archive":
            from wfst_asr.grammar.thrax.load import read_archive

            return partial(read_archive, Path(source), rule)
        case "thrax":
            from wfst_asr.grammar.thrax.load import read_thrax as read
        case "jsgf":
            from wfst_asr.grammar.bnf.jsgf import read_jsgf as read
        case "srgs":
            from wfst_asr.grammar.bnf.srgs import read_srgs as read
        case "fsg":
            from wfst_asr.grammar.sphinx import read_fsg as read
        case _:
            from wfst_asr.grammar.bnf.sentences import read_sentences as read
    return partial(read, Path(source), rule, encoding)
