"""The decoder for Whisper and transducers."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from wfst_asr.decoder.decoder import unpadded
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.fusion.hypotheses import Hypothesis, Step
from wfst_asr.fusion.models import load_token_model
from wfst_asr.fusion.reading import read
from wfst_asr.fusion.scorer import Scorer
from wfst_asr.fusion.timing import windows
from wfst_asr.grammar.meaning import Interpreter
from wfst_asr.graph import Graph
from wfst_asr.io.audio import Audio
from wfst_asr.io.files import StrPath
from wfst_asr.result import Result, Seconds


class FusionDecoder:
    """Does for a model that emits tokens what `Decoder` does for one that scores frames. Threads may share it.

    `graph` may have been compiled for any model; with None, only the lists apply. `options` go to the `Scorer`.
    """

    def __init__(
        self,
        graph: Graph | StrPath | None,
        *,
        model: Any,
        language: str | None = None,
        ilm_weight: float | None = None,
        frame_shift: Seconds | None = None,
        **options: Any,
    ) -> None:
        graph = graph if graph is None or isinstance(graph, Graph) else Graph.load(graph)  # fails before a long load
        self.model = load_token_model(model, language, ilm_weight)
        self.frame_shift = self.model.frame_shift
        if frame_shift not in (None, self.frame_shift):
            raise FormatError(f"the model's frames are {self.frame_shift} s apart; leave the frame shift out")
        given = {name: value for name, value in options.items() if value is not None}
        self._scorer = Scorer(self.model.vocabulary, graph, **self.model.defaults | given)
        self.graph, self.options = self._scorer.graph, self._scorer.options
        self._interpreter = Interpreter.from_arrays(self.graph.meaning) if self.graph.grammar else None

    def prepare(self, *, bias: Any = None, words: Any = None, slots: Any = None) -> Scorer:
        """Make lists ready once, to pass to many requests in the place of the lists themselves."""
        return self._scorer.but(bias=bias, words=words, slots=slots)

    def decode(
        self, source: Any, *, bias: Any = None, words: Any = None, slots: Any = None, speaker: None = None
    ) -> Result:
        """Decode a recording of any length: audio, its file, or samples at the model's rate."""
        return self._decode(source, self.prepare(bias=bias, words=words, slots=slots))

    def decode_batch(
        self,
        sources: Sequence[Any],
        lengths: Iterable[int] | None = None,
        *,
        bias: Any = None,
        words: Any = None,
        slots: Any = None,
    ) -> list[Result]:
        """Decode several recordings. If they are padded, `lengths` gives the samples of each."""
        scorer = self.prepare(bias=bias, words=words, slots=slots)
        return [self._decode(source, scorer) for source in unpadded(sources, lengths)]

    def stream(self, **options: Any) -> NoReturn:
        raise UnsupportedError("this model hears whole windows, and cannot stream; use a CTC or GMM model for that")

    def _decode(self, source: Any, scorer: Scorer) -> Result:
        model, hop = self.model, round(self.frame_shift * self.model.sample_rate)
        so_far, frames = [Hypothesis(0.0, scorer.start())], 0
        for samples, last in windows(self._audio(source), model.sample_rate, hop, model.window):
            before = so_far[0]
            gap = (Step(scorer.vocabulary.pause, 0.0, frames, frames),) if before.steps else ()
            so_far = [_joined(before, gap, each, frames) for each in model.search(samples, scorer, before.state, last)]
            frames += -(-len(samples) // hop)
        return read(so_far, scorer, self._interpreter, self.frame_shift, frames)

    def _audio(self, source: Any) -> Audio:
        if isinstance(source, Audio):
            return source
        if isinstance(source, str | os.PathLike):
            return Audio.open(source)
        if np.ndim(source) != 1:
            raise FormatError("this is a matrix, but the model takes audio; if it holds scores, leave out --model")
        return Audio.of(source, self.model.sample_rate)


def _joined(before: Hypothesis, gap: tuple[Step, ...], after: Hypothesis, frame: int) -> Hypothesis:
    steps = (*before.steps, *gap, *(s._replace(start=frame + s.start, end=frame + s.end) for s in after.steps))
    return after._replace(cost=before.cost + after.cost, steps=steps, excess=before.excess + after.excess)
