"""Beam search for a model that attends to all of the audio and writes one token a step, as Whisper does."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from wfst_asr.fusion.hypotheses import Floats, Hypothesis, Step, cheapest, ending, log_softmax, next_costs
from wfst_asr.fusion.scorer import Scorer, State

# Every token has a cost, so an early end would beat the whole text. A text may end only where that is about as cheap
# as its best way on, with or without the scorer.
END_MARGIN = 1.0


class AttentionDecoder(Protocol):
    """The decoder of one window of audio."""

    end_token: int

    @property
    def max_tokens(self) -> int:
        """The most that a text may have, which can grow with each step."""

    def first(self) -> Floats:
        """Return the logits of the first token, as one row."""

    def step(self, rows: Sequence[int], tokens: Sequence[int]) -> Floats:
        """Add each token to the text of that row of the last logits, and return the logits of what follows."""

    def spans(self, rows: Sequence[int]) -> list[tuple[int, int]]:
        """Return the frames of each token of a text, given the row that it had at every step and at its end."""


class _Text(NamedTuple):
    hypothesis: Hypothesis  # its steps have no frames yet
    rows: tuple[int, ...] = ()
    letters: bytes = b""


def attention_search(decoder: AttentionDecoder, scorer: Scorer, state: State, last: bool = True) -> list[Hypothesis]:
    """Return texts, the best first. Of those that differ only in capitals and punctuation, one is kept.

    None is `complete` if the tokens ran out while a text that might have been the best was still going on.
    """
    width, beam, end = int(min(scorer.options.max_active, 1000)), scorer.options.beam, decoder.end_token
    live, logits = [_Text(Hypothesis(0.0, state))], decoder.first()
    done: list[_Text] = []
    while len(live[0].rows) < decoder.max_tokens:
        log_probs = log_softmax(logits)
        tops, costs = log_probs.max(1).tolist(), -log_probs
        for row, (hypothesis, rows, letters) in enumerate(live):
            fused, repeated = next_costs(scorer, hypothesis.state, letters, costs.shape[1])
            end_cost, after = ending(scorer, hypothesis.state, last)
            end_cost += hypothesis.cost + repeated + float(costs[row, end])
            doubt = tops[row] + float(costs[row, end])
            costs[row] += fused + hypothesis.cost
            costs[row, end] = np.inf
            if end_cost < (np.inf if doubt < END_MARGIN else costs[row].min() + END_MARGIN):
                excess = hypothesis.excess + doubt
                done.append(_Text(Hypothesis(end_cost, after, hypothesis.steps, excess, True), (*rows, row), letters))

        best_done = min((text.hypothesis.cost for text in done), default=np.inf)
        if (least := float(costs.min())) >= best_done or least == np.inf:
            break
        chosen: dict[bytes, _Text] = {}
        for index in cheapest(costs.ravel(), 3 * width, least + beam):
            row, token = divmod(index, costs.shape[1])
            (_, before, steps, excess, _), rows, letters = live[row]
            letters += scorer.vocabulary.spell([token])
            if len(chosen) < width and (key := b" ".join(letters.split())) not in chosen:
                log_prob, after = float(log_probs[row, token]), scorer.advance(before, token)[1]
                steps, excess = (*steps, Step(token, log_prob, 0, 0)), excess + tops[row] - log_prob
                chosen[key] = _Text(Hypothesis(float(costs[row, token]), after, steps, excess), (*rows, row), letters)
        live = list(chosen.values())
        logits = decoder.step([text.rows[-1] for text in live], [text.hypothesis.steps[-1].token for text in live])
    else:
        done = [text._replace(hypothesis=text.hypothesis._replace(complete=False)) for text in done]

    unfinished = [text._replace(rows=(*text.rows, row)) for row, text in enumerate(live)]
    distinct: dict[bytes, _Text] = {}
    for text in sorted(done or unfinished, key=lambda text: text.hypothesis.cost):
        distinct.setdefault(b" ".join(text.letters.split()), text)
    return [_timed(decoder, text) for text in list(distinct.values())[:width]]


def _timed(decoder: AttentionDecoder, text: _Text) -> Hypothesis:
    pairs = zip(text.hypothesis.steps, decoder.spans(text.rows), strict=True)
    return text.hypothesis._replace(steps=tuple(step._replace(start=start, end=end) for step, (start, end) in pairs))
