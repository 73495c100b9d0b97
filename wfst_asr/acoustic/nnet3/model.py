"""An nnet3 acoustic model: its front end, its speakers, and its scores, whole or streamed."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wfst_asr.acoustic.base import Input, joined
from wfst_asr.acoustic.dense_scorer import instruction_sets
from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.acoustic.hmm_model import Floats, FrontEndStream, HmmModel, read_number
from wfst_asr.acoustic.nnet3.folder import SCORE_ELSEWHERE, Nnet3Folder, find_mdl
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.acoustic.units import PhoneUnits
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.io.audio import Audio
from wfst_asr.io.files import StrPath
from wfst_asr.io.kaldi_objects import reading_object

if TYPE_CHECKING:
    from wfst_asr.acoustic.nnet3.scorer import Scorer

BLOCK_FRAMES = 480  # of features, whose scores the search reads while they are in the cache
SPEAKER_FRAMES = 6000  # all that the first pass hears of a speaker, since an extractor remembers only 1,000


class Nnet3Model(HmmModel):
    """A Vosk folder, or one of Kaldi's.

    The network is read when it is first needed, so one that we cannot run can still be compiled for. It runs in 16-bit
    integers if `quantize` is set and the processor has AVX2. `instructions` is a key of `instruction_sets()`.
    """

    uses_speakers = True

    def __init__(self, folder: StrPath, quantize: bool = True, instructions: str | None = None) -> None:
        root = Path(folder)
        if not (mdl := find_mdl(root)):
            raise FormatError(f"{root}: there is no final.mdl here; name the folder of a Kaldi or Vosk model")
        with reading_object(mdl) as reader:
            units = PhoneUnits.load(mdl.parent, TransitionModel.read(reader))
        self.name, self.folder = str(root), Nnet3Folder.find(root, units.is_chain)
        self.graph_folder, self.rescore_folder = self.folder.graph_folder, self.folder.rescore_folder
        self.search_options, self.endpoint = self.folder.search_options, self.folder.endpoint
        super().__init__(units, FrontEnd.load(self.folder.features) if self.folder.features else None)
        self.subsampling = self.folder.subsampling or (None if units.is_chain else 1)
        shift = read_number(root / "frame_shift") or self.frame_shift
        self.frame_shift = shift * self.subsampling if shift and self.subsampling else None
        self._quantize, self._instructions = quantize, instructions

    @cached_property
    def scorer(self) -> "Scorer":
        from wfst_asr.acoustic.nnet3.scorer import Scorer

        self._check_features()
        if not self.subsampling:
            raise FormatError(f"{self.name}: there is no frame_subsampling_factor; write it (most recipes use 3)")
        available = instruction_sets()
        instructions = available[self._instructions] if self._instructions else max(available.values())
        scorer = Scorer(self.folder, self.subsampling, self._quantize, instructions)
        try:
            self.units.check_pdfs("network", scorer.network.output_dim)
        except FormatError as error:
            raise FormatError(f"{self.folder.mdl}: {error}") from error
        return scorer

    def _check_features(self) -> None:
        if self.folder.unsupported:
            raise UnsupportedError(f"{self.name}: {self.folder.unsupported} are not supported; {SCORE_ELSEWHERE}")

    def _rate(self) -> int:
        self._check_features()
        return super()._rate()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "scorer"}  # it suits one processor

    @property
    def raw_dim(self) -> int:
        return self.scorer.dim

    def require_front_end(self) -> FrontEnd:
        dim, front_end = self.raw_dim, super().require_front_end()
        if front_end.dim != dim:
            pitch = ", as it would with pitch, which is not supported" * (dim - front_end.dim in (3, 4))
            raise FormatError(
                f"{self.folder.features}: this makes {front_end.dim} features, and the network takes {dim}{pitch}; "
                "put the conf that it was trained with in the model's folder, or give it features"
            )
        return front_end

    @property
    def _normalises_offline(self) -> bool:
        return bool(self.scorer.cmvn and self.scorer.cmvn.is_offline)

    def speaker(self, sources: Iterable[Input]) -> Speaker | None:
        """Return the state that Kaldi would carry on from these utterances to the speaker's next."""
        extractor, parts, state = self.scorer.extractor, [], None
        room = sys.maxsize if self._normalises_offline else SPEAKER_FRAMES
        for source in sources if extractor or self.scorer.cmvn else ():
            if not (isinstance(source, Audio) and source.live):
                with suppress(FormatError):  # reported when the utterance is scored
                    if len(features := self._first_frames(source, room)):
                        parts.append(Speaker.of([features]).stats)
                        state = extractor.adapted(state, features) if extractor else None
                        if not (room := room - len(features)):
                            break
        return Speaker(np.sum(parts, axis=0), ivector=state) if parts else None

    def _first_frames(self, source: Input, count: int) -> Floats:
        blocks = []
        for block in self._raw_blocks(self._source(source)):
            blocks.append(block[:count])
            if not (count := count - len(blocks[-1])):
                break
        return joined(blocks)

    def blocks(self, source: Input, speaker: Speaker | None = None) -> Iterator[Floats]:
        source = self._source(source)
        blocks: Iterable[Floats] = self._raw_blocks(source)
        if speaker is None and self._normalises_offline and not (isinstance(source, Audio) and source.live):
            blocks = list(blocks)
            speaker = Speaker.of(blocks) if any(map(len, blocks)) else None
        stream = self.scorer.stream(speaker)
        for block in blocks:
            for start in range(0, len(block), BLOCK_FRAMES):
                yield stream.accept(block[start : start + BLOCK_FRAMES])
        yield stream.accept(np.zeros((0, self.raw_dim), np.float32), last=True)

    def stream(self, speaker: Speaker | None = None, sample_rate: int | None = None) -> FrontEndStream:
        return FrontEndStream(self, self.scorer.stream(speaker).accept, sample_rate)
