"""The parts of a path, as a grammar or an n-gram sees them."""

from typing import NamedTuple

from wfst_asr.search.path import Span


class Heard(NamedTuple):
    """A word of the graph, one entry of a list, or all that a wildcard took."""

    symbol: str  # as the grammar or the n-gram has it: a slot's name, say
    text: str  # empty if it is not printed
    spans: list[Span]  # one for each of its spoken parts
    unknown: bool = False
    slot: str | None = None
    phrase: int | None = None  # in spotting, the phrase that it is part of, named by the record where that begins
