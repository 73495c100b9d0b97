"""Writes lattices as a text archive of Kaldi's CompactLattice, with the word table that they need."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wfst_asr.errors import FormatError
from wfst_asr.io.files import StrPath, check_folder, writing
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lexicon import WordTable

_EPSILON = "<eps>"
_UNNUMBERED = re.compile(r"\t'([^\t]*)")
_SPACE = re.compile(r"[ \t\r\n]")


def lattice_text(key: str, lattice: Lattice, words: WordTable) -> str:
    """Return an entry for `writing_lattices`, which numbers the words that `words` lacks.

    Costs are unweighted, as Kaldi's are. The search keeps no transition-ids, so each frame has the id 1.
    """
    if not key or _SPACE.search(key):
        raise FormatError(f"{key!r} cannot be the key of a lattice; give an id without spaces")
    numbers, first, lines = {"": "0"}, _first_number(words), [key]
    for source, target, word, graph, acoustic, frames in lattice.links():
        if word not in numbers:
            index = words.find(word)
            numbers[word] = str(first + index) if index >= 0 and words[index] == word else f"'{word}"
        weight = f"{graph / lattice.lm_weight:.7g},{acoustic:.7g},{('1_' * frames)[:-1]}"
        lines.append(f"{source}\t{target}\t{numbers[word]}\t{weight}")
    return "\n".join(lines) + f"\n{lattice.arcs['target'][-1]}\t0,{lattice.floor:.7g},\n\n"


@contextmanager
def writing_lattices(
    path: StrPath, words: WordTable, table: StrPath | None = None
) -> Iterator[Callable[[str], object]]:
    """Yield a function that writes what `lattice_text` returns. The table has `words`, and then the others."""
    if table is None:
        if path == "-":
            raise FormatError("lattices on standard output have no place for their word table; write them to a file")
        table = re.sub(r"\.(gz|bz2|xz)$", "", os.fspath(path)) + ".words.txt"
    check_folder(table)
    first = _first_number(words)
    others: dict[str, int] = {}

    def number(match: re.Match[str]) -> str:
        return f"\t{others.setdefault(match[1], first + len(words) + len(others))}"

    with writing(path) as archive:
        yield lambda text: archive.write(_UNNUMBERED.sub(number, text).encode())
        names = enumerate([*[_EPSILON] * first, *words, *others])
        with writing(table) as stream:
            stream.write("".join(f"{word} {i}\n" for i, word in names if word and not _SPACE.search(word)).encode())


def _first_number(words: WordTable) -> int:
    """Return the id of the table's first word: 0 is Kaldi's epsilon."""
    return int(not len(words) or words[0] != _EPSILON)
