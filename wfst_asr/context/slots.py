"""Slots: `$contact` in a grammar or an n-gram, filled from a weighted list."""

from collections.abc import Sequence

import numpy as np

from wfst_asr.context.parts import FIRST_SLOT, MAX_ROLES, Part, positive_weights, say, subgraph_of, tree_of
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.graph import Graph
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.graph.sounds import Given
from wfst_asr.io.lists import Entry
from wfst_asr.symbols import SLOT_PREFIX, is_slot


def slot_role(graph: Graph, name: str) -> int:
    graph.require_sounds("slots")
    slots = list(filter(is_slot, graph.calls))
    wanted = SLOT_PREFIX + name.removeprefix(SLOT_PREFIX)
    found = [slot for slot in slots if slot == wanted] or [slot for slot in slots if slot.lower() == wanted.lower()]
    if not found:
        fix = f"its slots are {', '.join(slots)}" if slots else f"write {wanted} in the grammar or the n-gram's text"
        raise FormatError(f"{graph.path}: there is no slot {wanted}; {fix}")
    if (role := FIRST_SLOT + graph.calls.index(found[0])) >= MAX_ROLES:
        raise UnsupportedError(f"{graph.path}: only {MAX_ROLES - FIRST_SLOT - 1} slots can be filled; use fewer")
    return role


def fill_slot(graph: Graph, role: int, entries: Sequence[Entry], given: Given) -> Part:
    """Prepare a slot's entries, which share its probability by their weights."""
    if not entries:
        return Part([])
    name, texts = graph.calls[role - FIRST_SLOT], [entry.text for entry in entries]
    variants = say(graph, texts, entries, given, "slots")
    weights = positive_weights(entries)
    costs, word = -np.log(weights / weights.sum()), graph.words.find(name)
    charged = graph.word_costs[word] if graph.lm and graph.word_costs is not None else 0  # on the way in
    marks = role * MAX_WORDS + np.arange(len(texts), dtype=np.int32)
    tree = tree_of(graph, variants, marks, word, costs, costs - charged)
    return Part(texts, subgraph_of(graph, name, tree), guessed=variants.guessed)
