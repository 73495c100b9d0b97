"""What new words, slots and bias lists have in common: a tree of entries beside the graph's own words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr.errors import FormatError, warn, without_fix
from wfst_asr.graph import Graph
from wfst_asr.graph.build import prefix_trees, sums_from_root
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.graph.language import EntryCosts
from wfst_asr.graph.packed import RETURN, ArcList, Cells, make_arcs, pack, select
from wfst_asr.graph.pronunciation import UserPronunciations, Variants
from wfst_asr.io.lists import Entry
from wfst_asr.io.slots import SlotList
from wfst_asr.lexicon.words import fold
from wfst_asr.ragged import Ints
from wfst_asr.search.request import Phrases, Subgraph
from wfst_asr.symbols import is_slot

MAX_ENTRIES = 2_000_000
USUAL_ENTRIES = 100
WORD_DISCOUNT = 3  # units off each word after an entry's first: short words in a row are easily heard by accident

# A word's id is its list's number * MAX_WORDS + its index there. List 0 is the graph's own words.
SAVED, NEW, BIAS, FIRST_SLOT = 1, 2, 3, 4
MAX_LISTS = 2**31 // MAX_WORDS - 1


@dataclass(frozen=True, eq=False)
class PreparedList:
    """One list, ready to search."""

    texts: Sequence[str]  # by index
    subgraph: Subgraph | None = None
    phrases: Phrases | None = None
    suppressed: Cells | None = None
    guessed: Sequence[str] = ()
    slot: SlotList | None = None


EMPTY = PreparedList([])


class Names(NamedTuple):
    """The texts of a request's lists, and what its phrases pay. They outlive the lists' trees."""

    calls: tuple[str, ...]
    texts: dict[int, Sequence[str]]  # by list
    phrases: Phrases | None = None
    spelled_phrases: bool = False  # whether a word that is spelled out counts in them
    slots: Mapping[str, SlotList] | None = None  # by their words in the language

    def entry(self, word: int) -> tuple[str, str, str | None]:
        """Return what a listed word is called in the language, its text, and the slot that it fills."""
        number, index = divmod(word, MAX_WORDS)
        text = self.texts[number][index]
        if number < FIRST_SLOT:
            return text, text, None
        call = self.calls[number - FIRST_SLOT]
        return call, text, call[1:] if is_slot(call) else None


def pronounce(
    graph: Graph, texts: Sequence[str], entries: Sequence[Entry], given: UserPronunciations, feature: str
) -> Variants:
    """Return the ways to say `texts`, and name by line all that have none. `texts[i]` comes from `entries[i]`.

    Those stop the others only if nothing is left, or if the fault is in how a user said that a word sounds.
    """
    if len(texts) > MAX_ENTRIES:
        raise FormatError(f"{entries[0].source}: there are {len(texts):,} entries; give {MAX_ENTRIES:,} at most")
    variants = graph.require_lexicon(feature).read_aloud(texts, given).heard(graph.topology.is_heard)
    if variants.failures:
        causes = [
            why if why.startswith(f"{entries[i].source}:") else f"{entries[i].place}: {why}"
            for i, why in sorted(variants.failures.items())
        ]
        others = [without_fix(cause) for cause in causes[1:]]
        message = causes[0] + "".join(f". Also {other}" for other in others[:20]) + and_more(others, 20)
        if not len(variants.owners) or any(fold(texts[i]) in given and entries[i].sounds for i in variants.failures):
            raise FormatError(message)
        warn(f"{message}. The list is used without {'them' if others else 'it'}")
    if variants.guessed:
        guessed = ", ".join(variants.guessed[:20]) + and_more(variants.guessed, 20)
        warn(f"{entries[0].source}: guessed how to say {guessed}")
    return variants


def and_more(items: Sequence[str], shown: int) -> str:
    return f" and {len(items) - shown:,} more" if len(items) > shown else ""


def entry_tree(graph: Graph, variants: Variants, olabels: Ints, costs: EntryCosts) -> ArcList:
    """Return a prefix tree of entries, in the graph's labels. Entry i ends as the word `olabels[i]`."""
    assert graph.lexicon
    owners, (lm_words, ahead, net) = variants.owners, costs
    ends = select(make_arcs(len(olabels), RETURN, net - ahead, lm_words, olabels), owners)
    paid = ahead[owners] + variants.costs + graph.topology.word_cost
    roots = np.zeros(len(owners), np.int32)
    return prefix_trees(1, roots, variants.labels, variants.offsets, paid, ends, graph.lexicon.gap, graph.topology)


def packed_with_promises(graph: Graph, tree: ArcList, usual: float, lm_weight: float) -> Cells:
    """Pack a tree whose entries are promised a bonus if they start below the `usual` cost of a word."""
    if (first_promise := graph.model_defaults.bias.first_promise) is not None:
        # A search of few hypotheses would fill with first letters, so the rest of a bonus is promised letter by letter.
        promised = first_promise + graph.model_defaults.bias.promise_per_unit * sums_from_root(tree, 1)
        least = usual - promised / lm_weight
        withheld = np.maximum(0, least - sums_from_root(tree, tree.arcs["cost"]))
        withheld[0] = 0
        after = np.where(tree.arcs["label"] == RETURN, 0, withheld.take(tree.arcs["target"], mode="clip"))
        tree.arcs["cost"] += after - withheld[tree.sources]
    return pack(tree, [0])[0]


def subgraph_of(graph: Graph, call: str, tree: Cells, credit: float = 0.0) -> Subgraph:
    cells, entries = graph.topology.apply(tree, np.zeros(1, np.int32))
    return Subgraph(graph.language.calls.index(call), cells, entries[0], credit)


def spoken_lengths(graph: Graph, variants: Variants) -> NDArray[np.signedinteger[Any]]:
    """Return each entry's letters or phones, in the variant that is likeliest to match by accident: its shortest."""
    owners, offsets = variants.owners, variants.offsets
    lengths, [gaps] = offsets[1:] - offsets[:-1], (variants.labels == graph.require_lexicon("lists").gap).nonzero()
    if len(gaps):
        n_gaps = np.diff(gaps.searchsorted(offsets))
        lengths = np.maximum(lengths - (1 + WORD_DISCOUNT) * n_gaps, 1 + n_gaps)
    if len(owners) == owners[-1] + 1:  # one variant each
        return lengths
    return np.minimum.reduceat(lengths, owners.searchsorted(np.arange(owners[-1] + 1)))


def length_bonuses(graph: Graph, lengths: NDArray[Any]) -> NDArray[np.float64]:
    """Return what entries earn for their lengths. It levels off, or a long one would beat all speech like it."""
    defaults = graph.model_defaults.bias
    per_unit = defaults.per_unit if graph.language.has_vocabulary else defaults.free_per_unit
    return per_unit * np.maximum(lengths - defaults.slack, lengths / 4) / (1 + lengths / defaults.half)


def list_scale(graph: Graph, n_entries: int) -> float:
    """Return the factor of all a list's bonuses. In a long list each entry is less likely."""
    scale = 1 if graph.topology.is_peaky else graph.model_defaults.ngram.lm_weight
    return scale / (1 + graph.model_defaults.bias.crowding * math.log(max(1, n_entries / USUAL_ENTRIES)))


def unit_bonuses(graph: Graph, variants: Variants) -> NDArray[np.float64]:
    """Return what single words would earn for their lengths in a bias list, as costs of the graph."""
    lengths = spoken_lengths(graph, variants)
    return list_scale(graph, len(lengths)) * length_bonuses(graph, lengths) / graph.defaults.lm_weight


def positive_weights(entries: Sequence[Entry]) -> NDArray[np.float64]:
    weights = np.array([1.0 if entry.weight is None else entry.weight for entry in entries])
    for index in np.flatnonzero(weights <= 0)[:1]:
        entry = entries[index]
        raise FormatError(
            f"{entry.place}: {entry.text!r} has weight {entry.weight:g}; give one above 0, or leave it out"
        )
    return weights
