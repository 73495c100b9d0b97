"""The search of a transducer. The C hands out the predictor contexts that are awake, and this runs the networks."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.errors import FormatError
from wfst_asr.graph.language import GrammarLanguage
from wfst_asr.native import as_array, pointer
from wfst_asr.search.search import Outcome, Search, SearchGraph

MAX_SYMBOLS = 10  # in a frame, unless the transducer says otherwise; NeMo's limit

# With so few contexts, those that differ only long ago would crowd out the rest. So an LSTM's are told apart by their
# last few labels, as a stateless predictor's are, and the cheapest history stands for each.
FEW_CONTEXTS, KEY_LABELS = 100, 4

# A grammar has no other way to go on once its right path is pruned. So the variants of a dead end, in capitals, marks
# and durations, may take only this share of those few contexts.
_VARIANTS_SHARE = 0.25

_DURATION_SHARE = 0.15  # of the beam. A token's other durations mostly say the same words, at a row each.
_KEPT_STATES = 4096  # of the predictor; a stateless one meets the same again and again
_LEAST_LOG_PROB = np.float32(-30)  # a token that the internal LM rules out must not earn an endless bonus

Floats = NDArray[np.float32]
Emissions = Sequence[tuple[int, int]]  # tokens, each with its frame


class Transducer(Protocol):
    """A prediction network and a joint network. Their states may be anything; the search only hands them back.

    It may also have `context_size`, if a state depends on so many last tokens alone, and `max_symbols`, the most tokens
    that it emits in a frame.
    """

    @property
    def blank(self) -> int: ...

    @property
    def durations(self) -> Sequence[int]:
        """Those of a TDT, whose logits end with one for each; otherwise none."""

    def start(self) -> Any:
        """Return the prediction network's state before any token."""

    def predict(self, states: Sequence[Any], tokens: Sequence[int]) -> Sequence[Any]:
        """Return each state after its token, which is never the blank. The old states stay in use."""

    def join(self, frame: Any, states: Sequence[Any]) -> Any:
        """Return a row of logits or log-probabilities for each state, given one frame of the encoder's output."""


class TokenCosts(Protocol):
    """A language model over a transducer's tokens, such as a `Scorer`."""

    def start(self) -> Any: ...

    def advance(self, state: Any, token: int) -> tuple[float, Any]: ...

    def costs(self, state: Any, size: int) -> Floats: ...

    def finish(self, state: Any) -> float: ...


class Networks(NamedTuple):
    """What a transducer's search needs besides its graph."""

    transducer: Transducer
    n_tokens: int
    source: TokenCosts | None = None  # for the density ratio; its costs are weighted and negative
    filler_cost: float = 0.0  # of emitting any token as the graph's last column
    forced: Emissions | None = None  # all that may be emitted


class _State(NamedTuple):
    network: Any
    n_emitted: int
    source: Any = None
    bonuses: Floats | None = None  # of each next token


class TransducerSearch(Search):
    """It takes the encoder's frames. A frame of zeros is silence, and starts the predictor afresh."""

    def __init__(self, search_graph: SearchGraph, networks: Networks) -> None:
        options, transducer = search_graph.options, networks.transducer
        super().__init__(search_graph)
        self._networks, self._transducer, self._n_tokens = networks, transducer, networks.n_tokens
        self._durations, self._ilm_weight = list(transducer.durations), options.ilm_weight
        earns_bonus = search_graph.graph.language.has_open_ngram(options)
        self._token_bonus = options.lm_weight * options.token_bonus if earns_bonus else 0.0
        if len(self._durations) > lib.MAX_DURATIONS:
            raise FormatError(f"the model has over {lib.MAX_DURATIONS} durations; use one with fewer")
        size = getattr(transducer, "context_size", None)
        is_stateless = size is not None and 0 < size <= KEY_LABELS and not networks.source and networks.forced is None
        are_few = options.max_active <= FEW_CONTEXTS
        limits_variants = are_few and isinstance(search_graph.graph.language, GrammarLanguage)
        rules = {
            "durations": self._durations or [0],
            "n_durations": len(self._durations) or 1,
            "max_symbols": getattr(transducer, "max_symbols", MAX_SYMBOLS),
            "key_labels": size if is_stateless else KEY_LABELS * are_few,
            "is_stateless": is_stateless,
            "max_contexts": int(min(options.max_active, 2**31 - 1)),
            "max_variants": math.ceil(_VARIANTS_SHARE * options.max_active) if limits_variants else 0,
            "context_share": options.context_share,
            "duration_share": _DURATION_SHARE,
            "filler_cost": networks.filler_cost,
        }
        if not lib.transducer_init(self._search, ffi.new("TransducerRules *", rules)):
            raise MemoryError
        self._states: dict[int, _State] = {}  # by context id

    def advance(self, scores: NDArray[Any], endpoint: int = 0) -> int | None:
        search, frames = self._search, scores.astype(np.float32, copy=False)
        is_heard = np.count_nonzero(frames, axis=1)
        for taken, frame in enumerate(frames, 1):
            if is_heard[taken - 1]:
                awake = lib.transducer_awake(search)
                while awake.n:
                    awake = self._step(frame, self._states_of(awake, awake.n, frame))
            else:
                lib.transducer_skip(search)
            if (status := lib.transducer_end_frame(search, endpoint)) not in (lib.OK, lib.ENDPOINT):
                raise self._error(status)
            self.frames += 1
            if status == lib.ENDPOINT:
                return taken
        return None

    def finish(self) -> Outcome:
        bonuses, source = ffi.NULL, self._networks.source
        if source and self._states:
            awake = lib.transducer_awake(self._search)
            states = self._states_of(awake, awake.n_all, self._silence)
            bonuses = ffi.new("float[]", [-source.finish(state.source) for state in states])
        lib.transducer_end(self._search, bonuses)
        return super().finish()

    def log_probs_along(self, frames: NDArray[Any], emitted: Emissions) -> Floats:
        """Return the first row that each frame has for a path."""
        rows, state, done = [], self._transducer.start(), 0
        for number, frame in enumerate(frames):
            while done < len(emitted) and emitted[done][1] < number:
                [state], done = self._transducer.predict([state], [emitted[done][0]]), done + 1
            rows.append(_log_softmax(self._join(frame, [state])[:, : self._n_tokens])[0])
        return np.array(rows, np.float32).reshape(-1, self._n_tokens)

    def _step(self, frame: Floats, states: list[_State]) -> Any:
        logits, size = self._join(frame, [state.network for state in states]), self._n_tokens
        labels = _log_softmax(logits[:, :size])
        if self._networks.forced is not None:
            labels = self._only_forced(labels, states, self._networks.forced)
        if self._networks.filler_cost:
            labels = np.pad(labels, [(0, 0), (0, 1)], constant_values=-np.inf)
        rows = {"labels": pointer(labels)}
        if self._durations:
            rows["durations"] = pointer(_log_softmax(logits[:, size:]))
        if states[0].bonuses is not None:
            rows["bonuses"] = pointer(np.array([state.bonuses for state in states]))
        return lib.transducer_step(self._search, ffi.new("JoinerRows *", rows))

    def _only_forced(self, labels: Floats, states: list[_State], forced: Emissions) -> Floats:
        kept = np.full_like(labels, -np.inf)
        for row, (_, count, *_) in enumerate(states):
            is_due = count < len(forced) and forced[count][1] <= self.frames
            label = forced[count][0] if is_due else self._transducer.blank
            kept[row, label] = labels[row, label]
        return kept

    def _join(self, frame: Floats, states: Sequence[Any]) -> Floats:
        logits = self._transducer.join(frame, states)
        if type(logits) is not np.ndarray or logits.dtype != np.float32:
            logits = as_array(logits).astype(np.float32)
        if logits.shape != (len(states), self._n_tokens + len(self._durations)):
            raise FormatError(
                f"the joint network gave logits of shape {logits.shape} for {len(states)} states, {self._n_tokens} "
                f"tokens and {len(self._durations)} durations; use the model's own tokens"
            )
        return logits

    def _states_of(self, awake: Any, count: int, frame: Floats) -> list[_State]:
        """Return the states of the first contexts, running the predictor for those that are new."""
        known, contexts = self._states, list(awake.contexts[0:count])
        if not known:
            source, self._silence = self._networks.source, np.zeros_like(frame)
            [known[0]] = self._with_bonuses([self._transducer.start()], [0], [source and source.start()])
        if new := {context.id: context for context in contexts if context.id not in known}:
            if len(known) > _KEPT_STATES:
                live = {0, *(id for each in awake.contexts[0 : awake.n_all] for id in (each.id, each.parent))}
                known = self._states = {id: known[id] for id in live if id in known}
            parents, labels = [known[each.parent] for each in new.values()], [each.label for each in new.values()]
            states = self._transducer.predict([parent.network for parent in parents], labels)
            counts = [parent.n_emitted + 1 for parent in parents]
            sources: list[Any] = [None] * len(new)
            if source := self._networks.source:
                sources = [source.advance(each.source, label)[1] for each, label in zip(parents, labels, strict=True)]
            known.update(zip(new, self._with_bonuses(states, counts, sources), strict=True))
        return [known[context.id] for context in contexts]

    def _with_bonuses(self, states: Sequence[Any], counts: list[int], sources: list[Any]) -> list[_State]:
        """Give each state what is taken off the cost of each next token: its bonus, and the subtracted LMs' costs."""
        source, size = self._networks.source, self._n_tokens
        if not (self._token_bonus or self._ilm_weight or source):
            return list(map(_State, states, counts))
        bonuses: NDArray[Any] = np.full((len(states), size), self._token_bonus, np.float32)
        if self._ilm_weight:  # the internal LM is the joiner's choice among the tokens but the blank, in silence
            logits = self._join(self._silence, states)[:, :size].copy()
            logits[:, self._transducer.blank] = -np.inf
            bonuses -= self._ilm_weight * np.maximum(_log_softmax(logits), _LEAST_LOG_PROB)
        if source:
            bonuses -= np.array([source.costs(state, size) for state in sources])
        return list(map(_State, states, counts, sources, bonuses))


def new_search(search_graph: SearchGraph, networks: Networks | None) -> Search:
    return TransducerSearch(search_graph, networks) if networks else Search(search_graph)


def _log_softmax(logits: Floats) -> Floats:
    """A row with NaN or +inf comes out as NaN, which the search reports."""
    with np.errstate(invalid="ignore"):
        shifted = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted
