"""What new words, slots and bias lists have in common: a tree of entries beside the graph's own words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.errors import FormatError, warn
from wfst_asr.graph import Graph
from wfst_asr.graph.build import plant
from wfst_asr.graph.cells import RETURN, Cells, make_arcs, pack
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.graph.sounds import Given, Variants
from wfst_asr.io.lists import Entry
from wfst_asr.ragged import Ints
from wfst_asr.search.request import Phrases, Subgraph

MAX_ENTRIES = 2_000_000

# A word's number is role * MAX_WORDS + its index there. Role 0 is the graph's own words.
SAVED, NEW, BIAS, FIRST_SLOT = 1, 2, 3, 4
MAX_ROLES = 2**31 // MAX_WORDS - 1


@dataclass(frozen=True, eq=False)
class Part:
    """One list, ready to search."""

    texts: Sequence[str]  # by index
    subgraph: Subgraph | None = None
    phrases: Phrases | None = None
    suppressed: Cells | None = None
    guessed: Sequence[str] = ()


def say(graph: Graph, texts: Sequence[str], entries: Sequence[Entry], given: Given, feature: str) -> Variants:
    """Return the ways to say `texts`, or name by line all that have none. `texts[i]` comes from `entries[i]`."""
    if len(texts) > MAX_ENTRIES:
        raise FormatError(f"{entries[0].source}: there are {len(texts):,} entries; give {MAX_ENTRIES:,} at most")
    variants = graph.require_sounds(feature).variants(texts, given)
    if variants.failures:
        causes = [
            why if why.startswith(f"{entries[i].source}:") else f"{entries[i].place}: {why}"
            for i, why in sorted(variants.failures.items())
        ]
        others = [cause.partition(";")[0] for cause in causes[1:]]
        raise FormatError(causes[0] + "".join(f". Also {other}" for other in others[:20]) + _more(others, 20))
    if variants.guessed:
        warn(f"{entries[0].source}: guessed how to say {', '.join(variants.guessed[:20])}{_more(variants.guessed, 20)}")
    return variants


def _more(items: Sequence[str], shown: int) -> str:
    return f" and {len(items) - shown:,} more" if len(items) > shown else ""


def tree_of(
    graph: Graph,
    variants: Variants,
    marks: Ints,
    lm_words: ArrayLike,
    ahead: NDArray[np.floating],
    net: NDArray[np.floating],
) -> Cells:
    """Return a tree, in the graph's labels, of entries that are charged `ahead` as they start and `net` in all.

    An entry ends as the word `marks[i]`, and the side n-gram, if any, adds its cost of `lm_words[i]`.
    """
    assert graph.sounds
    owners = variants.owners
    ends = make_arcs(len(marks), RETURN, net - ahead, lm_words, marks).view(np.complex128)[owners]
    costs = ahead[owners] + variants.costs + graph.topology.word_cost
    roots = np.zeros(len(owners), np.int32)
    return pack(plant(1, roots, variants.labels, variants.offsets, costs, ends, graph.sounds.gap, graph.topology), [0])[
        0
    ]


def subgraph_of(graph: Graph, call: str, tree: Cells, credit: float = 0.0) -> Subgraph:
    cells, entries = graph.topology.apply(tree, np.zeros(1, np.int32))
    return Subgraph(graph.calls.index(call), cells, entries[0], credit)


def positive_weights(entries: Sequence[Entry]) -> NDArray[np.float64]:
    weights = np.array([1.0 if entry.weight is None else entry.weight for entry in entries])
    for index in np.flatnonzero(weights <= 0)[:1]:
        entry = entries[index]
        raise FormatError(
            f"{entry.place}: {entry.text!r} has weight {entry.weight:g}; give one above 0, or leave it out"
        )
    return weights
