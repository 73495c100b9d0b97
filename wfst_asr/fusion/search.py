"""Decodes a recording with an attention model, a window at a time."""

from typing import Any, NoReturn

from wfst_asr.acoustic.base import AcousticModel, Input
from wfst_asr.acoustic.units import TokenUnits
from wfst_asr.acoustic.windows import pause_windows
from wfst_asr.context import Context
from wfst_asr.errors import UnsupportedError
from wfst_asr.fusion.attention import attention_search
from wfst_asr.fusion.backtrace import result_of
from wfst_asr.fusion.hypotheses import Hypothesis, Step, ended
from wfst_asr.fusion.scorer import SOURCE_WEIGHT, Scorer, State
from wfst_asr.graph import Graph
from wfst_asr.graph.options import OptionChanges
from wfst_asr.io.audio import Audio, Samples
from wfst_asr.io.files import StrPath
from wfst_asr.result import Result

_SHORTER, _SHORTEST_CUT = 0.6, 5.0  # a window whose text does not fit is cut to this share, if it has these seconds


class FusionSearch:
    """`graph` may have been compiled for any model; with None, only the lists apply."""

    def __init__(
        self,
        graph: Graph | None,
        model: AcousticModel,
        changes: OptionChanges,
        source: Graph | StrPath | None = None,
        source_weight: float = SOURCE_WEIGHT,
    ) -> None:
        self._model: Any = model  # one that can `attend`
        assert isinstance(model.units, TokenUnits)
        if changes.get("ilm_weight") is not None:
            raise UnsupportedError("only a transducer takes an internal LM's weight; leave it out")
        self.context = Scorer(
            model.units.tokens, graph, source=source, source_weight=source_weight, language=model.locale, **changes
        )

    def decode(self, source: Input, context: Context, speaker: object) -> Result:
        assert isinstance(context, Scorer)
        model, hop = self._model, round(self._model.frame_shift * self._model.sample_rate)
        so_far, frames = [Hypothesis(0.0, context.start(), complete=True)], 0
        for window in pause_windows(model.audio(source), model.sample_rate, hop, model.window):
            pieces = [window]
            while pieces:
                (samples, last), before = pieces.pop(0), so_far[0]
                if (found := self._search(samples, context, before.state, last)) is None:
                    seconds = _SHORTER * len(samples) / model.sample_rate
                    shorter = pause_windows(Audio.of(samples, model.sample_rate), model.sample_rate, hop, seconds)
                    pieces[:0] = [(part, last and ends) for part, ends in shorter]
                    continue
                gap = (Step(context.vocabulary.pause, 0.0, frames, frames),) if before.steps else ()
                found = found or [ended(context, Hypothesis(0.0, before.state), last)]
                so_far = [_joined(before, gap, each, frames) for each in found]
                frames += -(-len(samples) // hop)
        return result_of(so_far, context, model.frame_shift, frames)

    def stream(self, context: Context, endpoint: object, speaker: object, sample_rate: object) -> NoReturn:
        raise UnsupportedError("this model takes whole windows, and cannot stream; use a CTC or GMM model for that")

    def _search(self, samples: Samples, scorer: Scorer, state: State, last: bool) -> list[Hypothesis] | None:
        """Return a window's hypotheses, the best first: none if it holds no speech, and None if it holds too much."""
        if not (decoder := self._model.attend(samples)):
            return []
        found = attention_search(decoder, scorer, state, last)
        if not found[0].complete and decoder.is_full and len(samples) > _SHORTEST_CUT * self._model.sample_rate:
            return None
        return found if decoder.is_speech([step.log_prob for step in found[0].steps]) else []


def _joined(before: Hypothesis, gap: tuple[Step, ...], after: Hypothesis, frame: int) -> Hypothesis:
    steps = (*before.steps, *gap, *(s._replace(start=frame + s.start, end=frame + s.end) for s in after.steps))
    complete = before.complete and after.complete
    return Hypothesis(before.cost + after.cost, after.state, steps, before.excess + after.excess, complete)
