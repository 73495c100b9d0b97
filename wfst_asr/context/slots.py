"""Slots: `$contact` in a grammar or an n-gram, filled from a weighted list."""

from collections.abc import Sequence

import numpy as np

from wfst_asr.context.lists import (
    FIRST_SLOT,
    MAX_LISTS,
    PreparedList,
    entry_tree,
    positive_weights,
    pronounce,
    subgraph_of,
)
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.grammar.slots import SlotRules
from wfst_asr.graph import Graph
from wfst_asr.graph.build import glued
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.graph.language import GrammarLanguage
from wfst_asr.graph.packed import RETURN, pack
from wfst_asr.graph.pronunciation import PronunciationModel, UserPronunciations, Variants
from wfst_asr.io.lists import Entry
from wfst_asr.io.slots import SlotList
from wfst_asr.lexicon.words import fold
from wfst_asr.search.request import Subgraph
from wfst_asr.symbols import SLOT_PREFIX

Filling = dict[int, PreparedList]  # by list: slots, and the subsets of them that a grammar has


def slot_rules(graph: Graph) -> SlotRules:
    return graph.language.interpreter.slot_rules if isinstance(graph.language, GrammarLanguage) else SlotRules()


def slot_word(graph: Graph, name: str) -> str:
    """Return the graph's word for the slot that a user has named."""
    graph.require_lexicon("slots")
    slots = graph.language.slots
    wanted = SLOT_PREFIX + name.removeprefix(SLOT_PREFIX)
    found = [slot for slot in slots if slot == wanted] or [slot for slot in slots if slot.lower() == wanted.lower()]
    if not found:
        fix = f"its slots are {', '.join(slots)}" if slots else f"write {wanted} in the grammar or the n-gram's text"
        raise FormatError(f"{graph.path}: there is no slot {wanted}; {fix}")
    return found[0]


def fill_slot(graph: Graph, slot: str, entries: Sequence[Entry], given: UserPronunciations) -> Filling:
    """Prepare a request's entries for a slot."""
    variants = pronounce(graph, [entry.text for entry in entries], entries, given, "slots") if entries else None
    return _filling(graph, slot, entries, variants, SlotList(entries))


def default_slots(graph: Graph, given: UserPronunciations, changed: UserPronunciations | None = None) -> Filling:
    """Prepare the lists that came with a grammar, or those with a `changed` word. Compiling has named their faults."""
    filling: Filling = {}
    for slot, entries in slot_rules(graph).defaults.items():
        texts = (fold(entry.text) for entry in entries)
        if changed is None or any(not changed.keys().isdisjoint([text, *text.split()]) for text in texts):
            variants = default_variants(graph.require_lexicon("slots"), entries, given) if entries else None
            filling |= _filling(graph, slot, entries, variants and variants.heard(graph.topology.is_heard), None)
    return filling


def default_variants(lexicon: PronunciationModel, entries: Sequence[Entry], given: UserPronunciations) -> Variants:
    """A range has its numbers read aloud already, which spares each decoder a second."""
    if entries[0].sounds:
        return lexicon.variants([entry.sounds or entry.text for entry in entries], given)
    return lexicon.read_aloud([entry.text for entry in entries], given)


def _filling(
    graph: Graph, slot: str, entries: Sequence[Entry], variants: Variants | None, listed: SlotList | None
) -> Filling:
    """The entries share the slot's probability by their weights. In a subset, each keeps its share and its id."""
    calls, rules = graph.language.calls, slot_rules(graph)
    if slot not in calls or (number := FIRST_SLOT + calls.index(slot)) >= MAX_LISTS:
        raise UnsupportedError(f"{graph.path}: only {MAX_LISTS - FIRST_SLOT - 1} slots can be filled; use fewer")
    texts, subsets = [entry.text for entry in entries], [word for word in calls if word != slot == rules.slot_of(word)]
    filling = {FIRST_SLOT + calls.index(word): PreparedList([]) for word in subsets}
    if variants is None or not len(variants.owners):
        return filling | {number: PreparedList(texts, slot=listed)}
    weights, olabels = positive_weights(entries), number * MAX_WORDS + np.arange(len(texts), dtype=np.int32)
    costs = graph.language.slot_costs(slot, -np.log(weights / np.delete(weights, list(variants.failures)).sum()))

    def subgraph(word: str, rows: Variants) -> Subgraph:
        tree = entry_tree(graph, rows, olabels, costs)
        tree = glued(tree, tree.arcs["label"] == RETURN, graph.topology) if word in rules.glued else tree
        return subgraph_of(graph, word, pack(tree, [0])[0])

    if subsets:
        kinds: dict[str, int] = {}  # there are few different contexts, and each is judged once
        examples = np.array([kinds.setdefault(repr(entry.context), index) for index, entry in enumerate(entries)])
        for word in subsets:
            admitted = [index for index in kinds.values() if rules.subsets[word].admits(entries[index].context)]
            if len(rows := np.flatnonzero(np.isin(examples[variants.owners], admitted))):
                filling[FIRST_SLOT + calls.index(word)] = PreparedList([], subgraph(word, variants.only(rows)))
    return filling | {number: PreparedList(texts, subgraph(slot, variants), guessed=variants.guessed, slot=listed)}
