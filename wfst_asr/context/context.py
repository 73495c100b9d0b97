"""All that one request adds to a graph."""

from collections.abc import Mapping
from copy import copy
from typing import Any, NamedTuple, Self, TypeAlias

from wfst_asr.context.bias import bias_phrases
from wfst_asr.context.lists import BIAS, EMPTY, FIRST_SLOT, NEW, SAVED, Names, PreparedList
from wfst_asr.context.slots import Filling, default_slots, fill_slot, slot_word
from wfst_asr.context.wildcard import wildcard_words
from wfst_asr.context.words import new_words, pronunciations, with_words
from wfst_asr.errors import FormatError, warn
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.pronunciation import by_word
from wfst_asr.io.lists import Entry, ListLike, UtteranceLists, WordsLike, list_entries, word_entries
from wfst_asr.io.results import recording_of
from wfst_asr.io.slots import SlotLike, slot_entries
from wfst_asr.io.utterance import Utterance
from wfst_asr.search.request import Request

BiasArgument: TypeAlias = "ListLike | UtteranceLists | Context | None"
WordsArgument: TypeAlias = "WordsLike | Context | None"
SlotsArgument: TypeAlias = "Mapping[str, SlotLike] | Context | None"


class NewWords(NamedTuple):
    entries: list[Entry]
    prepared: PreparedList
    graph: Graph  # the context's origin, unless a grammar's words have new pronunciations
    defaults: Filling | None = None  # the grammar's own lists that have these words


class _Bias(NamedTuple):
    entries: list[Entry]
    prepared: PreparedList
    by_id: UtteranceLists | None = None


class _Lists(NamedTuple):
    """Each is None until it is given."""

    bias: _Bias | None = None
    words: NewWords | None = None
    slots: Filling | None = None


class Context:
    """New words, slot entries and bias phrases, ready to search. Requests and threads may share it."""

    def __init__(self, graph: Graph, options: Options) -> None:
        self.origin, self.options = graph, options
        self._saved = wildcard_words(graph) | self._saved_words() | default_slots(graph, pronunciations(graph, ()))
        self._lists = _Lists()
        self._assemble(None)

    def but(self, *, bias: BiasArgument = None, words: WordsArgument = None, slots: SlotsArgument = None) -> Self:
        """Return this with other lists in the place of its own.

        A context that is given as any of them brings all its lists, but yields to the argument of a list's own name.
        """
        if bias is None and words is None and slots is None:
            return self
        arguments = {"bias": bias, "words": words, "slots": slots}
        prepared = {name: each for name, each in arguments.items() if isinstance(each, Context)}
        other = copy(self)
        for each in prepared.values():
            other._lists = other._lists._replace(**self._new_in(each))
        for name, each in prepared.items():
            other._lists = other._lists._replace(**{key: new for key, new in self._new_in(each).items() if key == name})
        if not (words is None or isinstance(words, Context)):
            other._lists = other._lists._replace(words=other._prepare_words(word_entries(words)))
        if not (slots is None or isinstance(slots, Context)):
            other._lists = other._lists._replace(slots=other._prepare_slots(slots))
        if isinstance(bias, UtteranceLists):
            other._lists = other._lists._replace(bias=_Bias([], EMPTY, bias))
        elif not (bias is None or isinstance(bias, Context)):
            entries = list_entries(bias, "bias")
            other._lists = other._lists._replace(
                bias=_Bias(entries, other._prepare_bias(entries) if entries else EMPTY)
            )
        for each in prepared.values():
            if isinstance(each, type(self)) and each.options is self.options and other._same(each, *_Lists._fields):
                return each
        other._assemble(self)
        return other

    def for_utterance(self, utterance: Utterance | None) -> Self:
        """Return this with the utterance's own bias list, or else its recording's, if there is a list for each."""
        if (lists := self._lists.bias and self._lists.bias.by_id) is None:
            return self
        if utterance is None:
            raise FormatError(f"{lists.source} has a list for each id, and this input has no id; use decode_all")
        for key in (utterance.id, recording_of(utterance)[0]):
            if key in lists:
                return self.but(bias=lists[key])
        warn(f"{utterance.place}: {lists.source} has no list for it, so it was decoded with none")
        return self.but(bias=[])

    def with_options(self, options: Options) -> Self:
        """Return the same lists for a search with other options, on which the costs of words and phrases depend."""
        other = copy(self)
        other.options = options
        other._saved = self._saved | other._saved_words()
        if self.words and self.origin.language.has_open_ngram(options):
            other._lists = other._lists._replace(words=other._prepare_words(self.words))
        other._assemble(self)
        return other.but(bias=self.phrases or None)

    @property
    def graph(self) -> Graph:
        return self._lists.words.graph if self._lists.words else self.origin

    @property
    def words(self) -> list[Entry]:
        return self._lists.words.entries if self._lists.words else []

    @property
    def phrases(self) -> list[Entry]:
        return self._lists.bias.entries if self._lists.bias else []

    @property
    def guessed(self) -> list[str]:
        """The words whose pronunciations were guessed."""
        return list(dict.fromkeys(word for each in self._prepared().values() for word in each.guessed))

    @property
    def unfilled_slots(self) -> list[str]:
        """Those that have no list, not even an empty one."""
        language, filled = self.origin.language, self._prepared()
        return [slot for slot in language.slots if FIRST_SLOT + language.calls.index(slot) not in filled]

    def _new_in(self, other: "Context") -> dict[str, Any]:
        if other.origin is not self.origin:
            raise FormatError("these lists were prepared for another graph; prepare them with this decoder")
        given = other._lists._asdict().items()
        return {name: each for name, each in given if each is not None and not self._same(other, name)}

    def _same(self, other: "Context", *names: str) -> bool:
        return all(getattr(self._lists, name) is getattr(other._lists, name) for name in names)

    def _saved_words(self) -> dict[int, PreparedList]:
        added = self.origin.added
        return {SAVED: new_words(self.origin, self.options, added, SAVED)} if added else {}

    def _prepare_words(self, entries: list[Entry]) -> NewWords:
        defaults = default_slots(self.origin, pronunciations(self.origin, entries), by_word(entries)) if entries else {}
        return NewWords(entries, *with_words(self.origin, self.options, entries, NEW), defaults)

    def _prepare_slots(self, slots: Mapping[str, SlotLike]) -> Filling:
        """Fill the slots that are named, and leave the others as they were. Naming none takes all lists away."""
        if not isinstance(slots, Mapping):
            raise FormatError('slots is not a mapping; give each slot\'s name and list, as in {"contact": ["Anna"]}')
        filled, given = dict(self._lists.slots or {}) if slots else {}, pronunciations(self.origin, self.words)
        for name, filling in slots.items():
            filled |= fill_slot(self.origin, slot_word(self.origin, name), slot_entries(filling, f"slot {name}"), given)
        return filled

    def _prepare_bias(self, entries: list[Entry]) -> PreparedList:
        return bias_phrases(self.origin, self.options, entries, pronunciations(self.origin, self.words))

    def _prepared(self) -> dict[int, PreparedList]:
        bias, words, slots = self._lists
        lists = self._saved | ({NEW: words.prepared, **(words.defaults or {})} if words else {}) | (slots or {})
        return lists | {BIAS: bias.prepared if bias else EMPTY}

    def _assemble(self, before: Self | None) -> None:
        """Set what a search takes of the lists, which have changed from those of `before`."""
        lists = self._prepared()
        subgraphs = [each.subgraph for each in lists.values() if each.subgraph]
        self.request = Request(subgraphs, lists[BIAS].phrases, lists[BIAS].suppressed)
        texts = {number: each.texts for number, each in lists.items()}
        calls = self.origin.language.calls
        slots = {calls[number - FIRST_SLOT]: each.slot for number, each in lists.items() if each.slot}
        self.names = Names(calls, texts, lists[BIAS].phrases, lists[BIAS].suppressed is not None, slots)
