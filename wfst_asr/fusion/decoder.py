"""The decoder for a neural recogniser that has a language model of its own."""

from typing import Unpack

from wfst_asr.acoustic.model import ModelLike
from wfst_asr.context.context import BiasArgument, SlotsArgument, WordsArgument
from wfst_asr.decoder import Decoder
from wfst_asr.errors import UnsupportedError
from wfst_asr.fusion.scorer import SOURCE_WEIGHT
from wfst_asr.fusion.search import FusionSearch
from wfst_asr.graph import Graph
from wfst_asr.graph.options import OptionChanges
from wfst_asr.io.files import StrPath
from wfst_asr.result import Seconds


class FusionDecoder(Decoder):
    """A `Decoder` of Whisper or a transducer that can also take the model's own language model out of the costs.

    `ilm_weight` × a transducer's internal LM is subtracted, and so is `source_weight` × `source`, the graph of an
    n-gram of the model's training text.
    """

    def __init__(
        self,
        graph: Graph | StrPath | None = None,
        *,
        model: ModelLike,
        language: str | None = None,
        ilm_weight: float | None = None,
        source: Graph | StrPath | None = None,
        source_weight: float | None = None,
        frame_shift: Seconds | None = None,
        bias: BiasArgument = None,
        words: WordsArgument = None,
        slots: SlotsArgument = None,
        **options: Unpack[OptionChanges],
    ) -> None:
        self._subtracted = ilm_weight, source, SOURCE_WEIGHT if source_weight is None else source_weight
        super().__init__(
            graph,
            model=model,
            language=language,
            frame_shift=frame_shift,
            bias=bias,
            words=words,
            slots=slots,
            **options,
        )

    def _new_searcher(self, graph: Graph | None, options: OptionChanges) -> FusionSearch:
        if not (self.model and self.model.emits_tokens):
            raise UnsupportedError("this is no Whisper or transducer, with a language model to fuse with; use Decoder")
        return FusionSearch(graph, self.model, options, *self._subtracted)
