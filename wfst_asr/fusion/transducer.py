"""Beam search for transducers (RNN-T, HAT and TDT), with shallow fusion and internal-LM subtraction."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.fusion.hypotheses import Floats, Hypothesis, Step, cheapest, ended, log_softmax
from wfst_asr.fusion.scorer import Scorer, State
from wfst_asr.native import as_array

MAX_SYMBOLS = 10  # in one frame


class Transducer(Protocol):
    """A prediction network and a joint network. Their states may be anything; the search only hands them back."""

    blank: int
    durations: Sequence[int]  # of a TDT, whose logits end with one for each; otherwise empty

    def start(self) -> Any:
        """Return the prediction network's state before any token."""

    def predict(self, states: Sequence[Any], tokens: Sequence[int]) -> Sequence[Any]:
        """Return each state after its token, which is never the blank. The old states stay in use."""

    def join(self, frame: Any, states: Sequence[Any]) -> Any:
        """Return a row of logits or log-probabilities for each state, given one frame of the encoder's output."""


@dataclass(eq=False)
class _Prefix:
    """What all alignments of some tokens share. The networks see it only once it has survived pruning."""

    tokens: tuple[int, ...]
    state: State
    network: Any  # the prediction network's state: until `costs` is set, that before the last token
    costs: Floats | None = None  # of each next token, besides the joint network's
    children: dict[int, "_Prefix"] = field(default_factory=dict)


class _Path(NamedTuple):
    cost: float
    prefix: _Prefix
    steps: tuple[Step, ...]
    excess: float


_Paths = dict[tuple[int, ...], _Path]


def beam_search(
    model: Transducer,
    frames: Any,
    scorer: Scorer,
    *,
    ilm_weight: float = 0.0,
    state: State | None = None,
    last: bool = True,
) -> list[Hypothesis]:
    """Search the encoder's [frames, size] output, and return hypotheses, the best first. Alignments are summed.

    `ilm_weight` × the internal LM's cost of each token is subtracted. That is the joint network's choice among the
    tokens but the blank, for a frame of zeros. To search a recording in windows, pass on the best hypothesis's `state`,
    and say which window is `last`. The scorer's options give `beam`, `max_active` and `blank_penalty`.
    """
    if not 0 <= ilm_weight < math.inf:
        raise FormatError(f"ilm_weight cannot be {ilm_weight}; give a number from 0, and usually below lm_weight")
    search = _Search(model, frames, scorer, ilm_weight)
    search.pending[0][()] = _Path(0.0, _Prefix((), scorer.start() if state is None else state, model.start()), (), 0.0)
    for frame in range(len(frames)):
        for count in range(MAX_SYMBOLS + 1):
            if not (paths := search.survivors(frame)):
                break
            search.expand(frame, paths, may_stay=count < MAX_SYMBOLS)
    paths = list(search.pending[len(frames)].values())
    found = [ended(scorer, Hypothesis(path.cost, path.prefix.state, path.steps, path.excess), last) for path in paths]
    return sorted([each for each in found if each.complete] or found, key=lambda each: each.cost)[: search.width]


class _Search:
    def __init__(self, model: Transducer, frames: Any, scorer: Scorer, ilm_weight: float) -> None:
        self.model, self.frames, self.scorer, self.ilm_weight = model, frames, scorer, ilm_weight
        self.width, self.beam = int(min(scorer.options.max_active, 1e6)), scorer.options.beam
        self.pending: dict[int, _Paths] = defaultdict(dict)  # by the frame that they read next

    def survivors(self, frame: int) -> list[_Path]:
        """Take the best paths at `frame`. Those that have gone further for less cost count against them."""
        paths = sorted(self.pending.pop(frame, {}).values(), key=lambda path: path.cost)[: self.width]
        ahead = min((path.cost for others in self.pending.values() for path in others.values()), default=math.inf)
        return [path for path in paths if path.cost < min(paths[0].cost, ahead) + self.beam]

    def expand(self, frame: int, paths: list[_Path], may_stay: bool) -> None:
        blank = self.model.blank
        if new := [path.prefix for path in paths if path.prefix.costs is None and path.prefix.tokens]:
            states = self.model.predict([prefix.network for prefix in new], [prefix.tokens[-1] for prefix in new])
            for prefix, network in zip(new, states, strict=True):
                prefix.network = network
        log_probs, moves = self._join(self.frames[frame], [path.prefix for path in paths])
        self._set_costs([path.prefix for path in paths if path.prefix.costs is None], log_probs.shape[1])

        for path, row, durations in zip(paths, log_probs, moves, strict=True):
            costs, top = path.prefix.costs - row, float(row.max())
            tokens = cheapest(costs, self.width, costs.min() + self.beam)
            for token in tokens if blank in tokens else [*tokens, blank]:  # so that some path always goes on
                prefix = path.prefix if token == blank else self._child(path.prefix, token)
                log_prob = float(row[token])
                for duration, cost in durations:
                    steps, end = path.steps, min(frame + max(1, duration), len(self.frames))
                    if token != blank:
                        steps = (*steps, Step(token, log_prob, frame, end))
                    stays = token != blank and not duration
                    if may_stay or not stays:
                        cost += path.cost + float(costs[token])
                        self._add(frame if stays else end, _Path(cost, prefix, steps, path.excess + top - log_prob))

    def _logits(self, frame: Any, prefixes: list[_Prefix]) -> Floats:
        logits = self.model.join(frame, [prefix.network for prefix in prefixes])
        return as_array(logits).astype(np.float32)

    def _join(self, frame: Any, prefixes: list[_Prefix]) -> tuple[Floats, list[list[tuple[int, float]]]]:
        """Return each prefix's log-probabilities of the tokens, and its likely durations with their costs."""
        logits, durations = self._logits(frame, prefixes), self.model.durations
        size = logits.shape[-1] - len(durations)
        if logits.ndim != 2 or not self.model.blank < size >= len(self.scorer.vocabulary):
            raise FormatError(
                f"the joint network gave logits of shape {logits.shape}, for {len(self.scorer.vocabulary)} tokens, "
                f"{len(durations)} durations and blank {self.model.blank}; use the model's own tokens"
            )
        if not durations:
            return log_softmax(logits), [[(0, 0.0)]] * len(prefixes)
        rows = (-log_softmax(logits[:, size:])).tolist()
        moves = [[move for move in zip(durations, row, strict=True) if move[1] < min(row) + self.beam] for row in rows]
        return log_softmax(logits[:, :size]), moves

    def _set_costs(self, prefixes: list[_Prefix], size: int) -> None:
        if not prefixes:
            return
        costs = np.stack([self.scorer.costs(prefix.state, size) for prefix in prefixes])
        if self.ilm_weight:
            logits = self._logits(self.frames[0] * 0, prefixes)[:, :size]
            logits[:, self.model.blank] = -np.inf
            costs += self.ilm_weight * np.nan_to_num(log_softmax(logits), neginf=0)
        costs[:, self.model.blank] = self.scorer.options.blank_penalty
        for prefix, row in zip(prefixes, costs, strict=True):
            prefix.costs = row

    def _child(self, prefix: _Prefix, token: int) -> _Prefix:
        if token not in prefix.children:
            state = self.scorer.advance(prefix.state, token)[1]
            prefix.children[token] = _Prefix((*prefix.tokens, token), state, prefix.network)
        return prefix.children[token]

    def _add(self, frame: int, path: _Path) -> None:
        if rival := self.pending[frame].get(path.prefix.tokens):
            better = path if path.cost < rival.cost else rival
            path = better._replace(cost=-float(np.logaddexp(-path.cost, -rival.cost)))
        self.pending[frame][path.prefix.tokens] = path
