"""G, the language: which words may follow which, and what the search applies of that beside the packed FST."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wfst_asr import stored
from wfst_asr.grammar.interpreter import Interpreter
from wfst_asr.graph.file import Groups
from wfst_asr.graph.options import Options
from wfst_asr.graph.packed import ARC, CALL, EPSILON, ArcList
from wfst_asr.lexicon import WordTable
from wfst_asr.lm.automaton import Automaton
from wfst_asr.native import pointer
from wfst_asr.ragged import Ints
from wfst_asr.symbols import UNKNOWN, WILDCARD, is_slot

OPEN = ""  # the subgraph of an n-gram graph in which new words are found

NEW_WORD_RANK = 2000  # a new word is as likely as the graph's word of this rank, or as its median word
NEW_WORDS_SHARE = 0.05  # but all of them together take no more of the probability than this

# Of a spelled-out word's cost, this much is charged at its start. All of it would prune the word before the graph's
# own words have failed; none would keep it alive beside every word.
_UNKNOWN_AHEAD = 6.0

_RAREST = 20.0  # a word that costs more is discounted no further, so one that is only listed stays out of results

Floats = NDArray[np.floating[Any]]


class RejectionThresholds(NamedTuple):
    """The excess at which the mismatch is 1, in nats a step: a letter of a CTC model, or a frame of an HMM.

    Excess is the log-likelihood ratio of the free path, which takes each frame's best score, to the grammar's path.
    """

    local: float  # in any stretch of an utterance,
    slack: float  # which counts as this many steps longer than it is, so that one slip is forgiven
    overall: float  # in all of a sentence's words
    spotted: float  # in all of a spotted phrase, which has far more chances to fit by accident
    rival: float = math.inf  # the free transcript's lead, in nats; if it is infinite, none is decoded


class EntryCosts(NamedTuple):
    """How a list's entries are charged: `ahead` as they start, `net` in all, and the n-gram's cost of `lm_words`."""

    lm_words: Ints | int
    ahead: Floats
    net: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Language:
    """What all languages have. This base is also that of an imported graph, which is whole in its packed FST."""

    name: ClassVar[str] = "imported"
    has_vocabulary: ClassVar[bool] = True

    words: WordTable
    calls: tuple[str, ...] = ()  # the names of its subgraphs by number: OPEN, slots and the wildcard
    spelling: Automaton | None = None  # a model over letters, of the words that it lacks
    ngram: Automaton | None = None  # applied at each word's end

    @cached_property
    def slots(self) -> list[str]:
        return list(filter(is_slot, self.calls))

    @cached_property
    def unknown_word(self) -> int:
        return self.words.find(UNKNOWN)

    @cached_property
    def unknown_cost(self) -> float:
        """What `ngram` charges for <unk> out of context."""
        return float(self.ngram.advance(0, self.unknown_word)[0]) if self.ngram else 0.0

    def is_open(self, options: Options) -> bool:
        """Tell whether a word that it lacks may be spelled out wherever a word may stand."""
        return bool(self.spelling) and OPEN in self.calls and not options.closed_vocabulary

    def has_open_ngram(self, options: Options) -> bool:
        """Tell whether an n-gram competes with the model's own words. Only then do its bonuses and escapes apply."""
        return self.has_vocabulary and self.is_open(options)

    def letter_bonus(self, options: Options) -> float:
        """Return what the search takes off the graph's cost for each letter."""
        return options.letter_bonus if self.has_open_ngram(options) else 0.0

    def slot_costs(self, slot: str, costs: Floats) -> EntryCosts:
        return EntryCosts(self.words.find(slot), costs, costs)

    def describe(self) -> dict[str, Any]:
        return dict.fromkeys(("language_model", "composed_order", "ngram_states"))

    def search_fields(self) -> dict[str, Any]:
        """Return its fields of the C's `SearchGraph`."""
        automata = {"lm": self.ngram, "spelling": self.spelling}
        return {name: each.struct() for name, each in automata.items() if each} | {"unknown_word": self.unknown_word}

    def search_options(self, options: Options) -> dict[str, Any]:
        """Return its fields of the C's `Options`."""
        return {
            "spelling_call": self.calls.index(OPEN) if self.is_open(options) else -1,
            "unknown_cost": options.unknown_cost - self.unknown_cost,  # the n-gram adds only what the context says
            "unknown_ahead": _UNKNOWN_AHEAD,
            "letter_bonus": self.letter_bonus(options),
            "escape_cost": options.escape_cost if self.has_open_ngram(options) else 0,
            "first_escaped_cost": options.unknown_cost,
        }

    def parts(self) -> tuple[dict[str, Any], Groups]:
        """Return the settings and the arrays that `from_parts` takes."""
        tables = {"words": self.words, "lm": self.ngram, "spelling": self.spelling}
        return {"calls": self.calls}, {name: each.to_arrays() for name, each in tables.items() if each is not None}

    @classmethod
    def from_parts(cls, settings: dict[str, Any], groups: Groups, path: str) -> Self:
        words, calls = WordTable.from_arrays(groups["words"]), tuple(map(str, settings["calls"]))
        ngram, spelling = (groups[name] and Automaton.from_arrays(groups[name], path) for name in ("lm", "spelling"))
        own = cls._own_parts(settings, groups, path, len(words), calls)
        return cls(words=words, calls=calls, ngram=ngram or None, spelling=spelling or None, **own)

    @classmethod
    def _own_parts(
        cls, settings: dict[str, Any], groups: Groups, path: str, n_words: int, calls: tuple[str, ...]
    ) -> dict[str, Any]:
        return {}


@dataclass(frozen=True, eq=False, kw_only=True)
class NGramLanguage(Language):
    """With no `ngram`, all of the model is in the packed FST. With one, the FST's costs are only look-ahead."""

    name = "n-gram"

    word_costs: NDArray[np.float32]  # out of context
    composed_order: int = 1  # of the n-gram that is in the packed FST

    def entry_costs(self, models: Ints, cost: float) -> EntryCosts:
        """Charge entries as the words `models` are. Where that is -1, one stands as <unk> does, at the given cost."""
        is_new = (models < 0) | (self.word_costs[models] == np.inf)
        ahead = np.where(is_new, cost, self.word_costs[models])
        net = np.where(is_new, cost - self.unknown_cost, 0) if self.ngram else ahead
        return EntryCosts(np.where(is_new, self.unknown_word, models), ahead, net)

    def slot_costs(self, slot: str, costs: Floats) -> EntryCosts:
        word = self.words.find(slot)
        return EntryCosts(word, costs, costs - self.word_costs[word] if self.ngram else costs)  # paid on the way in

    def new_word_cost(self, count: int = 1) -> float:
        """Return the cost of each of so many new words, out of context."""
        costs = self.word_costs[self.word_costs < np.inf]
        rank = min(NEW_WORD_RANK, len(costs) // 2)
        return max(float(np.partition(costs, rank)[rank]), math.log(count / NEW_WORDS_SHARE))

    def discounts(self, costs: Floats, options: Options) -> Floats:
        """Return what is taken off the cost of words with these unigram costs.

        A model that spells has learnt how common words are. To charge for that again would trade its rare words for
        common ones, so the n-gram is there mostly for what the context says.
        """
        share = options.unigram_discount * self.has_open_ngram(options)
        return share * (np.minimum(costs, _RAREST) - self._mean_cost)

    def word_discounts(self, words: Ints, options: Options) -> Floats:
        """Return the `discounts` of words by number. <unk> and the slots stand for many, and have none; nor has -1."""
        is_class = np.isin(words, [-1, self.unknown_word, *map(self.words.find, self.slots)])
        return np.where(is_class, 0, self.discounts(self.word_costs[words], options))

    @cached_property
    def _mean_cost(self) -> float:
        costs = self.word_costs[self.word_costs < np.inf]
        return float(np.average(costs, weights=np.exp(costs.min() - costs)))

    def describe(self) -> dict[str, Any]:
        if not self.ngram:
            return super().describe() | {"language_model": "n-gram, composed in full"}
        sizes = {"composed_order": self.composed_order, "ngram_states": self.ngram.n_states}
        return {"language_model": "n-gram, applied in the search", **sizes}

    def search_fields(self) -> dict[str, Any]:
        refunds = {"word_costs": pointer(self.word_costs)} if self.ngram and self.composed_order == 1 else {}
        return super().search_fields() | refunds

    def search_options(self, options: Options) -> dict[str, Any]:
        if not (options.unigram_discount and self.has_open_ngram(options)):
            return super().search_options(options)
        # A damaged graph may lack <unk> or a slot's word, and then the search reads word -1.
        discounts = self.word_discounts(np.arange(-1, len(self.words), dtype=np.int32), options)
        return super().search_options(options) | {"discounts": pointer(discounts.astype(np.float32)[1:])}

    def parts(self) -> tuple[dict[str, Any], Groups]:
        settings, groups = super().parts()
        return settings | {"composed_order": self.composed_order}, {**groups, "word_costs": {"costs": self.word_costs}}

    @classmethod
    def _own_parts(
        cls, settings: dict[str, Any], groups: Groups, path: str, n_words: int, calls: tuple[str, ...]
    ) -> dict[str, Any]:
        costs = stored.vector(groups["word_costs"], "costs", np.float32, n_words)
        stored.check(OPEN in calls and -np.inf < costs.min() < np.inf, "word_costs")
        return {"word_costs": costs, "composed_order": int(settings["composed_order"])}


class FreeLanguage(NGramLanguage):
    """No language model: every word is spelled out, at no cost. So a listed word wins only by its bonus."""

    name, has_vocabulary = "none", False

    def is_open(self, options: Options) -> bool:
        return True

    def entry_costs(self, models: Ints, cost: float) -> EntryCosts:
        return super().entry_costs(models, 0)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"language_model": self.name}

    def search_options(self, options: Options) -> dict[str, Any]:
        return super().search_options(options) | {"unknown_ahead": 0}


@dataclass(frozen=True, eq=False, kw_only=True)
class GrammarLanguage(Language):
    """An utterance is one sentence of the grammar, or is rejected."""

    name = "grammar"

    acceptor: ArcList  # over words
    interpreter: Interpreter
    thresholds: RejectionThresholds

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"language_model": self.name}

    def search_options(self, options: Options) -> dict[str, Any]:
        call = self.calls.index(WILDCARD) if self.spelling and WILDCARD in self.calls else -1
        return super().search_options(options) | {"spelling_call": call, "unknown_ahead": 0}

    def parts(self) -> tuple[dict[str, Any], Groups]:
        (settings, groups), (n_states, start, sources, arcs) = super().parts(), self.acceptor
        settings |= {"n_states": n_states, "start": start, "thresholds": self.thresholds}
        return settings, {
            **groups,
            "grammar": {"sources": sources, "arcs": arcs},
            "meaning": self.interpreter.to_arrays(),
        }

    @classmethod
    def _own_parts(
        cls, settings: dict[str, Any], groups: Groups, path: str, n_words: int, calls: tuple[str, ...]
    ) -> dict[str, Any]:
        n_states, start = settings["n_states"], settings["start"]
        arcs = stored.vector(groups["grammar"], "arcs", ARC)
        sources = stored.indices(groups["grammar"], "sources", np.int32, n_states, len(arcs))
        labels, thresholds = arcs["label"], RejectionThresholds(*map(float, settings["thresholds"]))
        stored.check(type(n_states) is type(start) is int and 0 <= start < n_states <= len(arcs) + 1, "grammar")
        stored.check(((arcs["cost"] > -np.inf) & (labels >= CALL) & (labels < n_words)).all(), "grammar")
        stored.check((arcs["olabel"][labels == CALL].astype(np.uint32) < len(calls)).all(), "grammar")
        stored.check((arcs["target"].astype(np.uint32) < n_states).all(), "grammar")
        stored.check(EPSILON not in labels[sources == start], "grammar")
        stored.check(all(limit > 0 for limit in thresholds), "thresholds")
        acceptor, interpreter = ArcList(n_states, start, sources, arcs), Interpreter.from_arrays(groups["meaning"])
        return {"acceptor": acceptor, "interpreter": interpreter, "thresholds": thresholds}


class SpottingLanguage(GrammarLanguage):
    """Keyword spotting: any number of the grammar's sentences among other speech."""

    name = "grammar, spotted in other speech"


LANGUAGES: dict[str, type[Language]] = {
    kind.name: kind for kind in (Language, NGramLanguage, FreeLanguage, GrammarLanguage, SpottingLanguage)
}
