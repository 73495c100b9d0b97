"""A scorer as a logits processor for `generate` in transformers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr.errors import FormatError
from wfst_asr.fusion.hypotheses import next_costs
from wfst_asr.fusion.scorer import Scorer, State


class LogitsProcessor:
    """Subtracts a scorer's costs from the logits of every row, in greedy search, beam search or sampling.

    `end` is the id of the token that ends a text, or several. For a list for each utterance of a batch, give a scorer
    for each, and `num_beams` as `generate` has it. What the rows hold at the first step is the prompt, which is not
    scored. One call of `generate` may use a processor at a time.
    """

    def __init__(self, scorer: Scorer | Sequence[Scorer], end: int | Sequence[int], num_beams: int = 1) -> None:
        self._scorers = [scorer] if isinstance(scorer, Scorer) else list(scorer)
        self._ends, self._num_beams = np.atleast_1d(end).tolist(), num_beams
        self._states: dict[tuple[int, bytes], State | None] = {}  # by scorer and row; None once the text has ended
        self._begin = 0

    def set_begin_index(self, begin_index: int) -> None:
        """Begin a new text, as Whisper's `generate` asks before each window."""
        self._states.clear()

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        is_tensor = hasattr(scores, "new_tensor")
        costs = self._costs(input_ids.cpu().numpy() if is_tensor else np.asarray(input_ids), scores.shape[1])
        costs = scores.new_tensor(costs) if is_tensor else costs
        fused = scores - costs
        stuck = (fused == -np.inf).all(-1)  # earlier processors have forbidden all that a grammar allows
        fused[stuck] = -costs[stuck]
        return fused

    def _costs(self, rows: NDArray[Any], size: int) -> NDArray[np.float32]:
        if len(self._scorers) > 1 and len(rows) != len(self._scorers) * self._num_beams:
            raise FormatError(
                f"there are {len(rows)} rows for {len(self._scorers)} scorers and {self._num_beams} beams; "
                "give num_beams as for generate, and decode recordings of over one window one at a time"
            )
        owners = [row // self._num_beams if len(self._scorers) > 1 else 0 for row in range(len(rows))]
        goes_on = all((owner, row[:-1].tobytes()) in self._states for owner, row in zip(owners, rows, strict=True))
        if not goes_on:
            self._begin = rows.shape[1]
            self._states = {(o, row.tobytes()): self._scorers[o].start() for o, row in zip(owners, rows, strict=True)}
        costs = np.zeros((len(rows), size), np.float32)
        for owner, row, out in zip(owners, rows, costs, strict=True):
            if (state := self._state(owner, row)) is not None:
                scorer = self._scorers[owner]
                out[:], repeated = next_costs(scorer, state, scorer.vocabulary.spell(row[self._begin :].tolist()), size)
                out[self._ends] = scorer.finish(state) + repeated
        return costs

    def _state(self, owner: int, row: NDArray[Any]) -> State | None:
        if (key := (owner, row.tobytes())) not in self._states:
            before, token = self._states[owner, row[:-1].tobytes()], int(row[-1])
            over = before is None or token in self._ends
            self._states[key] = None if over else self._scorers[owner].advance(before or (), token)[1]
        return self._states[key]
