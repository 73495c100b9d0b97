"""All that one request adds to a graph."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from wfst_asr.context.bias import bias_phrases
from wfst_asr.context.free_speech import free_speech
from wfst_asr.context.parts import BIAS, FIRST_SLOT, NEW, SAVED, Part
from wfst_asr.context.slots import fill_slot, slot_role
from wfst_asr.context.words import new_words, pronunciations, with_variants
from wfst_asr.errors import FormatError
from wfst_asr.graph import Graph, Options
from wfst_asr.io.lists import Entry, list_entries, word_entries
from wfst_asr.search.request import Request


class Context:
    """New words, slot entries and bias phrases, ready to search. Requests and threads may share it."""

    def __init__(self, origin: Graph, graph: Graph, parts: dict[int, Part], words: list[Entry]) -> None:
        self.origin = origin
        self.graph = graph  # the origin, unless a grammar's words have new pronunciations
        self.words = words  # the entries of its new words
        self._parts = parts

    @classmethod
    def of(cls, graph: Graph) -> "Context":
        """Prepare what the graph has saved."""
        saved = {SAVED: new_words(graph, graph.added, SAVED)} if graph.added else {}
        return cls(graph, graph, free_speech(graph) | saved, [])

    def but(self, options: Options, bias: Any = None, words: Any = None, slots: Any = None) -> "Context":
        """Return this with other lists in the place of its own. Each may be raw, or prepared as a `Context`."""
        origin, graph, parts, entries = self.origin, self.graph, dict(self._parts), self.words
        if isinstance(words, Context):
            parts |= self._borrow(words, range(NEW, NEW + 1))
            graph, entries = words.graph, words.words
        elif words is not None:
            entries, graph = word_entries(words), origin
            origin.require_sounds("new words")
            if origin.grammar:
                graph = with_variants(origin, entries)
            else:
                parts[NEW] = new_words(origin, entries, NEW) if entries else Part([])
        given = pronunciations(origin, entries) if bias is not None or slots is not None else {}

        if isinstance(slots, Context):
            parts |= self._borrow(slots, range(FIRST_SLOT, FIRST_SLOT + len(origin.calls)))
        elif slots is not None and not isinstance(slots, Mapping):
            raise FormatError('slots is not a mapping; give each slot\'s name and list, as in {"contact": ["Anna"]}')
        elif slots:
            for name, filling in slots.items():
                role = slot_role(origin, name)
                parts[role] = fill_slot(origin, role, list_entries(filling, f"slot {name}"), given)

        if isinstance(bias, Context):
            parts |= self._borrow(bias, range(BIAS, BIAS + 1))
        elif bias is not None:
            phrases = list_entries(bias, "bias")
            parts[BIAS] = bias_phrases(origin, options, phrases, given) if phrases else Part([])
        return Context(origin, graph, parts, entries)

    def _borrow(self, other: "Context", roles: range) -> dict[int, Part]:
        if other.origin is not self.origin:
            raise FormatError("these lists were prepared for another graph; prepare them with this decoder")
        return {role: part for role, part in other._parts.items() if role in roles}

    @cached_property
    def request(self) -> Request:
        bias = self._parts.get(BIAS, Part([]))
        return Request([part.subgraph for part in self._parts.values() if part.subgraph], bias.phrases, bias.suppressed)

    @property
    def guessed(self) -> list[str]:
        """The words whose pronunciations were guessed."""
        return list(dict.fromkeys(word for part in self._parts.values() for word in part.guessed))

    @cached_property
    def names(self) -> dict[int, Any]:
        """Each role's texts, which outlive the trees."""
        return {role: part.texts for role, part in self._parts.items()}
